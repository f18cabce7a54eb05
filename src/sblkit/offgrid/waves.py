"""The column of a wave with vector w is ``exp(2j pi scale positions . w)``.

For a spectral line the positions are times and w is a frequency. For a plane wave they are those
of the sensors, w is a direction, and each band's scale is 1 over its wavelength.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sblkit.linalg import stacks
from sblkit.linalg.dense import Array
from sblkit.offgrid.domain import Domain


@dataclass(frozen=True)
class Waves:
    """A dictionary with a wave for every point of a domain, in each of B bands.

    Attributes
    ----------
    positions : ndarray of shape (m, dim)
        Centred, and along their principal axes.
    domain : Domain
    scales : ndarray of shape (B,)
    is_real : bool
        Each wave is then two neighbouring columns, its cosine and its sine.
    whiten : callable, optional
        The linear map on columns, of shape (B, m, c), that makes the noise white.
    """

    positions: Array
    domain: Domain
    scales: Array = field(default_factory=lambda: np.ones(1))
    is_real: bool = False
    whiten: Callable[[Array], Array] | None = None

    @property
    def width(self) -> int:
        """The number of columns of one wave."""
        return 2 if self.is_real else 1

    @cached_property
    def aperture(self) -> Array:
        """Beamwidths per unit of w along each axis: the length of an even row of equal spread."""
        return np.sqrt(12 * (self.positions**2).mean(0) * (self.scales**2).mean())

    @cached_property
    def _turns(self) -> Array:
        return 2 * math.pi * self.positions.T[None]

    @cached_property
    def _rates(self) -> Array:
        return 1j * self.scales[:, None, None, None] * self._turns[:, :, None]

    def phasors(self, points: Array, precision: type = np.float64) -> Array:
        """Return the complex waves at ``points``, of shape (B, m, k), before whitening."""
        phase = stacks.matmul(points[None], self._turns)
        phase = np.multiply(phase, self.scales[:, None, None], dtype=precision)
        phasors = np.empty(phase.shape, np.result_type(precision, np.complex64))
        np.cos(phase, out=phasors.real)
        np.sin(phase, out=phasors.imag)
        return phasors.mT

    def columns(self, phasors: Array) -> Array:
        """Return the columns that the solvers see, of shape (B, m, k width)."""
        if self.is_real:
            count, m, k = phasors.shape
            parts = np.empty((count, k, 2, m))
            parts[:, :, 0], parts[:, :, 1] = phasors.real.mT, phasors.imag.mT
            phasors = parts.reshape(count, 2 * k, m).mT
        return phasors if self.whiten is None else self.whiten(phasors)

    def slopes(self, phasors: Array) -> Array:
        """Return the derivatives of `columns` along each axis in turn: (B, m, dim k width)."""
        slopes = self._rates * phasors.mT[:, None]
        return self.columns(slopes.reshape(len(slopes), -1, len(self.positions)).mT)

    def total(self, per_column: Array) -> Array:
        """Sum an array of shape (B, k width) over the bands and over the columns of each wave."""
        total = per_column.sum(0)
        return total[::2] + total[1::2] if self.is_real else total

    def offsets(self, points: Array) -> tuple[Array, Array]:
        """Return ``points[j] - points[i]`` for all i and j, and its length in beamwidths."""
        offsets = self.domain.shortest(points - points[:, None])
        return offsets, self.lengths(offsets)

    def lengths(self, offsets: Array) -> Array:
        """Return the length in beamwidths of each of ``offsets`` (..., dim)."""
        return np.sqrt(((offsets * self.aperture) ** 2).sum(-1))
