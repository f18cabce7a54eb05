"""Sparse linear regression as a scikit-learn estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from sblkit.api import checks
from sblkit.api.direct import fit_direct
from sblkit.api.options import Options
from sblkit.api.repeats import measurement_counts
from sblkit.api.result import Result
from sblkit.api.route import route
from sblkit.estimators.inputs import new_rows, row_weights, training_data
from sblkit.linalg.dense import Array


class SBLRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Linear regression that selects its features and gives error bars, with nothing to tune.

    Parameters
    ----------
    fit_intercept : bool, default=True
    prior : {"auto", "sparse", "flat"}, default="auto"
        See `sblkit.fit`. "flat" is the model of `sklearn.linear_model.ARDRegression`.
    groups : int or array_like of shape (n_features,), optional
        A block size, or a label for each feature. A group is kept or dropped as a whole.
    noise_variance : float, optional
        The variance of a row of weight 1, if it is known.
    joint : bool, default=False
        Whether several targets share their features, prior variances and noise, as repeated
        measurements in the same units do. By default each target is fitted on its own.
    tol : float, optional
    max_iter : int, optional

    Attributes
    ----------
    coef_, coef_std_ : ndarray of shape (n_features,) or (T, n_features)
        The posterior mean and standard deviation.
    inclusion_ : ndarray of shape (n_features,) or (T, n_features)
        The approximate probability that each coefficient is non-zero.
    intercept_, noise_variance_ : float or ndarray of shape (T,)
    support_ : ndarray of int
        The features that were selected for any target, in ascending order.
    log_evidence_ : float
    converged_ : bool
    n_iter_ : int
    result_ : Result, or a list of T when the targets were fitted separately

    Examples
    --------
    >>> import numpy as np, sblkit as sbl
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((50, 200))
    >>> y = 5 + 3 * X[:, 7] - 2 * X[:, 90] + 0.1 * rng.standard_normal(50)
    >>> sbl.SBLRegressor().fit(X, y).support_
    array([ 7, 90])
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        prior: str = "auto",
        groups: Any = None,
        noise_variance: float | None = None,
        joint: bool = False,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.prior = prior
        self.groups = groups
        self.noise_variance = noise_variance
        self.joint = joint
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
        y : array_like of shape (m,) or (m, T)
        sample_weight : array_like of shape (m,), optional
            A weight of 2 is the same as giving the row twice.
        """
        options, joint = self._options(), checks.flag("joint", self.joint)
        X, y = training_data(self, X, y, y_numeric=True, multi_output=True)
        y = checks.finite("y", y, (1, 2))
        weights = row_weights(sample_weight, len(y))
        targets = [y] if joint or y.ndim == 1 else y.T
        results = [_fit_weighted(X, target, weights, options) for target in targets]
        if hasattr(self, "feature_names_in_"):
            results = [replace(result, names=tuple(self.feature_names_in_)) for result in results]
        self._results, self._target_shape = results, y.shape[1:]
        self.result_ = results[0] if joint or y.ndim == 1 else results
        self.coef_ = self._per_target([result.mean for result in results], X.shape[1]).T
        self.coef_std_ = np.sqrt(self._per_feature("variance"))
        self.inclusion_ = self._per_feature("inclusion")
        self.intercept_ = self._per_target([result.intercept for result in results])
        self.noise_variance_ = self._per_target([result.noise_variance for result in results])
        self.support_ = np.unique(np.concatenate([result.support for result in results]))
        self.log_evidence_ = sum(result.log_evidence for result in results)
        self.converged_ = all(result.converged for result in results)
        # scikit-learn counts the start as an iteration.
        self.n_iter_ = max(1, *(result.n_iter for result in results))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict new targets.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (p, n_features)
        return_std : bool

        Returns
        -------
        mean : ndarray of shape (p,) or (p, T)
        std : ndarray of the same shape
            Only if ``return_std``. It includes the noise and the doubt about the intercept.
        """
        X = new_rows(self, X)
        if not return_std:
            return self._per_target([result.predict(X) for result in self._results], X.shape[0])
        means, stds = zip(*(result.predict(X, True) for result in self._results), strict=True)
        return self._per_target(means, X.shape[0]), self._per_target(stds, X.shape[0])

    @property
    def alpha_(self) -> Any:
        """The precision of the noise, as in ARDRegression."""
        return 1 / self.noise_variance_

    @property
    def lambda_(self) -> Array:
        """The prior precision of each coefficient, as in ARDRegression; infinite where pruned."""
        with np.errstate(divide="ignore"):
            return 1 / self._per_feature("gamma")

    @property
    def sigma_(self) -> Array | list[Array]:
        """The covariance of the coefficients not pruned, as in ARDRegression; one per result."""
        blocks = [result.covariance(np.sort(result.active)) for result in self._results]
        return blocks if isinstance(self.result_, list) else blocks[0]

    def _options(self) -> Options:
        if self.noise_variance is not None:
            checks.variances("noise_variance", self.noise_variance, None, "")
        return Options(
            noise_variance=self.noise_variance,
            prior=self.prior,
            groups=self.groups,
            intercept=checks.flag("fit_intercept", self.fit_intercept),
            tol=self.tol,
            max_iter=self.max_iter,
        )

    def _per_target(self, values: Any, *shape: int) -> Any:
        """Arrange one value of each result, of the given ``shape``, with the targets last."""
        table = np.concatenate([np.reshape(value, (*shape, -1)) for value in values], -1)
        if not self._target_shape:
            return table[..., 0][()]
        return np.broadcast_to(table, (*shape, *self._target_shape)).copy()

    def _per_feature(self, field: str) -> Array:
        values = [getattr(result, field) for result in self._results]
        return self._per_target(values, self.n_features_in_).T


def _fit_weighted(X: Any, y: Array, weights: Array | None, options: Options) -> Result:
    if weights is None:
        return route(X, y, options)
    # With the noise known, the scale of the weights means something and copies do no harm.
    counts = measurement_counts(X, y, weights) if options.noise_variance is None else weights
    return fit_direct(X, y, options, counts)
