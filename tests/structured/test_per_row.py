"""A noise variance for each row, learned from many vectors."""

import numpy as np
import pytest
import reference
from reference import assert_close, draw

import sblkit as sbl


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
def test_flat_prior_maximises_the_evidence_times_the_variances(solver):
    A, y, _, _ = simulate(vectors=50)
    result = fit(A, y, prior="flat", solver=solver)
    inverse = np.linalg.inv(reference.data_covariance(A, result.gamma, result.noise_variance))
    gradient = inverse.diagonal() - np.mean((inverse @ y) ** 2, 1)
    assert result.converged
    assert np.abs(gradient * result.noise_variance - 2 / 50).max() < 2e-3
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
    assert_close(scaled.mean, plain.mean, 1e-6)
    np.testing.assert_allclose(scaled.noise_variance / scale[:, 0] ** 2, plain.noise_variance, 1e-6)


def test_intercept_and_groups():
    A, y, _, noise = simulate()
    plain, shifted = (fit(A, y + level, intercept=True, groups=2) for level in (0.0, 1e6))
    assert_close(shifted.mean, plain.mean, 1e-5)
    assert np.abs(np.log(shifted.noise_variance / noise)).mean() < 0.2


def test_dead_rows_and_no_noise():
    A, y, x, _ = simulate()
    assert_close(fit(A, A @ x).mean, x, 1e-6)
    expected = fit(A[2:], y[2:])
    y[:2], A[0] = 0.0, 0.0
    assert_close(fit(A, y).mean, expected.mean, 0.02)


def test_stopping_early_and_starting_warm():
    A, y, _, _ = simulate()
    with pytest.warns(sbl.ConvergenceWarning):
        early = fit(A, y, max_iter=1, tol=1e-9)
    reference.assert_is_posterior(early, A, y)
    assert fit(A, y, init=fit(A, y)).n_iter == 0


def test_refuses_few_vectors():
    with pytest.raises(ValueError, match="at least 5 columns"):
        fit(np.eye(6), np.ones(6))
