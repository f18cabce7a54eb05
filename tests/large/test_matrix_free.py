"""The matrix-free solver, against oracles and dense linear algebra."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import cho_factor, cho_solve, circulant
from scipy.sparse.linalg import aslinearoperator
from sklearn.linear_model import BayesianRidge
from transforms import blur, error, oracle, sensing, spikes

import sblkit as sbl


def fit(A, y, **options):
    return sbl.fit(A, y, solver="matrix-free", **options)


@pytest.mark.parametrize("seed", range(3))
def test_compressed_sensing_is_close_to_the_oracle(seed):
    A, y, x, _ = sensing(4096, 256, seed)
    result = sbl.fit(A, y)
    assert (result.solver, result.converged) == ("matrix-free", True)
    assert error(result.mean, x) < 1.35 * error(oracle(A, y, x), x)
    assert result.noise_variance == pytest.approx(1e-4, rel=0.25)


@pytest.mark.parametrize("std", [0.0, 1e-6])
def test_very_little_noise(std):
    A, y, x, _ = sensing(4096, 200, std=std)
    result = fit(A, y)
    np.testing.assert_array_equal(result.support, np.flatnonzero(x))
    assert error(result.mean, x) < 1e-8 + 3 * std


def test_equal_amplitudes():
    A, y, x, _ = sensing(4096, 256)
    assert error(fit(A, y + A @ (np.sign(x) - x)).mean, np.sign(x)) < 0.03


@pytest.mark.parametrize("n", [4096, 2**15])
def test_noise_alone_selects_nothing(n):
    A, y, _, _ = sensing(n, 0, std=3.0)
    result = fit(A, y)
    assert not result.mean.any()
    assert result.noise_variance == pytest.approx(y.var(), rel=0.05)


@pytest.mark.parametrize(("k", "std"), [(600, 0.01), (250, 0.1)])
def test_intervals_cover_rows_that_were_not_measured(k, std):
    covered = []
    for seed in range(4):
        A, y, x, others = sensing(2**13, k, seed, std)
        mean, spread = fit(A, y).predict(others, return_std=True)
        fresh = others @ x + std * np.random.default_rng(9).standard_normal(len(mean))
        covered.append(abs(fresh - mean) < 1.96 * spread)
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("kind", ["incoherent", "blur", "shuffled blur"])
def test_estimates_agree_with_the_exact_posterior_at_the_same_gamma(kind):
    rng = np.random.default_rng(0)
    if kind != "incoherent":
        # Shuffled columns have no band to find, so they are probed.
        matrix = blur(1300, 0.8)[:, rng.permutation(1300) if kind != "blur" else slice(None)]
        A, y = sp.csr_array(matrix), matrix @ rng.standard_normal(1300)
        y += 0.3 * rng.standard_normal(1300)
    else:
        A, y, _, _ = sensing(2048, 100, std=0.1)
        matrix = A.rmatmat(np.eye(512)).T
    result = fit(A, y)
    active = result.active
    assert len(active) > 1024
    gamma, spread = result.gamma, matrix * result.gamma
    factor = cho_factor(spread @ matrix.T + result.noise_variance * np.eye(len(y)))
    variance = gamma - (spread * cho_solve(factor, spread)).sum(0)
    weights = cho_solve(factor, y)
    cost = 2 * np.log(factor[0].diagonal()).sum() + y @ weights + len(y) * np.log(2 * np.pi)
    assert np.sum((result.mean - spread.T @ weights) ** 2) < 0.01 * variance.sum()
    assert np.sqrt(np.mean(np.log(result.variance[active] / variance[active]) ** 2)) < 0.3
    assert result.log_evidence == pytest.approx(-cost / 2, abs=0.02 * len(y))


@pytest.mark.parametrize(("std", "shuffled"), [(1e-3, False), (1e-2, False), (1e-2, True)])
def test_close_spikes_under_a_blur_are_told_apart(std, shuffled):
    rng, x = np.random.default_rng(0), np.zeros(400)
    x[[50, 100, 101, 105, 200, 203, 300, 306]] = 1.0, -0.9, 0.9, 1.5, 1.2, 0.8, -0.7, 1.0
    order = rng.permutation(400) if shuffled else slice(None)
    A, x = blur(400)[:, order], x[order]
    result = fit(sp.csr_array(A), A @ x + std * rng.standard_normal(400))
    np.testing.assert_array_equal(result.support, np.flatnonzero(x))
    assert error(result.mean, x) < 15 * std


def test_a_dense_signal_under_a_blur_is_not_taken_for_spikes():
    rng, A = np.random.default_rng(0), blur(400, 1.5)
    x = rng.standard_normal(400)
    y = A @ x + 0.02 * rng.standard_normal(400)
    wiener = A.T @ np.linalg.solve(A @ A.T + 4e-4 * np.eye(400), y)
    assert error(fit(sp.csr_array(A), y).mean, x) < 1.05 * error(wiener, x)


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_circular_filter_has_an_exact_posterior(dtype):
    rng, n = np.random.default_rng(0), 1100
    taps = np.array([0.3, 0.8, 1.0, 0.7, 0.2]) * (1j ** np.arange(5) if dtype is complex else 1)
    matrix = sp.csr_array(circulant(np.append(taps, np.zeros(n - 5))))
    y = matrix @ rng.standard_normal(n) + 0.3 * rng.standard_normal(n)
    result = fit(aslinearoperator(matrix), y, noise_variance=0.09)
    assert len(result.active) == n
    exact = sbl.posterior(matrix, y, result.gamma, result.noise_variance)
    np.testing.assert_allclose(result.mean, exact.mean, atol=1e-8)
    np.testing.assert_allclose(result.variance, exact.variance)
    assert result.log_evidence == pytest.approx(exact.log_evidence)


@pytest.mark.parametrize("shape", [(80, 100), (60, 400)])
@pytest.mark.parametrize("std", [0.0, 1e-5])
def test_the_noise_is_found_on_nearly_singular_columns(shape, std):
    rng, (m, n) = np.random.default_rng(0), shape
    A = rng.standard_normal((m, 5)) @ rng.standard_normal((5, n))
    y = A @ rng.standard_normal(n)
    result = fit(A, y / y.std() + std * rng.standard_normal(m))
    assert np.sqrt(result.noise_variance) == pytest.approx(std, rel=0.3, abs=1e-8)


def test_faint_spikes_do_not_make_the_noise_look_smaller():
    A, y, x, _ = sensing(2**14, 100, std=0.15)
    result = fit(A, y)
    assert result.noise_variance == pytest.approx(0.15**2, rel=0.1)
    assert error(result.mean, x) < 0.7


def landscape(n):
    """Return a random walk with jumps, and the orthonormal Haar basis, coarsest columns first."""
    rng, basis = np.random.default_rng(0), np.eye(n // 16)
    while len(basis) < n:
        basis = np.hstack([np.kron(basis, [[1], [1]]), np.kron(np.eye(len(basis)), [[1], [-1]])])
        basis /= np.sqrt(2)
    return 5 + np.cumsum(rng.standard_normal(n) * np.where(rng.random(n) < 0.03, 1, 0.05)), basis


@pytest.mark.parametrize("wavelets", [False, True])
def test_a_smooth_signal_is_deblurred_about_as_well_as_by_the_best_ridge(wavelets):
    signal, basis = landscape(512)
    basis = basis if wavelets else np.eye(512)
    A, x = blur(512) @ basis, basis.T @ signal
    y = A @ x + 0.1 * np.random.default_rng(1).standard_normal(512)
    ridges = (np.linalg.solve(A.T @ A + w * np.eye(512), A.T @ y) for w in np.logspace(-4, 1, 11))
    result = fit(sp.csr_array(A), y)
    assert error(result.mean, x) < 1.3 * min(error(ridge, x) for ridge in ridges)
    assert np.mean((result.mean - x) ** 2 < 4 * result.variance) > 0.85


def test_error_bars_of_clustered_coefficients_match_their_errors():
    rng, n = np.random.default_rng(0), 2**13
    A = sensing(n, 0)[0]
    size = np.exp(8 * np.convolve(rng.standard_normal(n), np.ones(16) / 16, "same"))
    x = size * rng.standard_normal(n)
    result = fit(A, A @ x + 0.5 * rng.standard_normal(n // 4))
    assert 0.6 < np.sum((result.mean - x) ** 2) / result.variance.sum() < 1.6


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": "sparse"},
        {"groups": 4},
        {"groups": np.repeat(np.arange(100), [1, 7] * 50)},
        {"intercept": True},
        {"noise_variance": 0.01},
        {"noise_variance": np.linspace(0.008, 0.012, 150)},
        {"noise_variance": 0.01 * np.eye(150) + 0.002, "intercept": True},
        {"init": np.full(400, 0.1)},
    ],
    ids="+".join,
)
def test_options_give_the_quality_of_the_exact_solver(options, dtype):
    rng = np.random.default_rng(0)
    A, x = rng.standard_normal((150, 400)).astype(dtype), np.zeros((400, 3))
    if dtype is complex:
        A += 1j * rng.standard_normal(A.shape)
    x[16:32] = rng.standard_normal((16, 3))
    y = A @ x + 0.1 * rng.standard_normal((150, 3)) + 5 * options.get("intercept", 0)
    result, exact = fit(aslinearoperator(A), y, **options), sbl.fit(A, y, **options)
    assert error(result.mean, x) < 1.2 * error(exact.mean, x)
    np.testing.assert_allclose(result.intercept, exact.intercept, atol=0.02)


def test_the_flat_prior_nears_the_exact_evidence():
    A, y, _, _ = sensing(1024, 40)
    options = {"prior": "flat", "noise_variance": 1e-4}
    exact = sbl.fit(A, y, **options).log_evidence
    assert exact - 0.05 * len(y) < fit(A, y, **options).log_evidence < exact + 0.05 * len(y)


@pytest.mark.parametrize("options", [{"correlation": "time"}, {"noise_variance": "per-row"}])
def test_options_that_need_an_exact_solver_are_refused(options):
    with pytest.raises(ValueError, match="solver='matrix-free' cannot learn"):
        fit(np.eye(8), np.ones((8, 6)), **options)


def test_units_do_not_matter():
    A, y, _, _ = sensing(2048, 80)
    result, scaled = fit(A, y), fit(A * 2.0**-30, y * 2.0**40)
    np.testing.assert_array_equal(scaled.support, result.support)
    np.testing.assert_allclose(scaled.mean * 2.0**-70, result.mean, atol=1e-6)


def test_the_same_answer_on_every_run_and_thread():
    A, y, _, _ = sensing(4096, 100, std=0.1)
    alone = fit(A, y)
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(fit, [A, A], [y, y]):
            np.testing.assert_array_equal(result.variance, alone.variance)
            assert result.log_evidence == alone.log_evidence
    assert fit(A, y, random_state=1).log_evidence != alone.log_evidence


def test_stopping_early_warns_and_stays_consistent():
    A, y, _, _ = sensing(2048, 80)
    seen = []
    with pytest.warns(sbl.ConvergenceWarning):
        result = fit(A, y, max_iter=2, callback=seen.append)
    assert (result.converged, result.n_iter, len(seen)) == (False, 2, 2)
    np.testing.assert_allclose(result.gamma, seen[-1].gamma)
    exact = sbl.posterior(A, y, result.gamma, result.noise_variance)
    assert error(result.mean, exact.mean) < 0.02


def test_an_estimated_result_can_be_saved_and_sampled(tmp_path):
    A, y, _, _ = sensing(2048, 100, std=0.1)
    fit(A, y).save(tmp_path / "result.npz")
    result = sbl.load(tmp_path / "result.npz")
    support = result.support
    draws = result.sample(400)[:, support]
    assert np.mean(draws.var(0) / result.variance[support]) == pytest.approx(1.0, abs=0.05)
    np.testing.assert_allclose(result.covariance(support).diagonal(), result.variance[support])


@pytest.mark.filterwarnings("ignore:The noise estimate has collapsed")
@pytest.mark.parametrize("seed", range(80))
def test_random_awkward_problems_end_finite(seed):
    rng = np.random.default_rng(seed)
    m, n = rng.choice([1, 2, 6, 30, 60], 2)
    A = rng.standard_normal((m, n))
    kinds = A, A + 5, A.cumsum(1), A * (A > 1.5), A[:, rng.integers(n, size=n)], 1j * A + A[::-1]
    A = kinds[seed % len(kinds)]
    y = A @ spikes(rng, n, rng.choice([0, 1, n])) + rng.choice([0, 0.01, 10]) * rng.normal(size=m)
    A = A * 10 ** (rng.choice([0, 4]) * rng.uniform(-1, 1, n))
    groups = 2 if n > 1 and rng.random() < 0.3 else None
    result = fit(A, y, prior=rng.choice(["auto", "sparse"]).item(), groups=groups)
    assert result.converged
    for values in result.mean, result.inclusion, result.log_evidence, result.predict(A, True):
        assert np.isfinite(values).all()


@pytest.mark.parametrize("seed", range(24))
def test_random_problems_predict_no_worse_than_bayesian_ridge(seed):
    rng = np.random.default_rng(seed)
    m, n = rng.choice([20, 50, 150], 2)
    A = rng.standard_normal((m + 200, n))
    low_rank = A[:, : n // 5] @ rng.standard_normal((n // 5, n))
    scaled = A * 10 ** rng.uniform(-4, 4, n)
    A = (A, A.cumsum(1), A[:, rng.integers(n, size=n)], low_rank, scaled, A > 0.7)[seed % 6] * 1.0
    y = A @ (spikes(rng, n, rng.choice([3, n])) / np.linalg.norm(A, axis=0))
    y += rng.choice([1e-3, 0.1, 1]) * y.std() * rng.standard_normal(len(y))
    result, ridge = fit(A[:m], y[:m]), BayesianRidge(fit_intercept=False).fit(A[:m], y[:m])
    ours, theirs = (np.mean((model.predict(A[m:]) - y[m:]) ** 2) for model in (result, ridge))
    assert result.converged
    assert ours < 2 * theirs


def test_groups_whose_columns_differ_widely_in_norm():
    rng = np.random.default_rng(0)
    norms = 10 ** rng.uniform(-6, 6, 14)
    A, x = rng.standard_normal((50, 14)) * norms, rng.standard_normal(14) / norms
    result = fit(A, A @ x + 1e-4 * rng.standard_normal(50), groups=7)
    assert error(result.mean * norms, x * norms) < 1e-3


def test_a_low_rank_is_fitted_exactly_when_no_two_columns_are_alike():
    rng = np.random.default_rng(0)
    A = rng.standard_normal((400, 40)) @ rng.standard_normal((40, 200))
    y = A @ rng.standard_normal(200)
    assert error(fit(A[:300], y[:300]).predict(A[300:]), y[300:]) < 1e-5
