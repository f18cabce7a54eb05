"""The relevance vector machine for regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from sblkit.api import checks
from sblkit.api.watching import warn_of
from sblkit.estimators.inputs import new_rows, row_weights, training_data
from sblkit.estimators.kernel_regression import Training
from sblkit.estimators.kernels import Kernel
from sblkit.estimators.machine import KernelMachine
from sblkit.estimators.reach import Reach
from sblkit.estimators.relevance import Relevance, find_relevance
from sblkit.linalg import dense


class RVR(RegressorMixin, KernelMachine):
    """Kernel regression on a few training rows, with error bars (Tipping, 2001).

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        A name from `sklearn.metrics.pairwise.kernel_metrics`, "precomputed", or a function: of
        arrays of p and k rows that returns shape (p, k), or (much slower) of two single rows.
    gamma : {"scale", "auto", "evidence"} or float, default="scale"
        The kernel's coefficient. "scale" is 1 over the summed variances of the features, "auto"
        is 1 over their number, and "evidence" searches for the gamma that the data favour.
    degree : float, default=3
        Of the polynomial kernel.
    coef0 : float, default=0.0
        Of the polynomial and sigmoid kernels.
    fit_intercept : bool, default=True
    tol : float, default=1e-4
        The search ends when an iteration lowers the cost by less than this per row, which is
        about the relative fall in the squared error. Fewer than 5,000 rows count as 5,000.
    max_iter : int, default=1000
        For each round of candidates.

    Attributes
    ----------
    relevance_ : ndarray of shape (k,)
        The training rows that were kept, in ascending order.
    relevance_vectors_ : array of shape (k, n_features)
    n_relevance_ : int
    dual_coef_ : ndarray of shape (k,)
        Predictions are ``kernel(X, relevance_vectors_) @ dual_coef_ + intercept_``.
    intercept_ : float
    prior_variance_ : ndarray of shape (k,)
    sigma_ : ndarray of shape (k, k)
        The posterior covariance of ``dual_coef_``.
    noise_variance_ : float
        The variance that the model is expected to leave unexplained in new rows.
    gamma_ : float
    log_evidence_ : float
        The log density of y given ``prior_variance_`` and ``noise_variance_``.
    converged_ : bool
    n_iter_ : int

    Examples
    --------
    >>> import numpy as np, sblkit as sbl
    >>> x = np.linspace(-10, 10, 100)
    >>> y = np.sinc(x / np.pi) + 0.1 * np.random.default_rng(0).standard_normal(100)
    >>> model = sbl.RVR(gamma=1 / 9).fit(x[:, None], y)
    >>> mean, std = model.predict([[0.0]], return_std=True)
    >>> bool(abs(mean[0] - 1) < std[0] < 0.15)
    True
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
        tol = float(checks.variances("tol", self.tol, None, ""))
        max_iter = checks.count("max_iter", self.max_iter)
        intercept = checks.flag("fit_intercept", self.fit_intercept)
        X, y = training_data(self, X, y, y_numeric=True)
        y = checks.finite("y", y, (1,))
        weights = row_weights(sample_weight, len(y))
        data = Training.of(X, y, weights, intercept)

        def fit_with(kernel: Kernel) -> tuple[float, Relevance]:
            model = find_relevance(data, kernel, tol, max_iter)
            return model.log_evidence, model

        model = self._fit_kernel(X, weights, fit_with)
        warn_of(model.complaint)
        self._keep_vectors(X, model.vectors)
        self.dual_coef_, self.prior_variance_ = model.mean, model.prior_variance
        self.intercept_ = data.level - dense.inner(model.centre, model.mean)
        self.sigma_ = dense.gram(model.root)
        self.noise_variance_, self.log_evidence_ = model.noise, model.log_evidence
        self.converged_, self.n_iter_ = model.complaint is None, model.n_iter
        self._model, self._level = model, data.level
        self._reach = Reach.of(self._kernel, X, data.rows, model.vectors)
        self._least_variance = model.noise * (1 + intercept / data.count)
        # Far from the data the prediction is the intercept, and y may be anything that it was.
        ignorance = data.spread**2 if data.target.any() else model.noise
        ignorance = max(ignorance, model.noise) + (self.intercept_ - data.level) ** 2
        self._far_variance = self._least_variance + (ignorance if len(model.vectors) else 0.0)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict new targets.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (p, n_features), or (p, m) if precomputed
        return_std : bool

        Returns
        -------
        mean : ndarray of shape (p,)
        std : ndarray of shape (p,)
            Only if ``return_std``. It includes the noise, and grows away from the training rows.
        """
        X, model = new_rows(self, X), self._model
        mean, variance = np.empty(X.shape[0]), np.empty(X.shape[0])
        for part in dense.chunks(len(mean), len(model.vectors)):
            columns = self._columns(X[part])
            columns -= model.centre
            mean[part] = dense.matvec(columns, model.mean) + self._level
            if return_std:
                variance[part] = dense.row_energy(dense.matmul(columns, model.root.T))
        if not return_std:
            return mean
        variance += self._least_variance
        variance += self._reach.novelty(X) * np.maximum(self._far_variance - variance, 0.0)
        return mean, np.sqrt(variance)
