"""Columns that are searched together get exact posteriors, of the quality that `fit` gives."""

import numpy as np
import pytest
from reference import assert_close, assert_is_posterior, case, draw, noise_matrix, separate_problems

import sblkit as sbl


def together(results):
    """Return the results that came from the stacked search, which keeps no history."""
    return [result for result in results if result.n_iter == 0]


def error_db(means, X):
    return np.mean(10 * np.log10(np.sum(np.abs(means - X) ** 2, 0) / np.sum(np.abs(X) ** 2, 0)))


@pytest.mark.parametrize("shape", [(40, 100), (60, 20)])
@pytest.mark.parametrize("kind", ["real", "complex", "complex y"])
@pytest.mark.parametrize("noise", [None, "number", "vector", "matrix"])
def test_every_field_belongs_to_the_reported_gamma(shape, kind, noise):
    A, _, _, variance, _, _ = case(shape, kind, noise=noise or "number")
    # Many coefficients near the noise, so that some answers are averages over supports.
    Y = np.hstack([separate_problems(A, 10, 3, 0.0)[1], separate_problems(A / 20, 10, 9, 0.0)[1]])
    root = np.linalg.cholesky(noise_matrix(variance, len(A)))
    Y = Y + root @ draw(np.random.default_rng(1), Y.shape, kind != "real")
    results = sbl.fit_many(A, Y, noise_variance=noise and variance)
    assert len(together(results)) >= 10
    for result, y in zip(results, Y.T, strict=True):
        assert_is_posterior(result, A, y)


@pytest.mark.parametrize("kind", ["real", "complex"])
@pytest.mark.parametrize(
    "options", [{}, {"intercept": True}, {"noise_variance": 0.25}, {"prior": "sparse"}], ids=str
)
def test_a_clear_problem_gets_the_answer_of_fit(kind, options):
    A = case((60, 150), kind).A
    A[:, 1::2] += 0.8 * A[:, ::2]
    Y = separate_problems(A, 16, 3, 0.25)[1] + 4 * options.get("intercept", 0)
    results = sbl.fit_many(A, Y, **options)
    assert len(together(results)) >= 12
    for result, y in zip(results, Y.T, strict=True):
        expected = sbl.fit(A, y, **options)
        assert list(result.support) == list(expected.support)
        for field in "mean", "variance", "noise_variance", "log_evidence", "inflation":
            assert_close(getattr(result, field), getattr(expected, field), 0.03)
        assert_close(result.predict(A, True), expected.predict(A, True), 0.01)
        assert np.abs(result.inclusion - expected.inclusion).mean() < 1e-3


@pytest.mark.parametrize("shape", [(30, 70), (80, 20)])
@pytest.mark.parametrize("kind", ["real", "complex", "complex y"])
@pytest.mark.parametrize("options", [{}, {"intercept": True}, {"noise_variance": 0.25}], ids=str)
@pytest.mark.filterwarnings("ignore:.*collapsed")
def test_the_flat_prior_ends_at_an_optimum_as_good_as_that_of_fit(shape, kind, options):
    A = case(shape, kind).A
    X, Y = separate_problems(A, 16, 3, 0.25)
    Y = Y if kind == "real" else Y + 0.3j * draw(np.random.default_rng(0), Y.shape)
    results = sbl.fit_many(A, Y, prior="flat", **options)
    assert len(together(results)) >= 12
    alone = [sbl.fit(A, y, prior="flat", **options) for y in Y.T]
    assert error_db(results.mean, X) < error_db(np.stack([one.mean for one in alone], 1), X) + 1
    for result, y in zip(results, Y.T, strict=True):
        again = sbl.fit(A, y, prior="flat", init=result, tol=1e-3, **options)
        assert again.n_iter == 0
        for field in "mean", "variance", "log_evidence":
            assert_close(getattr(result, field), getattr(again, field), 1e-2)
        if result.noise_variance > 1e-6:
            assert_close(result.inclusion, again.inclusion, 1e-3)


def test_the_flat_prior_warns_once_where_the_noise_collapses():
    A = case((20, 50)).A
    with pytest.warns(UserWarning, match="Columns 0, 1, .* collapsed") as caught:
        sbl.fit_many(A, separate_problems(A, 20)[1], prior="flat")
    assert len(caught) == 1


def power_law(rng, A):
    sizes = rng.random((A.shape[1], 24)).argsort(0) + 1.0
    X = rng.choice([-1, 1], sizes.shape) * sizes**-1.2
    return X, A @ X + 0.02 * draw(rng, (len(A), 24))


