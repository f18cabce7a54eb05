"""The posterior when several bands, each with its own dictionary and noise, share one gamma.

The cost is the sum over bands of the cost in `Problem`, so s, q and the curvature are sums too.
All bands are factored at once, as a stack: a recording has a hundred bands of a few rows each,
and a loop over them would spend its time in Python.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array

# With more complex vectors than this, independent amplitudes tell waves apart.
FEW_VECTORS = 4.0


@lru_cache(maxsize=32)
def identity(k: int) -> Array:
    """Return the identity matrix, read-only: making it anew is a tenth of a small posterior."""
    return np.broadcast_to(np.eye(k), (k, k))


class Bands(NamedTuple):
    """The data of B bands. The fields mean what they do in `Problem`.

    Attributes
    ----------
    data : ndarray of shape (B, m, r)
    weight : float
    n_rows : float
    least_noise : float or ndarray of shape (B,)
    most_noise : float
        The bounds within which each band's noise variance is learned; equal if it is known.
    """

    data: Array
    weight: float
    n_rows: float
    least_noise: float | Array
    most_noise: float = math.inf

    @property
    def is_scant(self) -> bool:
        """Whether there is one band, of so few vectors that waves can hide each other."""
        return len(self.data) == 1 and self.weight <= FEW_VECTORS

    def bounded(self, noise: Array) -> Array:
        """Return the nearest noise variances that are allowed."""
        return np.minimum(np.maximum(noise, self.least_noise), self.most_noise)


class Columns(NamedTuple):
    """The n columns that each of B bands offers.

    Attributes
    ----------
    correlate : callable
        Maps vectors of shape (B, m, r) to ``A^H vectors``, of shape (B, n, r).
    energy : ndarray of shape (B, n)
    """

    correlate: Callable[[Array], Array]
    energy: Array

    def reach(self, vectors: Array) -> Array:
        """Return the energy (B, n) of each column's products with ``vectors`` (B, m, r)."""
        total = np.zeros_like(self.energy)
        for part in dense.chunks(vectors.shape[2], total.size) if vectors.size else ():
            total += stacks.row_energy(self.correlate(vectors[:, :, part]))
        return total


class SharedConditional:
    """The posterior given ``columns`` (B, m, k), their ``gamma`` (k,) and the ``noise`` (B,).

    It comes from the QR factors of ``[A D; I]``, with ``D = sqrt(gamma / noise)``, which stay
    accurate when columns coincide and when there is no noise.

    Attributes
    ----------
    cost : float
    mean : ndarray of shape (B, k, r)
    residual : ndarray of shape (B, m, r)
    misfit : ndarray of shape (B,)
        The energy of the residual.
    spare : ndarray of shape (B,)
        The number of measurements that each band leaves unexplained.
    best_noise : ndarray of shape (B,)
        The noise variances that the residual asks for.
    basis : ndarray of shape (B, m, k)
        ``I - basis basis^H`` is the inverse of the data's covariance, times the noise.
    root : ndarray of shape (B, k, k)
        ``root root^H`` is the posterior covariance in units of the prior.
    left : ndarray of shape (B, k)
        Its diagonal: the share of each prior variance that the data leave.
    """

    def __init__(self, bands: Bands, columns: Array, gamma: Array, noise: Array) -> None:
        self.bands, self.columns, self.gamma, self.noise = bands, columns, gamma, noise
        count, m, k = columns.shape
        self._d = np.sqrt(gamma / noise[:, None])[:, :, None]
        stack = np.empty((count, k, m + k), columns.dtype)
        stack[:, :, :m], stack[:, :, m:] = columns.mT * self._d, identity(k)
        basis, factor = stacks.orthonormalize(stack.mT)
        self.basis, self.root = basis[:, :m].mT.copy().mT, basis[:, m:]
        self.left = stacks.row_energy(self.root)
        explained = stacks.correlate(self.basis, bands.data)
        standardized = stacks.matmul(self.root, explained)
        self.mean = self._d * standardized
        self.residual = bands.data - stacks.matmul(self.basis, explained)
        self.misfit = stacks.energy(self.residual)
        self.spare = np.maximum(self.left.sum(1) + (bands.n_rows - k), dense.EPSILON)
        self.best_noise = bands.bounded(self.misfit / self.spare)
        costs = bands.n_rows * np.log(noise) + (self.misfit + stacks.energy(standardized)) / noise
        self.cost = float(costs.sum() + 2 * np.log(np.abs(factor.diagonal(0, 1, 2))).sum())

    def regress(self, targets: Array) -> Array:
        """Return the posterior mean (B, k, c) if the data were ``targets`` (B, m, c)."""
        return self._d * stacks.matmul(self.root, stacks.correlate(self.basis, targets))

    def weigh(self, added: Array) -> Array:
        """Return ``C^-1 added``, for columns of shape (B, m, c)."""
        explained = stacks.matmul(self.basis, stacks.correlate(self.basis, added))
        return (added - explained) / self.noise[:, None, None]

    def precision(self, added: Array) -> tuple[Array, Array]:
        """Return S and Q of each band, over the active columns followed by ``added`` (B, m, c)."""
        k, noise = len(self.gamma), self.noise[:, None, None]
        explained = stacks.correlate(self.basis, added)
        size, deviation = k + added.shape[2], np.sqrt(self.gamma)
        S = np.empty((len(added), size, size), added.dtype)
        covariance = stacks.gram(stacks.adjoint(self.root))
        S[:, :k, :k] = (identity(k) - covariance) / (deviation * deviation[:, None])
        # What is left of the added columns is formed first. A difference of their Gram matrices
        # would lose all its digits in a tight clump.
        outside = added - stacks.matmul(self.basis, explained)
        inside = stacks.matmul(self.root, explained)
        S[:, :k, k:] = inside / (self._d * noise)
        S[:, k:, :k] = stacks.adjoint(S[:, :k, k:])
        left = np.concatenate([outside, inside], 1)
        S[:, k:, k:] = stacks.gram(left) / noise
        outer = stacks.correlate(left, np.concatenate([self.residual, self.mean / self._d], 1))
        return S, np.concatenate([self.mean / self.gamma[:, None], outer / noise], 1)

    def exit_losses(self) -> Array:
        """Return the rise in each band's cost when each column leaves alone, as (B, k)."""
        held = stacks.row_energy(self.mean) / (self.gamma * self.left)
        # The noise rises to take up what the column held, as far as it may.
        rows = self.bands.n_rows
        rise = np.minimum(1.0 + held / rows, (self.bands.most_noise / self.noise)[:, None])
        return rows * (np.log(rise) - 1.0) + (rows + held) / rise + np.log(self.left)
