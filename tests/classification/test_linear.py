"""`SBLClassifier` on problems with a known answer."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.datasets import load_digits
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from sblkit import SBLClassifier


def draw(m, weights, seed=0):
    """Return rows, labels and their true probabilities. ``weights`` is (n,) or (n, classes)."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, len(weights)))
    logits = X @ weights if weights.ndim == 2 else np.outer(X @ weights, [0, 1])
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(1), softmax(logits, 1)


def few(n, size=2.5):
    weights = np.zeros(n)
    weights[[3, 10, 17]] = size, -size, size
    return weights


@pytest.mark.parametrize(("m", "n"), [(200, 50), (40, 200)])
def test_pure_noise_selects_nothing(m, n):
    models = [SBLClassifier().fit(*draw(m, np.zeros(n), seed)[:2]) for seed in range(100)]
    assert np.mean([len(model.support_) for model in models]) < 0.5
    X, y, _ = draw(1000, np.zeros(n), 100)
    assert np.mean([log_loss(y, model.predict_proba(X)) for model in models]) < np.log(2) + 0.04


@pytest.mark.parametrize("size", [2.5, 100.0], ids=["noisy", "separable"])
def test_wide_data_gives_the_true_support(size):
    found = [
        SBLClassifier().fit(*draw(150, few(600, size), seed)[:2]).support_ for seed in range(30)
    ]
    assert sum(support.tolist() == [3, 10, 17] for support in found) >= 25


def test_the_flat_prior_keeps_more_and_predicts_worse_on_wide_data():
    train, (X, y, _) = draw(100, few(300))[:2], draw(1000, few(300), 1)
    priced, flat = (SBLClassifier(prior=prior).fit(*train) for prior in ("sparse", "flat"))
    assert len(flat.support_) > 2 * len(priced.support_)
    assert log_loss(y, priced.predict_proba(X)) < log_loss(y, flat.predict_proba(X))


def test_error_bars_cover_the_true_coefficients():
    weights, covered = few(20, 1.0), []
    for seed in range(40):
        model = SBLClassifier(prior="sparse").fit(*draw(300, weights, seed)[:2])
        covered += list((np.abs(model.coef_ - weights) < 1.96 * model.coef_std_)[0, weights != 0])
    assert 0.88 < np.mean(covered) < 1.0


def test_many_small_effects_get_a_background_and_large_ones_still_stand_out():
    weights = few(100) + 0.25 * np.random.default_rng(5).choice([-1, 1], 100)
    train, (X, y, _) = draw(500, weights)[:2], draw(2000, weights, 1)
    auto, priced = (SBLClassifier(prior=prior).fit(*train) for prior in ("auto", "sparse"))
    assert auto.support_.tolist() == [3, 10, 17]
    assert auto.coef_.all()
    assert log_loss(y, auto.predict_proba(X)) < 0.9 * log_loss(y, priced.predict_proba(X))


def ridge(X, y, variance):
    """Logistic regression with a Gaussian prior, set by weights: its parameter has been renamed."""
    return LogisticRegression(solver="newton-cholesky").fit(X, y, np.full(len(y), variance))


def test_classes_share_a_background():
    weights = 0.5 * np.random.default_rng(2).standard_normal((30, 4))
    train, (X, y, _) = draw(200, weights)[:2], draw(2000, weights, 1)
    model, told = SBLClassifier().fit(*train), ridge(*train, variance=0.25)
    assert model.coef_.all()
    assert log_loss(y, model.predict_proba(X)) < 1.05 * log_loss(y, told.predict_proba(X))


def test_a_wide_background_is_in_doubt_about_directions_that_no_row_took():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    X = rng.standard_normal((60, 300)) + 0.35 * y[:, None]
    model = SBLClassifier().fit(X, y)
    assert not len(model.support_)
    # Far out along one feature, the log odds follow its coefficient over that one's doubt.
    new = X.mean(0) + 1e6 * np.eye(300)[:5]
    odds = model.decision_function(new)
    ratio = odds * model.coef_std_[0, :5] / model.coef_[0, :5]
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-3)
    np.testing.assert_allclose(model.decision_function(sparse.csr_array(new)), odds, rtol=1e-6)
    assert (model.coef_std_ * X.std(0)).std() < 0.05 * model.coef_std_.mean()


