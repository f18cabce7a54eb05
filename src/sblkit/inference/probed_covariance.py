"""The posterior covariance as far as probes can tell it."""

from dataclasses import dataclass

import numpy as np

from sblkit.inference.covariance import Covariance
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# The weight of the probes' correlations. The rest is left independent, so that the rank is full.
CORRELATED = 0.9


@dataclass(frozen=True)
class ProbedCovariance(Covariance):
    """``diag(deviation^2) + spread^H spread``: independent errors, and a few shared ones.

    Attributes
    ----------
    deviation : ndarray of shape (k,)
    spread : ndarray of shape (p, k)
        p may be 0.
    """

    deviation: Array
    spread: Array

    @classmethod
    def from_draws(cls, variance: Array, draws: Array) -> "ProbedCovariance":
        """Return the given ``variance``, with the correlations of the rows of ``draws``."""
        energy = dense.column_energy(draws)
        shared = CORRELATED * variance * (energy > 0)
        scale = np.sqrt(shared / np.where(energy > 0, energy, 1.0))
        return cls(np.sqrt(variance - shared), draws.conj() * scale)

    @property
    def root_shape(self) -> tuple[int, int]:
        p, k = self.spread.shape
        return k + p, k

    def root_times(self, vectors: Array) -> Array:
        return np.vstack([self.deviation[:, None] * vectors, dense.matmul(self.spread, vectors)])

    def color(self, white: Array) -> Array:
        own, shared = np.split(white, [len(self.deviation)])
        return self.deviation[:, None] * own + dense.correlate(self.spread, shared)

    def scaled(self, scale: Array) -> Covariance:
        return ProbedCovariance(self.deviation * scale, self.spread * scale)

    def block(self, index: Array) -> Array:
        own = (index[:, None] == index) * self.deviation[index] ** 2
        return own + dense.gram(self.spread[:, index])
