"""The map on rows that leaves white noise and no intercept, which is all that solvers know."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# The least noise variance, as a share of the mean square of y. Residuals are rounded at 1e-16 of
# y, so a noise std of 1e-9 keeps rounding from looking like signal, even on collinear columns.
NOISE_FLOOR = 1e-18

# A column that varies by less than this share of its mean is constant, up to rounding.
CONSTANT = 4 * dense.EPSILON

# A mean this many times the spread is subtracted twice, to remove what rounding leaves of it.
LARGE_OFFSET = 100.0


@dataclass(frozen=True)
class Whitener:
    """The map ``a -> W (a - mean(a))``, where ``W^H W`` is the precision of the noise.

    Attributes
    ----------
    weights : ndarray of shape (m,) or (m, m), or None
        The diagonal of W, a lower triangular W, or None when the noise is white already.
    log_determinant : float
        What the map takes from the log determinant of the data's covariance.
    averager : ndarray of shape (m, 1), or None
        The best estimate of a constant is ``averager^H a``. None subtracts nothing.
    count : float
        The precision of that estimate: the number of rows, when the noise is white.
    """

    weights: Array | None = None
    log_determinant: float = 0.0
    averager: Array | None = None
    count: float = math.inf

    @classmethod
    def from_variances(cls, variances: Array) -> "Whitener":
        """Whiten independent rows with the given positive variances."""
        return cls(variances**-0.5, float(np.log(variances).sum()))

    @classmethod
    def from_cholesky(cls, factor: Array) -> "Whitener":
        """Whiten noise of covariance ``factor factor^H``."""
        return cls(dense.invert_lower(factor), dense.log_determinant(factor))

    def centering(self, m: int) -> "Whitener":
        """Return this map with the intercept of ``m`` rows integrated out."""
        precision = self.adjoint(self(np.ones((m, 1))))
        count = float(precision.sum().real)
        return replace(
            self,
            log_determinant=self.log_determinant + math.log(count / m),
            averager=precision / count,
            count=count,
        )

    @property
    def is_identity(self) -> bool:
        """Whether the map changes nothing."""
        return self.weights is None and self.averager is None

    def __call__(self, rows: Array) -> Array:
        """Map the columns of an (m, k) array, which is not modified."""
        if self.averager is not None:
            mean = dense.correlate(self.averager, rows)
            rows = rows - mean
            offset = len(rows) * dense.abs2(mean[0])
            if (dense.column_energy(rows) < offset / LARGE_OFFSET**2).any():
                rows -= dense.correlate(self.averager, rows)
                rows[:, dense.column_energy(rows) <= CONSTANT**2 * offset] = 0.0
        if self.weights is None:
            return rows
        if self.weights.ndim == 1:
            return rows * self.weights[:, None]
        return dense.lower_matmul(self.weights, rows)

    def adjoint(self, rows: Array) -> Array:
        """Apply the adjoint map to the columns of an (m, k) array."""
        if self.weights is not None:
            diagonal = self.weights.ndim == 1
            rows = rows * self.weights[:, None] if diagonal else dense.correlate(self.weights, rows)
        return rows if self.averager is None else rows - self.averager * rows.sum(0)