@pytest.mark.parametrize(("m", "n", "classes"), [(1000, 60, 20), (800, 400, 2), (250, 600, 3)])
def test_a_background_of_any_rank_matches_ridge_that_is_told_the_variance(m, n, classes):
    variance = 9 / n
    weights = np.sqrt(variance) * np.random.default_rng(3).standard_normal((n, classes))
    train, (X, y, _) = draw(m, weights)[:2], draw(3000, weights, 1)
    told = LogisticRegression().fit(*train, np.full(m, variance * (1 + (classes == 2))))
    ours = SBLClassifier().fit(*train).predict_proba(X)
    assert log_loss(y, ours) < 1.06 * log_loss(y, told.predict_proba(X))


def test_separable_classes_get_confident_probabilities():
    X, y = load_digits(return_X_y=True)
    model = SBLClassifier().fit(X[::3], y[::3])
    p = model.predict_proba(X[1::3])
    assert model.score(X[1::3], y[1::3]) > 0.94
    assert p.max(1).mean() == pytest.approx(model.score(X[1::3], y[1::3]), abs=0.03)


def test_plenty_of_data_gives_maximum_likelihood():
    X, y, _ = draw(5000, np.array([1.0, -2.0, 0.5]))
    X = X * [1e-3, 1, 50] + [0, 7, -100]
    ours = SBLClassifier().fit(X, y)
    peer = ridge(X, y, variance=1e15)
    np.testing.assert_allclose(ours.coef_, peer.coef_, rtol=0.02)
    np.testing.assert_allclose(ours.intercept_, peer.intercept_, rtol=0.02)


def test_probabilities_are_moderated():
    X, y, _ = draw(60, few(20))
    model = SBLClassifier().fit(X, y)
    plain = expit(X @ model.coef_[0] + model.intercept_)
    assert ((model.predict_proba(X)[:, 1] - 0.5) / (plain - 0.5)).max() < 1
    np.testing.assert_array_equal(model.predict(X), plain > 0.5)


def test_a_class_between_two_others_gets_its_probability():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (1500, 1))
    truth = softmax(x * [-4, 0, 4] + [-4, 0, -4], 1)
    y = (np.log(truth) + rng.gumbel(size=truth.shape)).argmax(1)
    assert np.abs(SBLClassifier().fit(x, y).predict_proba(x) - truth).max() < 0.08


def test_columns_in_any_units_with_constants_and_copies():
    X, y, _ = draw(200, few(24))
    expected = SBLClassifier().fit(X, y)
    scaled = X * np.logspace(-6, 6, 24)
    model = SBLClassifier().fit(scaled, y)
    np.testing.assert_array_equal(model.support_, expected.support_)
    np.testing.assert_allclose(model.predict_proba(scaled), expected.predict_proba(X), atol=1e-8)
    padded = np.column_stack([X, np.zeros(200), np.full(200, 0.1), X[:, 3]])
    p = SBLClassifier().fit(padded, y).predict_proba(padded)
    np.testing.assert_allclose(p, expected.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("dense_effect", [0.0, 1.0], ids=["sparse", "background"])
def test_large_sparse_input_matches_dense(dense_effect):
    rng = np.random.default_rng(0)
    y = np.arange(150) % 2
    X = (rng.random((150, 2000)) < 0.05 + 0.04 * dense_effect * y[:, None]) * 1.0
    X[:, 0] = 1e9 + rng.standard_normal(150) + 1.5 * y
    stored = sparse.csr_array(X)
    ours, expected = SBLClassifier().fit(stored, y), SBLClassifier().fit(X, y)
    assert (np.count_nonzero(ours.coef_) > 100) == bool(dense_effect)
    np.testing.assert_allclose(ours.predict_proba(stored), expected.predict_proba(X), atol=2e-3)
    np.testing.assert_array_equal(stored.toarray(), X)


def test_selects_features_for_other_models():
    X, y, _ = draw(200, few(50))
    selector = SelectFromModel(SBLClassifier(prior="sparse"), threshold=1e-300).fit(X, y)
    assert selector.get_support(indices=True).tolist() == [3, 10, 17]


def test_each_of_many_classes_keeps_only_its_own_features():
    weights = np.zeros((30, 6))
    weights[np.arange(12), np.arange(12) // 2] = 2.0
    model = SBLClassifier().fit(*draw(3000, weights)[:2])
    np.testing.assert_array_equal(model.coef_.T != 0, weights != 0)