@pytest.mark.parametrize(
    "signals",
    [
        lambda rng, A: separate_problems(A, 24, 5, 1.5),
        lambda rng, A: separate_problems(A, 24, 11, 0.1),
        power_law,
    ],
    ids=["noisy", "crowded", "power law"],
)
def test_doubtful_problems_are_solved_as_well_as_by_fit(signals):
    rng = np.random.default_rng(1)
    A = draw(rng, (48, 120))
    X, Y = signals(rng, A)
    results = sbl.fit_many(A, Y)
    assert len(together(results)) >= 16
    alone = np.stack([sbl.fit(A, y).mean for y in Y.T], 1)
    assert error_db(results.mean, X) < error_db(alone, X) + 0.6


def test_intervals_cover_fresh_data():
    A = draw(np.random.default_rng(1), (240, 200))
    Y = separate_problems(A, 100)[1]
    covered = []
    for result, y in zip(sbl.fit_many(A[:40], Y[:40]), Y[40:].T, strict=True):
        mean, std = result.predict(A[40:], return_std=True)
        covered.append(np.abs(y - mean) < 1.96 * std)
    assert 0.92 < np.mean(covered) < 0.98


def test_pure_noise_selects_next_to_nothing():
    rng = np.random.default_rng(2)
    results = sbl.fit_many(draw(rng, (40, 200)), draw(rng, (40, 50)))
    assert np.mean([len(result.support) for result in results]) < 0.5
    assert np.median(results.noise_variance) == pytest.approx(1, abs=0.15)


def test_exact_data_in_any_units_and_columns_of_zeros():
    A = case((40, 100)).A * np.geomspace(1e-6, 1e6, 100)
    X, Y = separate_problems(A / np.geomspace(1e-6, 1e6, 100), 20, noise=0.0)
    units = np.geomspace(1e-100, 1e100, 20)
    results = sbl.fit_many(A, np.column_stack([Y * units, np.zeros(40)]))
    assert_close(results.mean[:, :20] * np.geomspace(1e-6, 1e6, 100)[:, None] / units, X, 1e-6)
    assert not results[20].mean.any()


def test_twin_columns_are_left_to_the_search_that_tries_pairs():
    rng = np.random.default_rng(3)
    A = draw(rng, (60, 20))
    A[:, 1] = A[:, 0] + 0.02 * A[:, 1]
    Y = 50 * (A[:, :1] - A[:, 1:2]) + 0.05 * draw(rng, (60, 16))
    assert all({0, 1} <= set(result.support) for result in sbl.fit_many(A, Y))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("prior", ["auto", "flat"])
@pytest.mark.filterwarnings("ignore:.*collapsed")
def test_degenerate_problems_give_finite_answers(seed, prior):
    rng = np.random.default_rng(seed)
    A = rng.integers(0, 2, (rng.integers(12, 30), rng.integers(1, 40)))
    A[:, 0] *= seed % 2
    Y = separate_problems(A, 16, rng.integers(0, 9), rng.choice([0.0, 1e-14, 1e-2, 1e4]))[1]
    results = sbl.fit_many(A, Y, intercept=seed % 3 == 0, prior=prior)
    for field in "mean", "variance", "inclusion", "noise_variance", "log_evidence":
        assert np.isfinite(getattr(results, field)).all()


def test_intervals_cover_when_coefficients_decay_fast():
    rng = np.random.default_rng(0)
    A = draw(rng, (164, 256))
    X = np.sign(draw(rng, (256, 80))) / (rng.random((256, 80)).argsort(0) + 1.0) ** 2
    Y = A @ X + 1e-3 * draw(rng, (164, 80))
    results = sbl.fit_many(A[:64], Y[:64])
    assert len(together(results)) > 40
    mean, std = np.stack([result.predict(A[64:], True) for result in results], -1)
    assert 0.92 < np.mean(np.abs(mean - Y[64:]) < 1.96 * std) < 0.99


def test_few_rows_recover_as_many_signals_as_fit():
    rng, X = np.random.default_rng(0), np.zeros((120, 100))
    A = rng.standard_normal((16, 120))
    for x in X.T:
        x[rng.choice(120, 4, replace=False)] = rng.standard_normal(4)
    Y = A @ X + 1e-4 * rng.standard_normal((16, 100))
    means = sbl.fit_many(A, Y).mean, np.stack([sbl.fit(A, y).mean for y in Y.T], 1)
    ours, theirs = (np.sum(np.abs(mean - X).max(0) < 0.01) for mean in means)
    assert ours >= theirs - 2
