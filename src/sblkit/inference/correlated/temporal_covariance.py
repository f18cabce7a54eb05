"""The posterior covariance of coefficients that are correlated across the measurement vectors."""

from dataclasses import dataclass, replace

import numpy as np

from sblkit.inference.covariance import Covariance
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model import autoregression


@dataclass(frozen=True)
class TemporalCovariance(Covariance):
    """Along each of p modes, x over its prior deviation is an AR(1) series seen in white noise.

    The covariance is the mean over the T vectors. Draws have the full covariance, across the
    vectors too.

    Attributes
    ----------
    deviation : ndarray of shape (k,)
        The prior standard deviations.
    modes : ndarray of shape (k, p)
        Orthonormal columns. Across them, the data say nothing.
    signal_to_noise : ndarray of shape (p,)
    left : ndarray of shape (p,)
        The share of each mode's prior variance that the data leave.
    correlation : float
    times : int
    """

    deviation: Array
    modes: Array
    signal_to_noise: Array
    left: Array
    correlation: float
    times: int

    @property
    def root_shape(self) -> tuple[int, int]:
        return len(self.deviation), len(self.deviation)

    def _shrink(self, vectors: Array) -> Array:
        seen = (1.0 - np.sqrt(self.left))[:, None] * dense.correlate(self.modes, vectors)
        return vectors - dense.matmul(self.modes, seen)

    def root_times(self, vectors: Array) -> Array:
        return self._shrink(self.deviation[:, None] * vectors)

    def color(self, white: Array) -> Array:
        return self.deviation[:, None] * self._shrink(white)

    def draw(self, white: Array) -> Array:
        along, shape = (
            dense.correlate(self.modes, white),
            (white.shape[1] // self.times, self.times),
        )
        across = (white - dense.matmul(self.modes, along)).reshape(len(white), *shape)
        precisions = autoregression.precisions(self.correlation, self.times, self.signal_to_noise)
        seen = precisions.draw(along.reshape(len(along), *shape)).reshape(along.shape)
        unseen = autoregression.color(across, self.correlation).reshape(white.shape)
        return self.deviation[:, None] * (dense.matmul(self.modes, seen) + unseen)

    def scaled(self, scale: Array) -> Covariance:
        return replace(self, deviation=self.deviation * scale)

    def diagonal(self) -> Array:
        """Return the variance of each coefficient."""
        return self.deviation**2 * share_left(self.modes, self.left)


def share_left(modes: Array, left: Array) -> Array:
    """Return each coefficient's share of its prior variance, given that of each mode."""
    weights = dense.abs2(modes)
    unseen = (1.0 - weights.sum(1)).clip(0.0) if modes.shape[0] > modes.shape[1] else 0.0
    return dense.matvec(weights, left) + unseen
