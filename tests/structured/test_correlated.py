"""Both correlations against the full Gaussian model, written out with Kronecker products."""

import pickle

import numpy as np
import pytest
import reference
from reference import assert_close, draw
from scipy.linalg import toeplitz
from scipy.sparse import csr_array

import sblkit as sbl
from sblkit.model import autoregression

KINDS = ["real", "complex", "complex A", "complex y"]


def series(rng, count, length, rho, is_complex=False):
    root = np.linalg.cholesky(toeplitz(rho ** np.arange(length)))
    return draw(rng, (count, length), is_complex) @ root.T


def simulate(correlation, shape=(20, 40), kind="real", k=3, length=5, rho=0.8, std=0.1, seed=0):
    """Return A, y, x and the keywords of a fit."""
    rng, (m, n) = np.random.default_rng(seed), shape
    A = draw(rng, shape, kind in ("complex", "complex A")) * rng.uniform(0.7, 1.4, n) / m**0.5
    complex_y = kind in ("complex", "complex y")
    x = np.zeros((n // length if correlation == "block" else n, length), complex)
    x[rng.choice(len(x), k, replace=False)] = series(rng, k, length, rho, complex_y)
    x = x.ravel() if correlation == "block" else x
    y = A @ x + std * draw(rng, (m, *x.shape[1:]), complex_y)
    keywords = {"correlation": correlation, "groups": length if correlation == "block" else None}
    return A, y if complex_y else y.real, x, keywords


def full_model(A, y, keywords, gamma, noise, rho):
    """Return the mean, covariance and log evidence of x flattened, with the vectors innermost."""
    (m, n), T = A.shape, y.size // len(y)
    if keywords["correlation"] == "time":
        prior = np.kron(np.diag(gamma), toeplitz(rho ** np.arange(T)))
    else:
        groups, prior = keywords["groups"], np.zeros((n, n))
        labels = np.arange(n) // groups if np.ndim(groups) == 0 else groups
        for label in np.unique(labels):
            own = np.flatnonzero(labels == label)
            prior[np.ix_(own, own)] = gamma[own] * toeplitz(rho ** np.arange(len(own)))
        prior = np.kron(prior, np.eye(T))
    noise = reference.noise_matrix(noise, m)
    if keywords.get("intercept"):
        contrasts = np.linalg.svd(np.ones((1, m)))[2][1:]
        A, y, noise = contrasts @ A, contrasts @ y, contrasts @ noise @ contrasts.T
    B = np.kron(A, np.eye(T))
    C = B @ prior @ B.conj().T + np.kron(noise, np.eye(T))
    gain = prior @ B.conj().T @ np.linalg.inv(C)
    evidence = reference.log_evidence(B, y.ravel(), np.zeros(n * T), C)
    return gain @ y.ravel(), prior - gain @ B @ prior, evidence


def assert_is_posterior(result, A, y, keywords):
    at = result.gamma, result.noise_variance, result.correlation
    mean, covariance, evidence = full_model(A, y, keywords, *at)
    n, T = len(result.gamma), y.size // len(y)
    shared = np.einsum("itjt->ij", covariance.reshape(n, T, n, T)) / T
    assert_close(result.mean, mean.reshape(result.mean.shape), 1e-6)
    assert_close(result.variance, shared.diagonal().real, 1e-6)
    assert_close(result.covariance(), shared, 1e-6)
    assert result.log_evidence == pytest.approx(evidence, abs=1e-6)
    if not keywords.get("intercept"):
        noise = reference.noise_matrix(result.noise_variance, len(A)).diagonal().real.mean()
        variance = np.einsum("pi,ij,pj->p", A, shared, A.conj()).real + noise
        std = result.predict(A, return_std=True)[1]
        assert_close(std, (result.inflation * variance) ** 0.5, 1e-6)


@pytest.fixture(params=["block", "time"])
def correlation(request):
    return request.param


@pytest.mark.parametrize("rho", [-0.9999, -0.5, 0.0, 0.3, 0.95, 0.9999])
@pytest.mark.parametrize("length", [2, 3, 60])
def test_spectrum_matches_an_eigensolver(rho, length):
    def exact(turn):
        lags = np.tanh(np.arctanh(rho) + turn) ** np.arange(length)
        return np.linalg.eigvalsh(toeplitz(lags))[::-1]

    values, slopes = autoregression.spectrum(rho, length)
    np.testing.assert_allclose(values, exact(0.0), 1e-8)
    if rho:
        np.testing.assert_allclose(slopes, np.log(exact(1e-3) / exact(-1e-3)) / 2e-3, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(20, 40), (50, 20), (12, 100)])
@pytest.mark.parametrize("prior", ["auto", "flat"])
def test_result_is_the_posterior(correlation, kind, shape, prior):
    A, y, _, keywords = simulate(correlation, shape, kind, k=2, length=4)
    result = sbl.fit(A, y, prior=prior, noise_variance=0.01, **keywords)
    assert result.converged
    assert_is_posterior(result, A, y, keywords)


@pytest.mark.parametrize("noise", ["learned", "vector", "matrix"])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("vectors", [3, 16])
def test_labels_noise_and_intercept(correlation, noise, intercept, vectors):
    form = "number" if noise == "learned" else noise
    A, y, _, variance, labels, _ = reference.case(vectors=vectors, groups="labels", noise=form)
    keywords = {"correlation": correlation, "groups": labels, "intercept": intercept}
    result = sbl.fit(A, y, noise_variance=None if noise == "learned" else variance, **keywords)
    assert result.converged
    assert len(result.support)
    assert_is_posterior(result, A, y, keywords)


@pytest.mark.parametrize("kind", ["real", "complex"])
def test_flat_prior_maximises_the_evidence(correlation, kind):
    A, y, _, keywords = simulate(correlation, (30, 20), kind, k=2, length=4)
    result = sbl.fit(A, y, prior="flat", tol=1e-6, **keywords)
    gamma, noise, rho = result.gamma, result.noise_variance, result.correlation
    size = keywords["groups"] or 1
    nearby = []
    for step in (-1e-3, 1e-3):
        nearby += [(gamma, noise * (1 + step), rho), (gamma, noise, rho + step / 10)]
        for own in np.eye(20 // size).repeat(size, 1):
            nearby.append(((gamma + step * own * (gamma + noise)).clip(0), noise, rho))
    assert result.converged
    assert max(full_model(A, y, keywords, *at)[2] for at in nearby) < result.log_evidence + 1e-9


@pytest.mark.parametrize("kind", ["real", "complex"])
@pytest.mark.parametrize("rows", [3, 12])
def test_samples_have_the_full_covariance(correlation, kind, rows):
    A, y, _, keywords = simulate(correlation, (rows, 12), kind, k=2, length=4, std=0.3)
    start = {"init": np.ones(12), "max_iter": 1, "prior": "flat", "noise_variance": 0.1}
    with pytest.warns(sbl.ConvergenceWarning):
        result = sbl.fit(A, y, **keywords, **start)
    assert_is_posterior(result, A, y, keywords)
    expected = full_model(A, y, keywords, result.gamma, 0.1, result.correlation)[1]
    errors = (result.sample(40_000) - result.mean).reshape(40_000, -1)
    assert_close(errors.T @ errors.conj() / len(errors), expected, 0.04)


def error_db(correlation, rho, learn, **problem):
    errors = []
    for seed in range(8):
        A, y, x, keywords = simulate(correlation, rho=rho, seed=seed, **problem)
        result = sbl.fit(A, y, **keywords | ({} if learn else {"correlation": None}))
        errors.append(np.sum(np.abs(result.mean - x) ** 2) / np.sum(np.abs(x) ** 2))
    return 10 * np.log10(errors).mean()


def test_gain_on_correlated_sources_and_no_loss_on_independent_ones(correlation):
    problem = {"shape": (100, 200), "length": 20, "std": 0.15}
    if correlation == "time":
        problem = {"shape": (30, 100), "length": 60, "k": 4, "std": 0.5}
    for rho, least in (0.9, 1.5), (0.0, -0.3):
        plain, learned = (error_db(correlation, rho, learn, **problem) for learn in (False, True))
        assert plain - learned > least


@pytest.mark.parametrize("rho", [-0.7, 0.0, 0.9])
def test_recovers_correlation_support_and_noise(correlation, rho):
    A, y, x, keywords = simulate(correlation, (300, 400), k=5, length=20, rho=rho, std=0.02)
    result = sbl.fit(A, y, **keywords)
    used = np.abs(x).reshape(400, -1).any(1)
    rows = x.real.reshape(-1, 20)
    drawn = 2 * np.sum(rows[:, 1:] * rows[:, :-1]) / np.sum(rows[:, 1:] ** 2 + rows[:, :-1] ** 2)
    assert result.correlation == pytest.approx(drawn, abs=0.05)
    assert result.noise_variance == pytest.approx(0.02**2, rel=0.3)
    np.testing.assert_array_equal(result.support, np.flatnonzero(used))
    np.testing.assert_array_equal(result.inclusion > 0.5, used)
    assert np.mean(1.96 * result.variance[used] ** 0.5 > np.abs(result.mean - x)[used].T) > 0.88


def test_no_noise_and_no_signal(correlation):
    A, y, x, keywords = simulate(correlation, (30, 40), k=2, std=0.0)
    assert_close(sbl.fit(A, y, **keywords).mean, x.real, 1e-6)
    for empty in (0 * y, np.random.default_rng(0).standard_normal(y.shape)):
        result = sbl.fit(A, empty, **keywords)
        assert (len(result.support), result.correlation) == (0, 0)
        assert not result.sample(2).any()


def test_units_and_forms_of_input_do_not_matter(correlation):
    A, y, _, keywords = simulate(correlation)
    expected = sbl.fit(A, y, **keywords)
    assert_close(sbl.fit(A * 1e-7, y * 1e12, **keywords).mean, expected.mean * 1e19, 1e-6)
    assert_close(sbl.fit(csr_array(A), y, **keywords).mean, expected.mean, 1e-6)


def test_warm_start_and_callback(correlation):
    A, y, _, keywords = simulate(correlation)
    seen = []
    first = sbl.fit(A, y, callback=seen.append, **keywords)
    assert [step.cost for step in seen] == pytest.approx(list(first.history[1:]))
    assert_close(seen[-1].gamma / seen[-1].noise_variance, first.gamma / first.noise_variance)
    again = sbl.fit(A, y, init=first, **keywords)
    cost = -2 * len(y) * first.log_evidence / y.size - len(y) * np.log(2 * np.pi)
    assert again.history[0] == pytest.approx(cost)
    assert_close(again.mean, first.mean, 0.01)


def test_error_bars_hold_when_blocks_fade_and_fill_the_rows():
    covered = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        A, new = rng.standard_normal((2, 100, 200))
        x = (series(rng, 10, 20, 0.5) * 0.4 ** np.arange(10)[:, None]).ravel()
        y = A @ x + 0.01 * rng.standard_normal(100)
        result = sbl.fit(A, y, groups=20, correlation="block")
        mean, std = result.predict(new, return_std=True)
        covered.append(np.abs(new @ x + 0.01 * rng.standard_normal(100) - mean) < 1.96 * std)
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("rho", [0.0, 0.95])
def test_a_dense_signal_is_predicted_nearly_as_well_as_with_its_true_prior(correlation, rho):
    errors, covered = np.zeros(2), []
    for seed in range(6):
        k = 15 if correlation == "block" else 60
        A, y, x, keywords = simulate(correlation, (140, 60), k=k, length=4, rho=rho, seed=seed)
        mean, std = sbl.fit(A[:40], y[:40], **keywords).predict(A[40:], return_std=True)
        best = full_model(A[:40], y[:40], keywords, np.ones(60), 0.01, rho)[0].reshape(x.shape)
        errors += [np.sum((guess - y[40:]) ** 2) for guess in (mean, A[40:] @ best)]
        covered.append(1.96 * std > np.abs(mean - y[40:]).T)
    assert errors[0] < 2 * errors[1]
    assert 0.88 < np.mean(covered) < 0.995


def test_survives_saving_and_pickling(correlation, tmp_path):
    A, y, _, keywords = simulate(correlation)
    result = sbl.fit(A, y, **keywords)
    result.save(tmp_path / "fit.npz")
    for copy in sbl.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(result)):
        assert copy.correlation == result.correlation
        assert_close(copy.sample(3), result.sample(3))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"correlation": "block"}, "needs groups"),
        ({"correlation": "block", "groups": 1}, "2 to 4096 columns"),
        ({"correlation": "time"}, "at least 2 columns"),
        ({"correlation": "block", "groups": 2, "solver": "em"}, "cannot learn"),
        ({"correlation": "time", "noise_variance": "per-row"}, "together"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(ValueError, match=message):
        sbl.fit(np.eye(4), np.ones(4), **keywords)
