"""The default prior on signals that no small support explains."""

import numpy as np
import pytest
from reference import assert_close, assert_is_posterior, draw
from scipy.optimize import minimize_scalar

import sblkit as sbl


def fresh_rows(m, n, sizes, snr, seed):
    """Return m rows to fit, 200 to predict, and the noise variance."""
    rng = np.random.default_rng(seed)
    A = draw(rng, (m + 200, n))
    clean = A @ (draw(rng, n) * sizes)
    noise = np.mean(clean**2) * 10 ** (-snr / 10)
    y = clean + noise**0.5 * draw(rng, m + 200)
    return (A[:m], y[:m]), (A[m:], y[m:]), noise


@pytest.mark.parametrize("vectors", [(), (3,)])
@pytest.mark.parametrize("is_complex", [False, True])
def test_equal_coefficients_get_the_best_single_variance(vectors, is_complex):
    rng = np.random.default_rng(0)
    A, x = draw(rng, (30, 28), is_complex), draw(rng, (28, *vectors), is_complex)
    A /= np.linalg.norm(A, axis=0)
    y = A @ (x / np.abs(x)) + 0.1 * draw(rng, (30, *vectors), is_complex)
    result = sbl.fit(A, y, noise_variance=0.01)

    def cost(log_gamma):
        return -sbl.posterior(A, y, np.full(28, np.exp(log_gamma)), 0.01).log_evidence

    assert_close(result.gamma, np.full(28, np.exp(minimize_scalar(cost, (-1, 1)).x)), 0.05)


@pytest.mark.parametrize(("m", "n"), [(12, 40), (25, 25), (30, 60)])
@pytest.mark.parametrize("decay", [0.0, 1.0])
@pytest.mark.parametrize("snr", [30, np.inf])
def test_intervals_cover_when_a_given_noise_lets_the_support_fill_the_rows(m, n, decay, snr):
    covered = []
    for seed in range(15):
        seen, (A, y), noise = fresh_rows(m, n, np.arange(1.0, n + 1) ** -decay, snr, seed)
        mean, std = sbl.fit(*seen, noise_variance=noise).predict(A, True)
        covered.append(np.abs(mean - y) < 1.96 * std + 1e-7)
    assert np.mean(covered) > 0.85


def test_a_dense_signal_under_a_low_rank_dictionary_is_recovered():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        A = draw(rng, (215, 11)) @ draw(rng, (11, 24))
        y = A @ draw(rng, 24) + 1e-4 * draw(rng, 215)
        error = sbl.fit(A[:15], y[:15], intercept=True).predict(A[15:]) - y[15:]
        assert error.std() < 1e-3


@pytest.mark.parametrize("m", [40, 600])
@pytest.mark.parametrize("known", [False, True])
def test_a_group_is_found_by_its_smallest_column(m, known):
    rng = np.random.default_rng(0)
    A = draw(rng, (m, 30)) * np.tile([1e4, 1e2, 1.0], 10)
    y = A[:, 14] + 0.01 * draw(rng, m)
    result = sbl.fit(A, y, groups=3, noise_variance=1e-4 if known else None)
    assert list(result.support) == [12, 13, 14]
    assert result.mean[14] == pytest.approx(1.0, abs=0.01)


def test_a_group_keeps_the_variance_that_no_row_measures():
    rng = np.random.default_rng(0)
    A = np.vstack([draw(rng, (4, 15)), np.zeros((6, 15))])
    result = sbl.fit(A, A @ draw(rng, 15), groups=15)
    assert result.variance.mean() > 0.1


@pytest.mark.parametrize("vectors", [2, 30])
@pytest.mark.parametrize("k", [8, 150])
def test_vectors_that_repeat_one_signal_do_not_confirm_a_false_support(vectors, k):
    covered = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        A = draw(rng, (160, 150))
        Y = A[:, :k] @ draw(rng, (k, 1)) + 0.1 * draw(rng, (160, vectors))
        result = sbl.fit(A[:60], Y[:60])
        assert_is_posterior(result, A[:60], Y[:60], 1e-5)
        mean, std = result.predict(A[60:], True)
        covered.append(1.96 * std > np.abs(mean - Y[60:]).T)
    assert 0.85 < np.mean(covered) < 0.99


@pytest.mark.parametrize("projected", [1, 3])
@pytest.mark.parametrize("together", [False, True])
def test_directions_projected_out_beforehand_do_not_pass_for_an_absence_of_noise(
    projected, together
):
    rng = np.random.default_rng(0)
    A = draw(rng, (40, 200))
    Y = A[:, :3] @ draw(rng, (3, 40)) + 1.5 * draw(rng, (40, 40))
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, 40), projected))[0]
    A, Y = (values - basis @ (basis.T @ values) for values in (A, Y))
    results = sbl.fit_many(A, Y) if together else [sbl.fit(A, y) for y in Y.T]
    noise = np.array([result.noise_variance for result in results]) / 1.5**2
    assert 0.8 < np.median(noise) < 1.5 and (noise < 0.01).sum() <= 2
    assert_is_posterior(results[0], A, Y[:, 0], 1e-5)
