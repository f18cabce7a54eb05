"""What a stack of problems is given, and what is sought for each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh, svd

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.linalg.tiles import times


@dataclass(frozen=True)
class Spectrum:
    """A dictionary ``A = basis @ rotated``, in the r = min(m, n) directions that it reaches.

    Attributes
    ----------
    basis : ndarray of shape (m, r)
    rotated : ndarray of shape (r, n)
        Its rows are orthogonal.
    power : ndarray of shape (r,)
        Their squared norms.
    """

    basis: Array
    rotated: Array
    power: Array

    @classmethod
    def of(cls, matrix: Array) -> "Spectrum":
        """Decompose a ``matrix`` whose columns have norm 1 or 0."""
        if len(matrix) <= matrix.shape[1]:
            basis = eigh(dense.gram(matrix.T).conj(), driver="evd")[1][:, ::-1]
        else:
            basis = svd(matrix, full_matrices=False)[0]
        rotated = dense.correlate(basis := np.asfortranarray(basis), matrix)
        return cls(basis, rotated, dense.row_energy(rotated))

    @cached_property
    def gram(self) -> Array:
        """``A^H A``, of shape (n, n)."""
        return np.ascontiguousarray(dense.gram(self.rotated))

    @cached_property
    def columns(self) -> Array:
        """The columns of ``rotated`` as rows, of shape (n, r)."""
        return np.ascontiguousarray(self.rotated.T)

    def block(self, rows: Array, columns: Array) -> Array:
        """Return a block of `gram` for each problem, given (P, a) and (P, b) indices."""
        return self.gram.take(len(self.gram) * rows[:, :, None] + columns[:, None, :])

    @cached_property
    def coherence(self) -> float:
        """The largest correlation of two columns."""
        return float(np.abs(np.triu(self.gram, 1)).max())


@dataclass(frozen=True)
class Problems:
    """P problems. See `Problem` for ``weight`` and ``n_rows``, which they share.

    Attributes
    ----------
    data : ndarray of shape (P, r)
        In the basis of the spectrum.
    outside : ndarray of shape (P,)
        The energy of the data outside that basis.
    floor : ndarray of shape (P,)
        The noise variance if it is known, and otherwise the least that it may be.
    """

    spectrum: Spectrum
    weight: float
    n_rows: float
    learns_noise: bool
    data: Array
    outside: Array
    floor: Array

    def __getitem__(self, rows: Array) -> "Problems":
        return replace(
            self, data=self.data[rows], outside=self.outside[rows], floor=self.floor[rows]
        )

    def __len__(self) -> int:
        return len(self.data)

    @property
    def is_wide(self) -> bool:
        """Whether there are more columns than measurements."""
        return self.spectrum.rotated.shape[1] > self.n_rows

    @property
    def energy(self) -> Array:
        """The squared norm of each problem's data."""
        return dense.row_energy(self.data) + self.outside

    def correlate(self, vectors: Array) -> Array:
        """Return ``A^H v`` for each row v, as (P, n)."""
        return times(vectors.conj(), self.spectrum.rotated).conj()

    def residual(self, coefficients: Array) -> Array:
        """Return ``data - A x`` for each row x, as (P, r)."""
        return self.data - times(coefficients, self.spectrum.rotated.T)

    def allowed_noise(self, wanted: Array) -> Array:
        """Return the noise variances nearest to ``wanted`` that the problems allow."""
        return np.maximum(wanted, self.floor) if self.learns_noise else self.floor.copy()


class Supports(NamedTuple):
    """Each problem's columns, variances and noise. A slot whose gamma is 0 is empty.

    Attributes
    ----------
    chosen, gamma : ndarray of shape (P, K)
    noise : ndarray of shape (P,)
    """

    chosen: Array
    gamma: Array
    noise: Array

    @classmethod
    def of(cls, gamma: Array, noise: Array) -> "Supports":
        """Return the supports of a (P, n) ``gamma``."""
        return cls(np.broadcast_to(np.arange(gamma.shape[1]), gamma.shape), gamma, noise).packed()

    def take(self, rows: Array) -> "Supports":
        """Return a copy of some ``rows``."""
        return Supports(*(field[rows] for field in self))

    def put(self, rows: Array, other: "Supports") -> None:
        """Overwrite some ``rows`` with supports that have no more slots than these."""
        slots = other.gamma.shape[1]
        self.gamma[rows] = 0.0
        self.chosen[rows, :slots], self.gamma[rows, :slots], self.noise[rows] = other

    def widened(self, slots: int) -> "Supports":
        """Return the same supports with empty slots added, up to this many."""
        more = (0, 0), (0, slots - self.gamma.shape[1])
        return Supports(np.pad(self.chosen, more), np.pad(self.gamma, more), self.noise)

    def packed(self) -> "Supports":
        """Return the same supports with their empty slots last, and as few as possible."""
        empty = self.gamma == 0
        order = np.argsort(empty, 1, stable=True)[:, : (~empty).sum(1).max(initial=1)]
        rows = np.arange(len(order))[:, None]
        return Supports(self.chosen[rows, order], self.gamma[rows, order], self.noise.copy())
