"""RVR against a dense posterior, Tipping's table, and the widths that break other machines."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from sklearn.datasets import make_friedman1
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import cross_val_score

import sblkit as sbl
from sblkit.estimators import relevance
from sblkit.linalg import dense

GRID = np.linspace(-10, 10, 500)[:, None]


def truth(X):
    return np.sinc(X[:, 0] / np.pi)


def sinc(m=100, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-10, 10, (m, 1))
    return X, truth(X) + noise * rng.standard_normal(m)


def error(model):
    return np.sqrt(np.mean((model.predict(GRID) - truth(GRID)) ** 2))


def coverage(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.mean(np.abs(y - mean) < 1.96 * std)


def predictions(X, y, at, weights=None, **settings):
    return np.array(sbl.RVR(**settings).fit(X, y, weights).predict(at, return_std=True))


@pytest.mark.parametrize("intercept", [False, True])
def test_the_posterior_and_evidence_are_exact(intercept):
    X, y = sinc()
    model = sbl.RVR(gamma=0.2, fit_intercept=intercept).fit(X, y)
    columns = rbf_kernel(X, X[model.relevance_], gamma=0.2)
    assert_allclose(model.predict(X), columns @ model.dual_coef_ + model.intercept_, atol=1e-10)
    basis = null_space(np.ones((1, 100))) if intercept else np.eye(100)
    A, z, noise = basis.T @ columns, basis.T @ y, model.noise_variance_
    sigma = np.linalg.inv(A.T @ A / noise + np.diag(1 / model.prior_variance_))
    assert_allclose(model.sigma_, sigma, rtol=1e-6, atol=1e-10)
    assert_allclose(model.dual_coef_, sigma @ A.T @ z / noise, rtol=1e-6)
    C = A * model.prior_variance_ @ A.T + noise * np.eye(len(z))
    assert_allclose(model.log_evidence_, multivariate_normal(cov=C).logpdf(z))


def test_a_tight_fit_meets_the_optimality_conditions():
    X, y = sinc()
    model = sbl.RVR(gamma=0.2, fit_intercept=False, tol=1e-12).fit(X, y)
    K, kept = rbf_kernel(X, gamma=0.2), model.relevance_
    snr = model.prior_variance_ / model.noise_variance_
    inverse = np.linalg.inv(K[:, kept] * snr @ K[kept] + np.eye(100))
    theta = (K @ inverse @ y) ** 2 / np.diag(K @ inverse @ K) / (y @ inverse @ y / 100)
    assert_allclose(theta[kept], 1, atol=1e-3)
    assert theta.max() < 1.001


@pytest.mark.parametrize(("gamma", "most"), [(1 / 9, 10), ("scale", 12), ("evidence", 10)])
def test_sinc_is_fitted_as_well_as_in_tippings_paper(gamma, most):
    X = np.linspace(-10, 10, 100)[:, None]
    noises = 0.1 * np.random.default_rng(0).standard_normal((20, 100))
    models = [sbl.RVR(gamma=gamma).fit(X, truth(X) + noise) for noise in noises]
    assert np.mean([error(model) for model in models]) < 1.1 * 0.0326
    assert np.mean([model.n_relevance_ for model in models]) < most


@pytest.mark.parametrize("gamma", [1e-14, 1e-5, 0.1, 3, 30, 300, 1e4, 1e15])
def test_at_any_width_the_noise_does_not_collapse_and_intervals_cover(gamma):
    models = [sbl.RVR(gamma=gamma).fit(*sinc(seed=seed)) for seed in range(5)]
    assert min(model.noise_variance_ for model in models) > 0.08**2
    assert np.mean([coverage(model, *sinc(1000, 99)) for model in models]) > 0.88


def test_intervals_cover_when_many_rows_are_kept():
    X, y = make_friedman1(2200, noise=1.0, random_state=0)
    model = sbl.RVR().fit(X[:200], y[:200])
    assert model.n_relevance_ > 50
    assert 0.9 < coverage(model, X[200:], y[200:]) < 0.99


@pytest.mark.parametrize("gamma", ["scale", 1 / 9, 1.0, 30.0])
@pytest.mark.parametrize("intercept", [False, True])
def test_the_std_does_not_shrink_away_from_the_data(gamma, intercept):
    X, y = sinc()
    model = sbl.RVR(gamma=gamma, fit_intercept=intercept).fit(X, y)
    far = np.array([[-1e6], [-40], [-15], [15], [20], [100], [1e200]])
    assert model.predict(far, True)[1].min() >= model.predict(X, True)[1].max()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_timestamps_units_and_containers_change_nothing(form):
    X, y = sinc()
    expected = predictions(X, y, GRID, gamma=0.2)
    for scale in (1e-12, 1e12):
        found = predictions(form(X + 1.7e9), y * scale, form(GRID + 1.7e9), gamma=0.2)
        assert_allclose(found / scale, expected, atol=1e-4)
    assert_allclose(predictions(form(X), y + 1e9, form(GRID), gamma=0.2)[1], expected[1], 1e-4)


def test_the_default_width_ignores_the_offset_of_each_feature():
    X, y = make_friedman1(50, random_state=0)
    assert_allclose(sbl.RVR().fit(X + 100 * np.arange(10), y).gamma_, 1 / X.var(0).sum())


@pytest.mark.parametrize("name", ["rbf", "linear", "poly", "sigmoid", "laplacian", "cosine"])
def test_named_precomputed_and_callable_kernels_agree(name):
    X, y = make_friedman1(100, 5, noise=0.5, random_state=0)
    X, new, y = X[:80], 1.5 * X[80:], y[:80]
    settings = {"gamma": 1, "degree": 2, "coef0": 0.5}

    def kernel(A, B):
        return pairwise_kernels(A, B, name, filter_params=True, **settings)

    expected = predictions(X, y, new, kernel=name, **settings)
    assert_allclose(predictions(X, y, new, kernel=kernel), expected, 1e-5)
    assert_allclose(
        predictions(kernel(X, X), y, kernel(new, X), kernel="precomputed"), expected, 1e-5
    )


def test_a_kernel_of_two_rows_works_too():
    X, y = sinc(40)
    found = predictions(X, y, GRID[::50], kernel=lambda a, b: np.exp(-0.2 * np.sum((a - b) ** 2)))
    assert_allclose(found, predictions(X, y, GRID[::50], gamma=0.2), atol=1e-6)


def test_a_precomputed_kernel_can_be_cross_validated():
    X, y = sinc()
    scores = cross_val_score(sbl.RVR("precomputed"), rbf_kernel(X, gamma=0.2), y)
    assert_allclose(scores, cross_val_score(sbl.RVR(gamma=0.2), X, y), 1e-5)


@pytest.mark.parametrize("noise", [0, 1])
def test_without_a_signal_the_model_is_empty_and_predicts(noise):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 3))
    targets = 5 + noise * rng.standard_normal((20, 100))
    models = [pickle.loads(pickle.dumps(sbl.RVR().fit(X, y))) for y in targets]
    assert np.mean([model.n_relevance_ for model in models]) < 0.5
    assert_allclose(
        np.mean([model.predict(X, True) for model in models], (0, 2)), [5, noise], atol=0.1
    )


def test_noise_free_data_give_a_close_and_sparse_fit():
    model = sbl.RVR(gamma=1 / 9).fit(*sinc(1000, noise=0))
    assert error(model) < 1e-4
    assert model.n_relevance_ < 50


def test_copies_of_rows_change_nothing_and_weights_are_copies():
    X, y = sinc()
    doubled = predictions(np.tile(X, (2, 1)), np.tile(y, 2), GRID, gamma=0.2)
    assert_allclose(doubled, predictions(X, y, GRID, gamma=0.2), atol=1e-8)
    weights = np.arange(100) % 4
    repeated = predictions(X.repeat(weights, 0), y.repeat(weights), GRID, gamma=0.2)
    assert_allclose(predictions(X, y, GRID, weights, gamma=0.2), repeated, atol=1e-8)


def test_blocks_of_rows_give_the_same_answer(monkeypatch):
    X, y = sinc(300)
    weights = np.arange(300) // 50
    expected = predictions(X, y, GRID, weights, gamma=0.2)
    monkeypatch.setattr(dense, "CHUNK_ENTRIES", 5000)
    assert_allclose(predictions(X, y, GRID, weights, gamma=0.2), expected, atol=1e-7)


def test_a_narrow_feature_is_found_among_many_rows_without_the_whole_kernel():
    rng = np.random.default_rng(0)
    X = rng.random((12_000, 1))
    bump = np.exp(-(((X[:, 0] - 0.3) / 1e-3) ** 2))
    tracemalloc.start()
    model = sbl.RVR(gamma=1e6).fit(X, bump + 0.05 * rng.standard_normal(12_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.std(model.predict(X) - bump) < 0.2 * bump.std()
    assert peak < 0.2 * 8 * len(X) ** 2


def test_the_limit_on_vectors_is_reported(monkeypatch):
    monkeypatch.setattr(relevance, "MOST_VECTORS", 20)
    with pytest.warns(sbl.ConvergenceWarning, match="limit of 20 vectors"):
        assert sbl.RVR().fit(*make_friedman1(300, random_state=0)).n_relevance_ == 20


def test_inputs_are_not_modified():
    X, y = sinc()
    K = rbf_kernel(X, gamma=0.2)
    K.flags.writeable = y.flags.writeable = False
    assert_array_equal(*(predictions(K, y, K, kernel="precomputed") for _ in range(2)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "gauss"}, "kernel must be one of"),
        ({"kernel": "precomputed"}, "must be square"),
        ({"kernel": lambda A, B: A}, "one value per pair of rows"),
        ({"kernel": "poly", "degree": 1000, "gamma": 10}, "must be finite"),
        ({"gamma": -1}, "gamma must be non-negative"),
        ({"gamma": "best"}, "gamma must be one of"),
        ({"max_iter": 0}, "max_iter must be an integer"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        sbl.RVR(**settings).fit(*sinc())
