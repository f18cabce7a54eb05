"""A noise variance for each row, learned from many vectors."""

import numpy as np
import pytest
import reference
from reference import assert_close, draw

import sblkit as sbl
from sblkit.solvers.row_noise import RowNoise


def simulate(shape=(30, 60), vectors=200, is_complex=False, seed=0):
    """Return A, y, x and noise variances that span three orders of magnitude."""
    rng, (m, n) = np.random.default_rng(seed), shape
    A, noise = draw(rng, shape, is_complex), 10 ** rng.uniform(-1.5, 1.5, m)
    x = np.zeros((n, vectors), A.dtype)
    x[rng.choice(n, 4, replace=False)] = draw(rng, (4, vectors), is_complex)
    return A, A @ x + noise[:, None] ** 0.5 * draw(rng, (m, vectors), is_complex), x, noise


def fit(A, y, **keywords):
    return sbl.fit(A, y, noise_variance="per-row", **keywords)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("shape", [(30, 60), (80, 20)])
def test_learns_the_variances_and_is_as_good_as_knowing_them(is_complex, shape):
    A, y, x, noise = simulate(shape, is_complex=is_complex)
    result, informed = fit(A, y), sbl.fit(A, y, noise_variance=noise)
    reference.assert_is_posterior(result, A, y)
    assert result.converged
    assert np.abs(np.log(result.noise_variance / noise)).mean() < 0.15
    assert np.linalg.norm(result.mean - x) < 1.05 * np.linalg.norm(informed.mean - x)


@pytest.mark.parametrize("solver", ["newton", "mackay"])
def test_flat_prior_all_but_maximises_the_evidence(solver):
    A, y, _, _ = simulate(vectors=50)
    result = fit(A, y, prior="flat", solver=solver, tol=5e-4 if solver == "newton" else 1e-2)
    inverse = np.linalg.inv(reference.data_covariance(A, result.gamma, result.noise_variance))
    gradient = inverse.diagonal() - np.mean((inverse @ y) ** 2, 1)
    assert result.converged
    # The prior on the variances is worth a few of the 50 vectors at most.
    assert np.abs(gradient * result.noise_variance).max() < 4 / 50
    if solver == "newton":
        reference.assert_is_optimal(result, A, y)


def test_error_bars_cover_with_few_vectors():
    covered = []
    for seed in range(15):
        A, y, x, _ = simulate(vectors=10, seed=seed)
        result, used = fit(A, y), x.any(1)
        covered.append(1.96 * result.variance[used] ** 0.5 > np.abs(result.mean - x)[used].T)
    assert 0.9 < np.mean(covered) < 0.99


def test_each_row_may_have_its_own_units():
    A, y, _, _ = simulate()
    scale = np.geomspace(1e-13, 1e5, len(A))[:, None]
    plain, scaled = fit(A, y), fit(A * scale, y * scale)
    assert_close(scaled.mean, plain.mean, 0.01)
    np.testing.assert_allclose(scaled.noise_variance / scale[:, 0] ** 2, plain.noise_variance, 0.1)


def test_rows_that_are_alike_share_their_variance():
    A, _, x, _ = simulate(vectors=6)
    y = A @ x + 0.3 * np.random.default_rng(1).standard_normal((30, 6))
    np.testing.assert_allclose(fit(A, y).noise_variance, 0.09, 0.35)


@pytest.mark.parametrize("shape", [(40, 30), (40, 60)])
def test_a_dense_signal_is_not_taken_for_noise(shape):
    errors = np.zeros(2)
    for seed in range(4):
        A, y, x, noise = simulate(shape, vectors=5, seed=seed)
        everywhere = 3 * np.random.default_rng(seed + 10).standard_normal(x.shape)
        y, x = y + A @ everywhere, x + everywhere
        best = sbl.posterior(A, y, np.full(shape[1], 9.0), noise)
        errors += [np.sum((result.mean - x) ** 2) for result in (fit(A, y), best)]
    assert errors[0] < 2 * errors[1]


def test_intercept_and_groups():
    A, y, _, noise = simulate()
    plain, shifted = (fit(A, y + level, intercept=True, groups=2) for level in (0.0, 1e6))
    assert_close(shifted.mean, plain.mean, 1e-5)
    assert np.abs(np.log(shifted.noise_variance / noise)).mean() < 0.2


def test_a_signal_in_few_rows_is_not_taken_for_their_noise():
    A, rng = np.array([[0, 0], [0, 0], [1, 0], [1, 1], [1, 0]]), np.random.default_rng(0)
    x = rng.standard_normal((2, 5))
    assert_close(fit(A, A @ x + 1e-3 * rng.standard_normal((5, 5))).mean, x, 0.01)


def test_noise_that_differs_by_row_is_not_taken_for_a_signal():
    A, y, x, _ = zip(*(simulate(vectors=10, seed=seed) for seed in range(10)), strict=True)
    assert sum(len(fit(A[i], y[i] - A[i] @ x[i]).support) for i in range(10)) <= 3


def test_dead_rows_and_no_noise():
    A, y, x, _ = simulate()
    assert_close(fit(A, A @ x).mean, x, 1e-6)
    expected = fit(A[2:], y[2:])
    y[:2], A[0] = 0.0, 0.0
    assert_close(fit(A, y).mean, expected.mean, 0.02)


def test_stopping_early_and_starting_warm():
    A, y, _, _ = simulate()
    with pytest.warns(sbl.ConvergenceWarning):
        early = fit(A, y, prior="flat", max_iter=1, tol=1e-9)
    reference.assert_is_posterior(early, A, y)
    assert fit(A, y, init=fit(A, y)).n_iter == 0


def test_refuses_few_vectors():
    with pytest.raises(ValueError, match="at least 5 columns"):
        fit(np.eye(6), np.ones(6))


@pytest.mark.parametrize("std", [1e-3, 0.1])
def test_error_bars_hold_when_the_columns_fill_the_rows(std):
    covered = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        A = rng.standard_normal((224, 24))
        y = A @ rng.standard_normal((24, 6)) + std * rng.standard_normal((224, 6))
        mean, error = fit(A[:24], y[:24]).predict(A[24:], return_std=True)
        covered.append(np.abs(mean - y[24:]) < 1.96 * error[:, None])
    assert np.mean(covered) > 0.88


@pytest.mark.parametrize("seed", [41, 88, 138])
def test_variances_converge_though_a_column_comes_and_goes(seed):
    rng, X = np.random.default_rng(seed), np.zeros((60, 6))
    A, X[:6] = rng.standard_normal((20, 60)), rng.standard_normal((6, 6))
    y = A @ X + np.geomspace(0.3, 5, 20)[:, None] * rng.standard_normal((20, 6))
    result = fit(A, y, tol=1e-6)
    reference.assert_is_posterior(result, A, y)
    spread = (A * result.gamma**0.5)[:, result.active]
    rows = RowNoise(y / 6**0.5, np.zeros(20), weight=3.0, intercept=False, tol=1e-6)
    assert result.converged
    assert_close(rows.refine(spread, result.noise_variance)[0], result.noise_variance, 1e-4)
