"""Sparse Bayesian logistic regression."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator

from sblkit.api import checks
from sblkit.api.operands import SMALL, is_sparse, sparse_numbers
from sblkit.api.options import PRIORS
from sblkit.estimators.kernels import as_array
from sblkit.estimators.labels import LaplaceClassifier
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.features import DenseFeatures, Features, SparseFeatures
from sblkit.solvers.laplace.background import LinearSearch
from sblkit.solvers.laplace.classes import begin, climb, combine, contests


class SBLClassifier(LaplaceClassifier, BaseEstimator):
    """Logistic regression that selects its own features, with no penalty to tune.

    Parameters
    ----------
    prior : {"auto", "sparse", "flat"}, default="auto"
        "flat" is plain type-II maximum likelihood, which overfits wide data. "sparse" charges for
        each feature. "auto" is "sparse" unless the labels are better explained with many small
        coefficients too.
    fit_intercept : bool, default=True
    tol : float, default=1e-6
        The search ends when a step would raise the log evidence by less than this share of the
        loss of the model without features.
    max_iter : int, default=1000
        For each class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) for three or more classes
        The posterior mean.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    coef_std_ : ndarray of the shape of ``coef_``
        Posterior standard deviations, given the support.
    support_ : ndarray of shape (k,)
        The features that were selected, for any class. If "auto" chose many small coefficients,
        ``coef_`` is dense and these are the features that stand out.
    log_evidence_ : float
        The Laplace approximation of the log probability of the labels.
    converged_ : bool
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np, sblkit as sbl
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((200, 1000))
    >>> y = 3 * X[:, 7] - 3 * X[:, 90] + rng.logistic(size=200) > 0
    >>> sbl.SBLClassifier().fit(X, y).support_
    array([ 7, 90])
    """

    def __init__(
        self,
        *,
        prior: str = "auto",
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 1000,
    ) -> None:
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, n_features)
        y : array_like of shape (m,)
        sample_weight : array_like of shape (m,), optional
            A weight of 2 is the same as giving the row twice.
        """
        checks.choice("prior", self.prior, PRIORS)
        settings = self._settings()
        X, first, counts = self._labelled_rows(X, y, sample_weight)
        features = _standardized(X[first], counts, settings.intercept)
        pairs = contests(counts, settings)
        search = LinearSearch(features, len(pairs), self.prior == "auto")
        if self.prior == "flat":
            outcomes = [climb(begin(features, pair, settings), settings) for pair in pairs]
            belief = 1.0
        else:
            outcomes = search.run(pairs, settings)
            belief = search.belief(outcomes)
        columns = self._conclude(combine(outcomes, counts, settings, belief))

        n = X.shape[1]
        self.support_ = columns[columns < n]
        self._shift, self._scale = features.shift, features.scale
        self._directions = search.directions() if (columns >= n).any() else np.zeros((n, 0))
        self._unseen_variance = np.zeros(len(pairs))
        if self._directions.shape[1] and search.is_complete and search.rank < n:
            posterior = self._posterior
            self._unseen_variance = posterior.table(posterior.prior_variance, len(columns))[:, -1]
        self._describe_coefficients()
        return self

    def _describe_coefficients(self) -> None:
        posterior, directions, k = self._posterior, self._directions, len(self.support_)

        def per_feature(table: Array) -> Array:
            values = dense.matmul(table[:, k:], directions.T)
            values[:, self.support_] += table[:, :k]
            return values

        width = k + directions.shape[1]
        self.coef_ = per_feature(posterior.table(posterior.mean, width)) * self._scale
        self.intercept_ = posterior.intercepts - dense.matvec(self.coef_, self._shift)
        outside = np.maximum(1.0 - dense.column_energy(directions.T), 0.0)
        variance = self._unseen_variance[:, None] * outside
        for logit, row in enumerate(variance):
            own = np.flatnonzero(posterior.owner == logit)
            root = np.zeros((min(len(own), len(posterior.root)), width))
            if len(own):
                root[:, posterior.column[own]] = dense.triangular_root(posterior.root[:, own])
            for part in dense.chunks(len(root), len(row)):
                row += dense.column_energy(per_feature(root[part]))
        self.coef_std_ = np.sqrt(variance) * self._scale

    def _design_of(self, X: Any) -> tuple[Array, Array | None]:
        support, shift, scale = self.support_, self._shift, self._scale
        own = (as_array(X[:, support]) - shift[support]) * scale[support]
        if not self._directions.shape[1]:
            return own, None
        if is_sparse(X):
            offset = csr_array(np.ones((X.shape[0], 1))) @ csr_array(shift[None])
            rows = (csr_array(X) - offset).multiply(scale).tocsr()
            seen, energy = rows @ self._directions, rows.power(2).sum(1)
        else:
            rows = (X - shift) * scale
            seen, energy = dense.matmul(rows, self._directions), dense.row_energy(rows)
        # Along directions that no training row took, the background keeps its prior variance.
        outside = np.maximum(energy - dense.row_energy(seen), 0.0)
        return np.hstack([own, seen]), outside[:, None] * self._unseen_variance


def _standardized(X: Any, counts: Array, centred: bool) -> Features:
    """Standardise X in place. It stays sparse only if it is large."""
    share = counts.sum(1) / counts.sum()
    if is_sparse(X) and X.shape[0] * X.shape[1] > SMALL:
        return SparseFeatures.standardizing(sparse_numbers("X", X), share, centred)
    return DenseFeatures.standardizing(as_array(X), share, centred)
