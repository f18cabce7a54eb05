"""SBLRegressor against closed forms, the function that it wraps, and its invariances."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sblkit as sbl

LINE = np.arange(8.0)[:, None]
WIGGLE = 0.1 * np.array([1, -1, -1, 1, 1, -1, -1, 1])


def problem(m=60, n=30, seed=0, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, n))
    return X, 5 + X[:, [1, 4, 9]] @ [3.0, -2.0, 1.0] + noise * rng.standard_normal(m)


def predictions(X, y, at, weights=None, **settings):
    return np.array(sbl.SBLRegressor(**settings).fit(X, y, weights).predict(at, return_std=True))


def test_scikit_learn_is_imported_only_on_demand():
    code = "import sys, sblkit; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_attributes_are_those_of_the_posterior():
    X, y = problem()
    model = sbl.SBLRegressor().fit(X, y)
    assert_array_equal(model.support_, [1, 4, 9])
    kept = np.isfinite(model.lambda_)
    centred = (X - X.mean(0))[:, kept]
    sigma = np.linalg.inv(model.alpha_ * centred.T @ centred + np.diag(model.lambda_[kept]))
    assert_allclose(model.sigma_, sigma, atol=1e-12)
    assert_allclose(model.coef_[kept], model.alpha_ * sigma @ centred.T @ y)
    assert_allclose(model.coef_std_[kept] ** 2, sigma.diagonal())
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_)


@pytest.mark.parametrize("offset", [0, 1000])
def test_the_intercept_is_uncertain_and_best_known_at_the_centre(offset):
    model = sbl.SBLRegressor().fit(LINE + offset, 2 * LINE[:, 0] + WIGGLE)
    std = model.predict(np.array([[3.5], [3], [4]]) + offset, return_std=True)[1]
    assert_allclose(std[0] ** 2, model.noise_variance_ * (1 + 1 / 8))
    assert std.argmin() == 0


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_answers_do_not_depend_on_units(scale):
    X, y = problem()
    spread = np.logspace(-6, 6, X.shape[1])
    scaled = predictions(X * spread, y * scale, X * spread)
    assert_allclose(scaled / scale, predictions(X, y, X), rtol=1e-6)


def test_a_large_offset_changes_only_the_intercept():
    X, y = problem()
    coefficients = [sbl.SBLRegressor().fit(X, y + offset).coef_ for offset in (0, 1e9)]
    assert_allclose(*coefficients, atol=1e-6)


@pytest.mark.parametrize("y", [np.zeros(8), np.full(8, 5.0), 5 + WIGGLE])
def test_an_empty_model_predicts(y):
    model = sbl.SBLRegressor().fit(LINE, y)
    mean, std = model.predict(LINE, return_std=True)
    assert not len(model.support_)
    assert_allclose(mean, y.mean())
    assert np.isfinite(std).all()


@pytest.mark.parametrize("estimator", [sbl.SBLRegressor, sbl.RVR])
def test_one_row_given_twice_is_a_constant(estimator):
    assert_allclose(estimator().fit([[1.0], [1.0]], [3.0, 3.0]).predict([[5.0]]), 3)


def test_useless_columns_change_nothing():
    X, y = problem()
    padded = np.column_stack([X, np.zeros(60), np.full(60, 7.0), X[:, 1]])
    assert_allclose(predictions(padded, y, padded), predictions(X, y, X), atol=0.01)


def test_copies_of_rows_and_the_scale_of_weights_add_no_evidence():
    X, y = problem(40, 200)
    expected = predictions(X, y, X)
    assert_allclose(predictions(np.tile(X, (3, 1)), np.tile(y, 3), X), expected, rtol=1e-6)
    for weight in (1e-6, 1e6):
        assert_allclose(predictions(X, y, X, np.full(40, weight)), expected, rtol=1e-6)


@pytest.mark.parametrize("levels", [5, 21, 60])
@pytest.mark.parametrize("coding", [np.asarray, sparse.csr_array, lambda X: 2 * X[:, 1:] - 1])
def test_a_factor_without_noise_is_learned_however_many_levels_it_has(levels, coding):
    X = np.tile(np.eye(levels), (10, 1))
    y = X @ np.random.default_rng(0).standard_normal(levels)
    assert sbl.SBLRegressor().fit(coding(X), y).score(coding(X), y) > 0.999
    assert sbl.SBLClassifier().fit(coding(X), y > 0).score(coding(X), y > 0) == 1


def test_true_repeats_do_add_evidence():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 2)).astype(float)
    y = (rng.random(4000) < 0.3 + 0.2 * X[:, 0]).astype(float)
    model = sbl.SBLRegressor().fit(X, y)
    assert_allclose(model.coef_std_[0], 2 * y.std() / 4000**0.5, rtol=0.1)
    rows, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    assert_allclose(predictions(rows[:, :2], rows[:, 2], X, counts), predictions(X, y, X), 1e-4)


def test_with_known_noise_weights_are_precisions():
    X, y = problem()
    weights = np.linspace(1, 50, 60)
    model = sbl.SBLRegressor(noise_variance=0.3).fit(X, y, weights)
    expected = sbl.fit(X, y, noise_variance=0.3 / weights, intercept=True)
    assert_allclose(model.coef_, expected.mean, atol=1e-4)
    assert_allclose(model.coef_std_**2, expected.variance, rtol=1e-2)


def test_targets_are_fitted_separately_in_their_own_units():
    X, y = problem()
    Y = np.column_stack([y, 1e6 * (X[:, 20] + WIGGLE.repeat(8)[:60])])
    both = predictions(X, Y, X)
    for t in range(2):
        assert_allclose(both[..., t], predictions(X, Y[:, t], X))


@pytest.mark.parametrize("joint", [False, True])
@pytest.mark.parametrize("count", [1, 3])
def test_shapes_with_several_targets(joint, count):
    X, y = problem()
    Y = y[:, None] + 0.1 * np.random.default_rng(1).standard_normal((60, count))
    model = sbl.SBLRegressor(joint=joint).fit(X, Y)
    assert model.coef_.shape == model.inclusion_.shape == model.lambda_.shape == (count, 30)
    assert model.intercept_.shape == model.noise_variance_.shape == (count,)
    mean, std = model.predict(X[:5], return_std=True)
    assert mean.shape == std.shape == (5, count)
    assert_allclose(mean, X[:5] @ model.coef_.T + model.intercept_)


def test_groups_are_kept_whole():
    X, y = problem()
    assert_array_equal(sbl.SBLRegressor(groups=2).fit(X, y).support_, [0, 1, 4, 5, 8, 9])


@pytest.mark.parametrize("weights", [None, np.arange(600) % 3])
def test_sparse_input_gives_the_dense_answer(weights):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, 500), density=0.1, rng=rng).tocsr()
    y = 2 + X[:, [3, 70]] @ [4.0, -3.0] + 0.1 * rng.standard_normal(600)
    expected = predictions(X.toarray(), y, X.toarray(), weights)
    assert_allclose(predictions(X, y, X, weights), expected, atol=1e-4)


def test_data_frames_selection_searches_and_pickles():
    X, y = problem()
    frame = pd.DataFrame(X).add_prefix("x")
    selector = SelectFromModel(sbl.SBLRegressor(), importance_getter="inclusion_", threshold=0.5)
    assert list(selector.fit(frame, y).get_feature_names_out()) == ["x1", "x4", "x9"]
    model = pickle.loads(pickle.dumps(selector.estimator_))
    assert "x9" in model.result_.summary()
    assert_allclose(model.predict(frame, return_std=True), predictions(X, y, X))
    pipeline = make_pipeline(StandardScaler(), sbl.SBLRegressor())
    search = GridSearchCV(pipeline, {"sblregressor__fit_intercept": [False, True]}, cv=2)
    assert search.fit(frame, y).best_params_ == {"sblregressor__fit_intercept": True}


def test_intervals_cover_fresh_data_on_wide_problems():
    covered = []
    for seed in range(20):
        X, y = problem(240, 200, seed)
        mean, std = predictions(X[:40], y[:40], X[40:])
        covered.append(np.abs(y[40:] - mean) < 1.96 * std)
    assert 0.9 < np.mean(covered) < 0.98


@pytest.mark.parametrize("estimator", [sbl.SBLRegressor, sbl.RVR])
@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
def test_sparse_entries_may_be_stored_in_parts(estimator, layout):
    X, y = problem()
    whole = layout(X)
    halves = whole.data.repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr
    split = layout(halves, shape=X.shape)
    assert_allclose(estimator().fit(split, y).predict(split), estimator().fit(X, y).predict(X))
    assert split.nnz == 2 * whole.nnz


@pytest.mark.parametrize("estimator", [sbl.SBLRegressor, sbl.RVR])
def test_bad_input_is_refused_by_name(estimator):
    X, y = problem()
    spoilt = X.copy()
    spoilt[3, 2] = np.nan
    for arguments, message in [
        ((spoilt, y), r"X\[3, 2\] is nan"),
        ((sparse.csr_array(spoilt), y), r"X\[3, 2\] is nan"),
        ((X, spoilt[:, 2]), r"y\[3\] is nan"),
        ((pd.DataFrame(X), pd.Series(spoilt[:, 2])), r"y\[3\] is nan"),
        ((np.ma.masked_invalid(spoilt), y), "X has masked"),
        ((X, np.ma.masked_less(y, y.max())), "y has masked"),
        ((X, y[1:]), "inconsistent numbers of samples"),
        ((X, y, -np.ones(60)), r"sample_weight\[0\] is -1"),
        ((X[:1], y[:1]), "1 sample"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimator().fit(*arguments)
    with pytest.raises(ValueError, match="fit_intercept must be True or False"):
        estimator(fit_intercept="no").fit(X, y)
    with pytest.warns(sbl.ConvergenceWarning):
        assert not estimator(max_iter=1).fit(*problem(200, noise=1e-3)).converged_
