"""The relevance vector machine for classification."""

from typing import Any, Self

from sblkit.estimators.kernels import Kernel
from sblkit.estimators.labels import LaplaceClassifier
from sblkit.estimators.machine import KernelMachine
from sblkit.estimators.vectors import Vectors, find_vectors
from sblkit.linalg import dense
from sblkit.linalg.dense import Array


class RVC(LaplaceClassifier, KernelMachine):
    """Kernel classification on a few training rows, with probabilities (Tipping, 2001).

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        A name from `sklearn.metrics.pairwise.kernel_metrics`, "precomputed", or a function of two
        arrays of p and k rows that returns an array of shape (p, k).
    gamma : {"scale", "auto", "evidence"} or float, default="scale"
        The kernel's coefficient. "scale" is 1 over the summed variances of the features, "auto"
        is 1 over their number, and "evidence" searches for the gamma that the data favour.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=0.0
        Of the polynomial and sigmoid kernels.
    fit_intercept : bool, default=True
    tol : float, default=1e-4
        The search ends when a step would raise the log evidence by less than this share of the
        loss of the model without vectors, or of 500 nats if that is more.
    max_iter : int, default=1000
        For each class and each round of candidates.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    relevance_ : ndarray of shape (k,)
        The training rows that were kept, for any class, in ascending order.
    relevance_vectors_ : array of shape (k, n_features)
    n_relevance_ : int
    dual_coef_ : ndarray of shape (1, k), or (n_classes, k) for three or more classes
        The mean logits are ``kernel(X, relevance_vectors_) @ dual_coef_.T + intercept_``.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    gamma_ : float
    log_evidence_ : float
        The Laplace approximation of the log probability of the labels, given the vectors.
    converged_ : bool
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np, sblkit as sbl
    >>> X = np.random.default_rng(0).standard_normal((200, 2))
    >>> model = sbl.RVC().fit(X, np.where(np.hypot(*X.T) < 1, "in", "out"))
    >>> model.predict([[0.0, 0.0], [2.0, 0.0]]).tolist()
    ['in', 'out']
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, n_features), or (m, m) if precomputed
        y : array_like of shape (m,)
        sample_weight : array_like of shape (m,), optional
            A weight of 2 is the same as giving the row twice.
        """
        rows = self._labelled_rows(X, y, sample_weight)

        def fit_with(kernel: Kernel) -> tuple[float, Vectors]:
            found = find_vectors(rows, kernel)
            return found.merit, found

        found = self._fit_kernel(rows.X, rows.weights(), fit_with)
        used, posterior = found.model.posterior.compact()
        self._conclude(found.model._replace(posterior=posterior))
        self._keep_vectors(rows.X, found.rows[used])
        self._shift, self._scale = found.shift[used], found.scale[used]
        self.dual_coef_ = posterior.table(posterior.mean, len(used)) * self._scale
        self.intercept_ = posterior.intercepts - dense.matvec(self.dual_coef_, self._shift)
        return self

    def _design_of(self, X: Any) -> Array:
        columns = self._columns(X)
        columns -= self._shift
        columns *= self._scale
        return columns
