"""What a result can do."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import reference
from reference import assert_close, case

import sblkit as sbl


@pytest.fixture(
    params=[(6, "real", None), (6, "complex", 2), (20, "real", 2), (20, "complex", None)], ids=str
)
def known(request):
    """A result with fewer or more active columns than rows, and its true mean and covariance."""
    kept, kind, vectors = request.param
    A, y, _, noise, _, gamma = case((14, 24), kind, vectors)
    gamma[kept:] = 0.0
    return sbl.posterior(A, y, gamma, noise), *reference.posterior(A, y, gamma, noise)


def test_covariance_of_chosen_columns(known):
    result, _, covariance = known
    chosen = [23, 4, 0, 4]
    assert_close(result.covariance(chosen), covariance[np.ix_(chosen, chosen)])
    mask = np.isin(np.arange(24), chosen)
    assert_close(result.covariance(mask), covariance[np.ix_(mask, mask)])
    assert result.covariance([]).shape == (0, 0)
    for wrong in ([24], [0.5], mask[1:]):
        with pytest.raises(ValueError, match="columns must be indices or a mask of the 24"):
            result.covariance(wrong)


def test_predictions_include_the_noise(known):
    result, mean, covariance = known
    rows = reference.draw(np.random.default_rng(0), (5, 24), np.iscomplexobj(mean))
    spread = (rows @ covariance @ rows.conj().T).diagonal().real
    predicted, std = result.predict(rows, return_std=True)
    assert_close(predicted, rows @ mean)
    assert_close(std, np.sqrt(spread + result.noise_variance))
    assert_close(result.predict(rows[2]), predicted[2])


def test_samples_have_the_posterior_moments(known):
    result, mean, covariance = known
    draws = result.sample(20_000)
    assert draws.shape == (20_000, *mean.shape)
    assert_close(draws.mean(0), mean, 0.03)
    deviations = (draws - mean).swapaxes(0, 1).reshape(24, -1)
    assert_close(deviations @ deviations.conj().T / deviations.shape[1], covariance, 0.05)


def test_the_seed_decides_the_samples(known):
    sample = known[0].sample
    assert np.array_equal(sample(2), sample(2))
    assert not np.array_equal(sample(2, random_state=1), sample(2, random_state=2))


def test_it_is_frozen_and_survives_pickling(known):
    result = known[0]
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.gamma = None
    assert np.array_equal(pickle.loads(pickle.dumps(result)).sample(), result.sample())


@pytest.mark.parametrize("vectors", [None, 2])
def test_an_empty_model_predicts_and_samples(vectors):
    A, y, *_ = case(vectors=vectors)
    result = sbl.posterior(A, y, np.zeros(24), 4.0)
    mean, std = result.predict(A, return_std=True)
    assert not mean.any()
    assert_close(std, np.full(14, 2.0))
    assert np.array_equal(result.sample(3), np.zeros((3, *result.mean.shape)))
    assert "0 of 24 columns" in result.summary()


def test_an_intercept_is_a_constant_column_with_a_very_wide_prior():
    A, y, _, noise, _, _ = case((30, 10))
    result = sbl.fit(A + 2, y + 5, noise_variance=noise, prior="flat", intercept=True)
    rows, gamma = np.column_stack([A + 2, np.ones(30)]), np.append(result.gamma, 1e9)
    precision = rows[:, gamma > 0].T @ rows[:, gamma > 0] / noise + np.diag(1 / gamma[gamma > 0])
    rows, covariance = rows[:, gamma > 0], np.linalg.inv(precision)
    mean = covariance @ rows.T @ (y + 5) / noise
    predicted, std = result.predict(A + 2, return_std=True)
    assert result.intercept == pytest.approx(mean[-1])
    assert_close(predicted, rows @ mean)
    assert_close(std**2, (rows @ covariance @ rows.T).diagonal() + noise)


def test_repr_and_summary_name_what_was_found():
    frame = pd.DataFrame(np.eye(3), columns=["rain", "wind", "sun"])
    result = sbl.fit(frame, [0.0, 10.0, 0.0], noise_variance=1.0, prior="flat")
    assert "1 of 3 columns" in repr(result)
    assert "\n" not in repr(result)
    assert result.summary().splitlines()[2].split()[:3] == ["wind", "9.9", "0.99"]
    assert "rain" not in result.summary()


def test_a_long_summary_is_cut_short():
    summary = sbl.posterior(np.eye(100), np.arange(100), np.ones(100), 1.0).summary()
    assert "60 weaker terms" in summary


def test_a_covariance_too_large_for_memory_is_refused_with_the_way_out():
    result = sbl.posterior(np.ones((1, 100_000)), [1.0], np.eye(1, 100_000)[0], 1.0)
    with pytest.raises(ValueError, match=r"80 GB.*covariance\(result.support\)"):
        result.covariance()
    assert_close(result.covariance(result.support), np.array([[0.5]]))
