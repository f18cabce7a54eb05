"""Kernels, and the training rows as a dictionary whose columns are made on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels

from sblkit.api import checks
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

NAMES = (*sorted(kernel_metrics()), "precomputed")

# The kernels that have a gamma, by what it multiplies.
OF_SQUARED_DISTANCE = ("rbf",)
OF_DISTANCE = ("laplacian", "chi2")
OF_INNER_PRODUCT = ("poly", "polynomial", "sigmoid")

# Squared distances come from inner products while no squared norm, in widths, exceeds this.
# Their rounding error is then below 1e-11; beyond it they are summed from differences.
LARGEST_NORM = 1e4

# The RBF kernel stops falling at exp(-100), because denormal numbers are slow.
LEAST_EXPONENT = -100.0


@dataclass(frozen=True)
class Kernel:
    """One of scikit-learn's kernels, a function of two arrays of rows, or "precomputed"."""

    function: str | Callable[[Any, Any], Any]
    gamma: float
    degree: float
    coef0: float

    @property
    def has_width(self) -> bool:
        """Whether ``gamma`` matters."""
        return self.function in (*OF_SQUARED_DISTANCE, *OF_DISTANCE, *OF_INNER_PRODUCT)

    def centres(self, X: Any, index: Array) -> Any:
        """Return what `__call__` needs to know of the training rows ``index``."""
        return index if self.function == "precomputed" else X[index]

    def __call__(self, X: Any, centres: Any) -> Array:
        """Return a new array of shape (p, k): the kernel between p rows and k `centres`."""
        shape = X.shape[0], centres.shape[0]
        if 0 in shape:
            return np.zeros(shape)
        if self.function == "precomputed":
            return as_array(X[:, centres])
        if self.function == "rbf":
            return _rbf(X, centres, self.gamma)
        if callable(self.function):
            values = np.array(as_array(self.function(X, centres)))
            if values.shape != shape:
                raise ValueError(
                    f"kernel(X, Y) must return one value per pair of rows, shape {shape}, "
                    f"but returned shape {values.shape}"
                )
        else:
            settings = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
            with np.errstate(over="ignore", invalid="ignore"):
                values = pairwise_kernels(X, centres, self.function, filter_params=True, **settings)
        values = checks.finite("kernel(X, Y)", values, (2,))
        checks.require("kernel(X, Y)", values, np.isreal(values), "real")
        return values.real


def as_array(X: Any) -> Any:
    """Return a sparse matrix as a dense one, and anything else as it is."""
    return X.toarray() if sparse.issparse(X) else X


def kernel_of(estimator: Any, X: Any, weights: Array | None) -> Kernel:
    """Return the kernel that an estimator's parameters describe.

    For ``gamma="evidence"`` its gamma is that of ``"scale"``, from which the search starts.
    """
    function, gamma = estimator.kernel, estimator.gamma
    if callable(function):
        function = _on_arrays(function, X)
    else:
        checks.choice("kernel", function, NAMES)
    if function == "precomputed" and X.shape[0] != X.shape[1]:
        raise ValueError(f"a precomputed kernel must be square, but X has shape {X.shape}")
    if isinstance(gamma, str):
        checks.choice("gamma", gamma, ("scale", "auto", "evidence"))
        gamma = 1 / X.shape[1] if gamma == "auto" else _natural_gamma(function, X, weights)
    return Kernel(
        function,
        float(checks.variances("gamma", gamma, None, "")),
        float(checks.variances("degree", estimator.degree, None, "")),
        float(checks.finite("coef0", estimator.coef0, (0,))),
    )


def _on_arrays(function: Callable[[Any, Any], Any], X: Any) -> Callable[[Any, Any], Any]:
    """Return a kernel of two arrays of rows, as SVR takes, given that or one of two rows."""
    try:
        if np.ndim(function(X[[0, 0]], X[[0, 0, 0]])):
            return function
    except ValueError:
        # A kernel of two rows, as KernelRidge takes, cannot pair two with three.
        if np.size(function(X[0], X[0])) != 1:
            raise
    return partial(pairwise_kernels, metric=function)


def _natural_gamma(function: Any, X: Any, weights: Array | None) -> float:
    """Return the gamma that makes the kernel's argument of order 1 in any units."""
    if not Kernel(function, 1.0, 1.0, 0.0).has_width:
        return 1.0
    mean, variance = _moments(X, weights)
    if function in OF_INNER_PRODUCT:
        variance = variance + (mean - mean.mean()) ** 2
    spread = float((np.sqrt(variance) if function in OF_DISTANCE else variance).sum())
    if not np.isfinite(spread):
        raise ValueError("X has entries so large that their squares overflow; rescale it")
    return 1 / spread if spread else 1.0


def _moments(X: Any, weights: Array | None) -> tuple[Array, Array]:
    """Return the mean and variance of each column."""
    m = X.shape[0]
    share = np.full(m, 1 / m) if weights is None else weights / weights.sum()
    if sparse.issparse(X):
        from sklearn.utils.sparsefuncs import mean_variance_axis

        mean, variance = mean_variance_axis(X, 0, weights=share)
        # Rounding can leave that of a constant column below zero.
        return mean, np.maximum(variance, 0.0)
    # Differences from a row are exactly zero in a constant column.
    origin = X[share.argmax()]
    X = X - origin
    mean = dense.matvec(X.T, share)
    X -= mean
    return origin + mean, np.einsum("i,ij,ij->j", share, X, X)


def _rbf(X: Any, centres: Any, gamma: float) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        exponent, norm = _exponent_from_products(X, centres, gamma)
        if not norm <= LARGEST_NORM:
            for rows in dense.chunks(X.shape[0], X.shape[1]):
                for columns in dense.chunks(centres.shape[0], X.shape[1]):
                    pair = as_array(X[rows]), as_array(centres[columns])
                    exponent[rows, columns] = -gamma * cdist(*pair, "sqeuclidean")
    if not -4 * norm >= LEAST_EXPONENT:
        np.maximum(exponent, LEAST_EXPONENT, out=exponent)
    return np.exp(exponent, out=exponent)


def _exponent_from_products(X: Any, centres: Any, gamma: float) -> tuple[Array, float]:
    """Return ``-gamma |x - c|^2`` from one matrix product, and the largest norm that it used."""
    if not (isinstance(X, np.ndarray) and isinstance(centres, np.ndarray)):
        left, right = gamma * _squared_norms(X), gamma * _squared_norms(centres)
        exponent = as_array(X @ centres.T) * (2 * gamma) - left[:, None] - right
        return exponent, max(left.max(), right.max())
    # Rows (x, -|x|^2 / 2, 1) times rows (c, 1, -|c|^2 / 2), measured from one of the centres.
    p, d = X.shape
    both = np.ones((p + len(centres), d + 2))
    points = both[:, :d]
    points[:p], points[p:] = X, centres
    points -= centres[0]
    points *= (2 * gamma) ** 0.5
    halves = -0.5 * dense.row_energy(points)
    both[:p, d], both[p:, d + 1] = halves[:p], halves[p:]
    return dense.matmul(both[:p], both[p:].T), -float(halves.min())


def _squared_norms(X: Any) -> Array:
    return np.ravel(X.multiply(X).sum(1)) if sparse.issparse(X) else dense.row_energy(X)
