"""What scikit-learn expects of a classifier, and inputs that break other tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from sblkit import RVC, ConvergenceWarning, SBLClassifier

both = pytest.mark.parametrize("model", [SBLClassifier(), RVC()], ids=["linear", "kernel"])
classes = pytest.mark.parametrize("n_classes", [2, 3])


def data(n_classes=2, m=120):
    return make_classification(m, 6, n_informative=3, n_classes=n_classes, random_state=1)


def probabilities(model, X, y, new=None, **keywords):
    return clone(model).fit(X, y, **keywords).predict_proba(X if new is None else new)


@parametrize_with_checks([SBLClassifier(), RVC()])
def test_estimator_checks(estimator, check):
    check(estimator)


@both
def test_symmetric_labels_give_symmetric_probabilities(model):
    x, y = np.array([[-3.0], [-2], [2], [3]]), np.array([0, 0, 1, 1])
    new = np.array([[-2.5], [0.0], [2.5]])
    p = probabilities(model, x, y, new)
    assert p[1, 1] == pytest.approx(0.5, abs=1e-4)
    assert 0.7 < p[2, 1] < 0.99
    np.testing.assert_allclose(probabilities(model, x, 1 - y, new), p[:, ::-1], atol=1e-9)


@both
def test_renaming_classes_only_reorders_the_probabilities(model):
    X, y = data(3)
    names = np.array(["b", "c", "a"], object)[y]
    np.testing.assert_allclose(
        probabilities(model, X, names), probabilities(model, X, y)[:, [2, 0, 1]], atol=1e-6
    )


@both
@pytest.mark.parametrize("kind", [int, bool, float])
def test_labels_may_be_numbers_held_as_objects(model, kind):
    X, y = data(2)
    boxed = pd.Series(y.astype(kind), dtype=object)
    np.testing.assert_array_equal(probabilities(model, X, boxed), probabilities(model, X, y))
    assert clone(model).fit(X, boxed).classes_.dtype == kind


@both
@pytest.mark.parametrize(
    "labels", [["a", "b", None], ["a", "b", np.nan], [0, 1, None], ["a", "b", 1], [0, 1, np.nan]]
)
def test_a_missing_or_odd_label_is_pointed_at(model, labels):
    with pytest.raises(ValueError, match=r"but y\[2\] is"):
        clone(model).fit(np.eye(3), np.array(labels, object))


@both
@classes
def test_separable_classes_with_a_class_of_one_member(model, n_classes):
    x = np.r_[np.linspace(0, 1, 20), np.linspace(3, 4, 20 * (n_classes - 2)), 8][:, None]
    y = np.digitize(x[:, 0], [2, 6])
    fitted = clone(model).fit(x, y)
    assert np.isfinite(fitted.predict_log_proba([[-1e6], [1e6]])).all()
    np.testing.assert_array_equal(fitted.predict(x), y)


@both
@classes
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0.0), (1e12, 0.0), (1.0, 1.7e9)])
def test_units_do_not_matter(model, n_classes, scale, offset):
    X, y = data(n_classes)
    expected = probabilities(model, X, y)
    np.testing.assert_allclose(probabilities(model, X * scale + offset, y), expected, atol=1e-4)


@both
@classes
def test_weights_are_repeated_rows(model, n_classes):
    X, y = data(n_classes)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = probabilities(model, X.repeat(weights, 0), y.repeat(weights), X)
    np.testing.assert_allclose(
        probabilities(model, X, y, sample_weight=weights), repeated, atol=1e-7
    )


@both
def test_copies_of_rows_add_no_evidence(model):
    X, y = data()
    expected = probabilities(model, X, y)
    np.testing.assert_allclose(probabilities(model, X, y, sample_weight=1000), expected, atol=1e-7)


@both
def test_repeats_that_disagree_count_in_full(model):
    x = np.tile(np.linspace(-1, 1, 30), 2)[:, None]
    y, truth = np.repeat([0, 1], 30), 0.5 + 0.02 * x[:30, 0]
    p = probabilities(model, x, y, x[:30], sample_weight=1e5 * np.r_[1 - truth, truth])
    np.testing.assert_allclose(p[:, 1], truth, atol=2e-3)


@both
def test_weights_that_sum_to_one_are_shares(model):
    X, y = data()
    shares = probabilities(model, X, y, sample_weight=np.full(len(y), 1 / len(y)))
    np.testing.assert_allclose(shares, probabilities(model, X, y), atol=1e-7)
    assert AdaBoostClassifier(model, n_estimators=3).fit(X, y).score(X, y) > 0.7


@both
@classes
def test_an_empty_model_predicts_the_shares_of_the_classes(model, n_classes):
    y = np.r_[np.zeros(200, int), np.arange(300) % n_classes]
    p = probabilities(model, np.full((500, 2), 0.1), y, [[0.0, 5.0]])
    np.testing.assert_allclose(p[0], np.bincount(y) / 500, atol=2e-3)


@both
def test_forms_of_input_agree_and_are_not_modified(model):
    X, y = data()
    X = (X > 0).astype(float)
    X.flags.writeable = False
    expected = probabilities(model, X, y)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    for form in X.astype(np.uint8), np.repeat(X, 2, 1)[:, ::2], sparse.csr_array(X), frame:
        np.testing.assert_allclose(probabilities(model, form, y), expected, atol=1e-6)


@both
def test_pipelines_searches_and_pickles(model):
    X, y = data(3)
    grid = {f"{type(model).__name__.lower()}__fit_intercept": [True, False]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2).fit(X, y)
    assert search.best_score_ > 0.5
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X)
    )


@both
def test_running_out_of_iterations_warns_and_still_predicts(model):
    X, y = data()
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        fitted = clone(model).set_params(max_iter=1).fit(X, y)
    assert not fitted.converged_
    assert fitted.score(X, y) > 0.6


@both
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [[0.0], [np.nan], [1.0]]}, r"X\[1, 0\]"),
        ({"X": [[0.0], [1e200], [1.0]]}, "overflow"),
        ({"y": [1, 1, 1]}, "one class"),
        ({"X": [[0.0]], "y": [1]}, "one class"),
        ({"y": [0.5, 1.5, 0.1]}, "continuous"),
        ({"y": np.array([0, 1])}, "inconsistent"),
        ({"sample_weight": [1, 0, 1]}, "zero weight"),
        ({"sample_weight": [1, -1, 1]}, r"sample_weight\[1\]"),
    ],
)
def test_bad_input_is_refused_with_its_cause(model, change, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(**{"X": [[0.0], [1.0], [2.0]], "y": [0, 1, 0], **change})


@both
@pytest.mark.parametrize("name", ["tol", "max_iter", "fit_intercept"])
def test_bad_parameters_are_named(model, name):
    with pytest.raises(ValueError, match=name):
        clone(model).set_params(**{name: -1}).fit(*data())
