"""The posterior when several bands, each with its own dictionary and noise, share one gamma.

The cost is the sum over bands of the cost in `Problem`, so s, q and the curvature are sums too.
All bands are factored at once, as a stack: a recording has a hundred bands of a few rows each,
and a loop over them would spend its time in Python.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array

# A column of which less than this share is unexplained has an s that is mostly rounding.
SPANNED = 1e-5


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
        stack[:, :, :m], stack[:, :, m:] = columns.mT * self._d, np.eye(k)
        basis, factor = stacks.orthonormalize(stack.mT)
        self._basis, self.root = basis[:, :m].mT.copy().mT, basis[:, m:]
        self.left = stacks.row_energy(self.root)
        explained = stacks.correlate(self._basis, bands.data)
        standardized = stacks.matmul(self.root, explained)
        self.mean = self._d * standardized
        self.residual = bands.data - stacks.matmul(self._basis, explained)
        self.misfit = stacks.energy(self.residual)
        self.cost = float(
            bands.n_rows * np.log(noise).sum()
            + 2 * np.log(np.abs(factor.diagonal(0, 1, 2))).sum()
            + ((self.misfit + stacks.energy(standardized)) / noise).sum()
        )

    def regress(self, targets: Array) -> Array:
        """Return the posterior mean (B, k, c) if the data were ``targets`` (B, m, c)."""
        return self._d * stacks.matmul(self.root, stacks.correlate(self._basis, targets))

    def weigh(self, added: Array) -> Array:
        """Return ``C^-1 added``, for columns of shape (B, m, c)."""
        explained = stacks.matmul(self._basis, stacks.correlate(self._basis, added))
        return (added - explained) / self.noise[:, None, None]

    def spare(self) -> Array:
        """Return the number of measurements that each band leaves unexplained."""
        return np.maximum(self.bands.n_rows - len(self.gamma) + self.left.sum(1), dense.EPSILON)

    def best_noise(self) -> Array:
        """Return the noise variances that the residual asks for."""
        return self.bands.bounded(self.misfit / self.spare())

    def precision(self, added: Array) -> tuple[Array, Array]:
        """Return S and Q of each band, over the active columns followed by ``added`` (B, m, c)."""
        k, noise = len(self.gamma), self.noise[:, None, None]
        explained = stacks.correlate(self._basis, added)
        size, deviation = k + added.shape[2], np.sqrt(self.gamma)
        S = np.empty((len(added), size, size), added.dtype)
        covariance = stacks.gram(stacks.adjoint(self.root))
        S[:, :k, :k] = (np.eye(k) - covariance) / (deviation * deviation[:, None])
        S[:, :k, k:] = stacks.matmul(self.root, explained) / (self._d * noise)
        S[:, k:, :k] = stacks.adjoint(S[:, :k, k:])
        S[:, k:, k:] = (stacks.gram(added) - stacks.gram(explained)) / noise
        outer = stacks.correlate(added, self.residual) / noise
        return S, np.concatenate([self.mean / self.gamma[:, None], outer], 1)

    def scan(self, offer: Columns) -> tuple[Array, Array]:
        """Return s and q, of shape (B, n); both are 0 for columns that the active ones span."""
        count, n = offer.energy.shape

        def reach(vectors: Array) -> Array:
            total = np.zeros((count, n))
            for part in dense.chunks(vectors.shape[2], count * n) if vectors.size else ():
                total += stacks.row_energy(offer.correlate(vectors[:, :, part]))
            return total

        s, noise = offer.energy - reach(self._basis), self.noise[:, None]
        free = s > SPANNED * offer.energy
        return free * s / noise, free * reach(self.residual) / noise**2

    def exit_losses(self) -> Array:
        """Return the rise in each band's cost when each column leaves alone, as (B, k)."""
        held = stacks.row_energy(self.mean) / (self.gamma * self.left)
        # The noise rises to take up what the column held, as far as it may.
        rows = self.bands.n_rows
        rise = np.minimum(1.0 + held / rows, (self.bands.most_noise / self.noise)[:, None])
        return rows * (np.log(rise) - 1.0) + (rows + held) / rise + np.log(self.left)

    def entry_gain(self, s: Array, q: Array, gamma: float) -> float:
        """Return the fall in cost when orthogonal columns, with s and q (B, c), get ``gamma``."""
        spare, misfit = self.spare(), self.misfit / self.noise
        reach, theta = gamma * s, q / np.where(s > 0, s, np.inf)

        def cost(noise: Array) -> Array:
            left = misfit - (theta * reach / (reach + noise[:, None])).sum(1)
            return spare * np.log(noise) + np.log1p(reach / noise[:, None]).sum(1) + left / noise

        # The noise may stay, or fall to what least squares would leave, whichever is better.
        unexplained = np.maximum(misfit - theta.sum(1), SPANNED * misfit)
        lower = self.bands.bounded(self.noise * unexplained / np.maximum(spare - s.shape[1], 1.0))
        return float((misfit - np.minimum(cost(np.ones(len(s))), cost(lower / self.noise))).sum())
