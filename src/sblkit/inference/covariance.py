"""The posterior covariance of the active columns, in forms that avoid a large square matrix."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# Below this, 1 - gamma s has lost too many digits to the subtraction.
CANCELLED = 1e-4

# Rows are read twice, so they are taken in pieces of this many entries, which stay in the cache.
PIECE_ENTRIES = 2**16


class Covariance(ABC):
    """A k x k covariance ``R^H R``, given by its products with R. Fields are plain arrays."""

    @property
    @abstractmethod
    def root_shape(self) -> tuple[int, int]:
        """The shape (p, k) of R."""

    @abstractmethod
    def root_times(self, vectors: Array) -> Array:
        """Return ``R vectors``."""

    @abstractmethod
    def color(self, white: Array) -> Array:
        """Return ``R^H white``, which has this covariance if ``white`` has the identity."""

    @abstractmethod
    def scaled(self, scale: Array) -> "Covariance":
        """Return the covariance of the coefficients times ``scale``."""

    def draw(self, white: Array) -> Array:
        """Return errors for samples; the columns of ``white`` run over draws, then vectors."""
        return self.color(white)

    def variance_of(self, rows: Array) -> Array:
        """Return the variance of each entry of ``rows @ x``."""
        parts = dense.chunks(len(rows), self.root_shape[0])
        return np.concatenate(
            [dense.column_energy(self.root_times(dense.adjoint(rows[part]))) for part in parts]
        )

    def block(self, index: Array) -> Array:
        """Return the rows and columns ``index`` of the covariance as an array."""
        return dense.gram(self.root_times(dense.unit_columns(self.root_shape[1], index)))


@dataclass(frozen=True)
class RootCovariance(Covariance):
    """A covariance whose root, of shape (p, k), is stored."""

    root: Array

    @property
    def root_shape(self) -> tuple[int, int]:
        return self.root.shape[0], self.root.shape[1]

    def root_times(self, vectors: Array) -> Array:
        return dense.matmul(self.root, vectors)

    def color(self, white: Array) -> Array:
        return dense.correlate(self.root, white)

    def scaled(self, scale: Array) -> Covariance:
        return RootCovariance(self.root * scale)


@dataclass(frozen=True)
class DowndatedCovariance(Covariance):
    """The prior less what m measurements explain: ``D (I - U^H U) D``.

    The rows of ``[U, N]`` are orthonormal, so ``R = [I - U^H U; N^H U] D`` is a root. Variances
    taken from it are sums of squares, and stay accurate where the difference would cancel.

    Attributes
    ----------
    deviation : ndarray of shape (k,)
        D, the prior standard deviations.
    reach : ndarray of shape (m, k)
        ``U = C^-1/2 A D``.
    noise_reach : ndarray of shape (m, m)
        ``N = C^-1/2`` times the noise standard deviation.
    """

    deviation: Array
    reach: Array
    noise_reach: Array

    @property
    def root_shape(self) -> tuple[int, int]:
        m, k = self.reach.shape
        return k + m, k

    def _standard_root_times(self, vectors: Array) -> Array:
        seen = dense.matmul(self.reach, vectors)
        unseen = vectors - dense.correlate(self.reach, seen)
        return np.vstack([unseen, dense.correlate(self.noise_reach, seen)])

    def root_times(self, vectors: Array) -> Array:
        return self._standard_root_times(self.deviation[:, None] * vectors)

    def variance_of(self, rows: Array) -> Array:
        # The prior less what the data explain is quicker than the root, where it does not cancel.
        variances, gamma = [], self.deviation**2
        height = max(PIECE_ENTRIES // len(gamma), len(self.reach))
        reach = self.reach * self.deviation
        for top in range(0, max(len(rows), 1), height):
            piece = rows[top : top + height]
            prior = dense.matvec(dense.abs2(piece), gamma)
            left = prior - dense.column_energy(dense.matmul(reach, dense.adjoint(piece)))
            if (cancelled := left < CANCELLED * prior).any():
                left[cancelled] = super().variance_of(piece[cancelled])
            variances.append(left)
        return np.concatenate(variances)

    def color(self, white: Array) -> Array:
        prior, noise = np.split(white, [len(self.deviation)])
        seen = dense.matmul(self.reach, prior) - dense.matmul(self.noise_reach, noise)
        return self.deviation[:, None] * (prior - dense.correlate(self.reach, seen))

    def scaled(self, scale: Array) -> Covariance:
        return replace(self, deviation=self.deviation * scale)

    def share_left(self, removed: Array) -> Array:
        """Return ``1 - removed``, given the squared column norms of U, without cancellation."""
        left = 1.0 - removed
        if left.min() < CANCELLED:
            pinned = np.flatnonzero(left < CANCELLED)
            for part in dense.chunks(len(pinned), len(left)):
                units = dense.unit_columns(len(left), pinned[part])
                left[pinned[part]] = dense.column_energy(self._standard_root_times(units))
        return left
