"""What the two classifiers share: their labels, their settings and their predictions."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from sblkit.api import checks
from sblkit.api.repeats import fingerprints, is_table
from sblkit.api.watching import warn_of
from sblkit.estimators.inputs import new_rows, row_weights, training_data
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.solvers.laplace.classes import Classification, Labels


class LabelledRows(NamedTuple):
    """The distinct rows of a training set, in an order that does not depend on the one given.

    Attributes
    ----------
    X : array of shape (m, n_features)
        Every training row.
    first : ndarray of shape (d,)
        One copy of each distinct row whose weight is not zero.
    labels : Labels
        Its counts say how many independent labels of each class each of those rows is worth.
    """

    X: Any
    first: Array
    labels: Labels

    def weights(self) -> Array:
        """Return the weight of each row of X. One copy of a row carries the weight of all."""
        return np.bincount(self.first, self.labels.counts.sum(1), self.X.shape[0])


class LaplaceClassifier(ClassifierMixin, ABC):
    """A classifier with the parameters ``fit_intercept``, ``tol`` and ``max_iter``."""

    fit_intercept: bool
    tol: float
    max_iter: int
    _shift: Array

    @abstractmethod
    def _design_of(self, X: Any) -> Any:
        """Return validated rows in the form that the posterior takes."""

    def _labelled_rows(self, X: Any, y: Any, sample_weight: Any) -> LabelledRows:
        """Validate the settings and a training set, learn its classes, and merge its equal rows."""
        intercept = checks.flag("fit_intercept", self.fit_intercept)
        tol = float(checks.variances("tol", self.tol, None, ""))
        max_iter = checks.count("max_iter", self.max_iter)
        if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biu":
            # Whole numbers are valid labels, and floats take the quick way through validation.
            X = training_data(self, X, y.astype(float))[0]
        else:
            X, y = training_data(self, X, _unboxed(y))
            check_classification_targets(y)
        weights = row_weights(sample_weight, len(y))
        if weights is None:
            weights = np.ones(len(y))
        used = weights.nonzero()[0]
        classes, labels = np.unique(y[used], return_inverse=True)
        if len(classes) < 2:
            raise ValueError(
                f"y must hold at least two classes, but it has only one class: {classes[0]}"
                + ("" if len(used) == len(y) else ", once the rows of zero weight are left out")
            )
        self.classes_ = classes
        _, first, row = np.unique(fingerprints(X if len(used) == len(y) else X[used]), True, True)
        counts = np.bincount(row * len(classes) + labels, weights[used], len(first) * len(classes))
        counts = _as_trials(counts.reshape(len(first), -1), len(used), X, used[first])
        return LabelledRows(X, used[first], Labels(counts, intercept, tol, max_iter))

    def _conclude(self, model: Classification[Any]) -> None:
        warn_of(model.complaint)
        self._posterior, self.log_evidence_, self.n_iter_, complaint = model
        self.converged_ = complaint is None

    def _logits(self, X: Any, moderated: bool) -> Array:
        X, posterior = new_rows(self, X), self._posterior
        evaluate = posterior.moderated if moderated else posterior.logits
        # Centring fills in the zeros of sparse rows.
        width = posterior.width + X.size // X.shape[0] + np.count_nonzero(self._shift)
        parts = dense.chunks(X.shape[0], width)
        if len(parts) == 1:
            return evaluate(self._design_of(X))
        return np.vstack([evaluate(self._design_of(X[part])) for part in parts])

    def decision_function(self, X: Any) -> Array:
        """Return the logits of `predict_proba`: with two classes, the log odds of the second.

        Returns
        -------
        ndarray of shape (p,) for two classes, and of shape (p, n_classes) for more
        """
        logits = self._logits(X, moderated=True)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_proba(self, X: Any) -> Array:
        """Return the (p, n_classes) probabilities, averaged over the uncertain weights."""
        logits = self._logits(X, moderated=True)
        return expit(logits * (-1, 1)) if logits.shape[1] == 1 else softmax(logits, 1)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of `predict_proba`, finite even where it rounds to 0."""
        logits = self._logits(X, moderated=True)
        return log_expit(logits * (-1, 1)) if logits.shape[1] == 1 else log_softmax(logits, 1)

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row."""
        # Moderation never changes which class that is.
        logits = self._logits(X, moderated=False)
        return self.classes_.take(logits[:, 0] > 0 if logits.shape[1] == 1 else logits.argmax(1))


def _unboxed(y: Any) -> Any:
    """Give numbers that are held as objects their own type, without which they are refused."""
    labels = np.asarray(y)
    if labels.dtype.kind != "O" or not labels.ndim:
        return y
    is_text = any(isinstance(label, str) for label in labels.flat)
    kinds = str if is_text else (Real, np.bool_)
    alike = np.reshape([isinstance(label, kinds) for label in labels.flat], labels.shape)
    checks.require("y", labels, alike, "all strings or all numbers, with none missing")
    return y if is_text else np.array(labels.tolist())


def _as_trials(counts: Array, given: int, X: Any, first: Array) -> Array:
    """Scale the (d, c) summed weights of ``given`` rows to a number of independent labels.

    ``first`` holds the place in X of each of the d distinct rows.

    Copies of a row, as from a bootstrap or from weights, repeat its noise, and counting them would
    reward a model for recalling it. True repeats show themselves by disagreeing.
    """
    distinct, total = len(counts), counts.sum()
    # Weights that average below 1 are shares, as boosting passes them, not numbers of rows.
    seen = max(total, given)
    repeats = np.count_nonzero(counts) > distinct or is_table(X, first, seen)
    return counts * ((seen if repeats else distinct) / total)
