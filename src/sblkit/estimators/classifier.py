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
from sblkit.inference.labels.logits import LogitPosterior
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.features import DenseFeatures, Features, SparseFeatures
from sblkit.solvers.laplace.linear import fit_flat, fit_priced

# A rare feature, such as a word, is huge in its few rows once it has unit variance, and a
# background would use it to recall their labels. So a column's variance is 1 only up to this
# kurtosis, which Gaussian samples seldom reach, and falls in proportion beyond it.
HEAVY_TAIL = 6.0


class SBLClassifier(LaplaceClassifier, BaseEstimator):
    """Logistic regression that selects its own features, with no penalty to tune.

    Parameters
    ----------
    prior : {"auto", "sparse", "flat"}, default="auto"
        "flat" is plain type-II maximum likelihood, which keeps many features by chance. "sparse"
        charges for each feature. "auto" is "sparse" unless the labels are better explained with
        many small coefficients too.
    fit_intercept : bool, default=True
    tol : float, default=1e-6
        The search ends when a step would raise the log evidence by less than this share of the
        loss of the model without features, or of 500 nats if that is more.
    max_iter : int, default=1000
        For each class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features), or (n_classes, n_features) for three or more classes
        The posterior mean, or its mode if "auto" chose many small coefficients.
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
        X, first, labels = self._labelled_rows(X, y, sample_weight)
        features = _standardized(X[first], labels.counts, labels.intercept)
        if self.prior == "flat":
            model = fit_flat(features, labels)
        else:
            model = fit_priced(features, labels, background=self.prior == "auto")
        n, posterior = X.shape[1], model.posterior
        if isinstance(posterior, LogitPosterior):
            mean = posterior.table(posterior.mean, n)
            variance = posterior.table(
                dense.column_energy(posterior.root)[: len(posterior.mean)], n
            )
            self.support_, posterior = posterior.compact()
        else:
            mean, variance = posterior.mode.T, posterior.variance().T
            self.support_ = np.unique(np.concatenate(posterior.spread.own))
        self._conclude(model._replace(posterior=posterior))
        self._shift, self._scale = features.shift, features.scale
        self.coef_, self.coef_std_ = mean * self._scale, np.sqrt(variance) * self._scale
        self.intercept_ = posterior.intercepts - dense.matvec(self.coef_, self._shift)
        return self

    def _design_of(self, X: Any) -> Array | Features:
        support, shift, scale = self.support_, self._shift, self._scale
        if isinstance(self._posterior, LogitPosterior):
            return (as_array(X[:, support]) - shift[support]) * scale[support]
        if not is_sparse(X):
            return DenseFeatures((X - shift) * scale, shift, scale)
        offset = csr_array(np.ones((X.shape[0], 1))) @ csr_array(shift[None])
        return SparseFeatures((csr_array(X) - offset).multiply(scale).tocsc(), shift, scale)


def _standardized(X: Any, counts: Array, centred: bool) -> Features:
    """Standardise X in place. It stays sparse only if it is large."""
    share = counts.sum(1) / counts.sum()
    features: Features
    if is_sparse(X) and X.shape[0] * X.shape[1] > SMALL:
        features = SparseFeatures.standardizing(sparse_numbers("X", X), share, centred)
    else:
        features = DenseFeatures.standardizing(np.asfortranarray(as_array(X)), share, centred)
    features.rescale(
        np.sqrt(HEAVY_TAIL / np.maximum(features.kurtosis(share, centred), HEAVY_TAIL))
    )
    return features
