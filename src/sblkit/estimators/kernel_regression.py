"""A regression on kernel columns, which are made on demand and never held all at once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sblkit.api.repeats import measurement_counts
from sblkit.api.units import LARGEST_SCALE
from sblkit.estimators.kernels import Kernel
from sblkit.estimators.rows import candidate_rows
from sblkit.linalg import dense, inplace
from sblkit.linalg.dense import Array

# A column is scaled as if it varied by at least this share of its size. A very wide kernel
# varies by less, and magnifying it further would let the weights fit its rounding errors.
LEAST_VARIATION = 1e-8


@dataclass(frozen=True)
class Training:
    """The rows to fit, with the target centred and scaled to a weighted norm of 1.

    Attributes
    ----------
    X : array or sparse matrix of shape (m, d)
    rows : ndarray of shape (c,)
        The rows that may become relevance vectors, in the order in which they are offered.
    share : ndarray of shape (m,)
        The weight of each row. They sum to 1.
    count : float
        The number of measurements.
    intercept : bool
    target : ndarray of shape (m,)
    level, spread : float
        ``y = level + spread * target``. The spread is never 0, but the target may be.
    """

    X: Any
    rows: Array
    share: Array
    count: float
    intercept: bool
    target: Array
    level: float
    spread: float

    @classmethod
    def of(cls, X: Any, y: Array, weights: Array | None, intercept: bool) -> "Training":
        """Weigh the rows and standardise y."""
        counts = measurement_counts(X, y, weights)
        if counts is None:
            counts = np.ones(len(y))
        rows, count = candidate_rows(X, y, counts), float(counts.sum())
        if intercept and count < 1.5:
            raise ValueError("an intercept needs more than one row: 1 sample leaves nothing to fit")
        share, peak = counts / count, float(np.abs(y[rows]).max()) or 1.0
        if not 1 / LARGEST_SCALE < peak < LARGEST_SCALE:
            raise ValueError("y is beyond 1e±140; rescale it")
        origin = float(y[rows[0]]) if intercept else 0.0
        target = np.where(counts > 0, y - origin, 0.0)
        offset = dense.inner(share, target) if intercept else 0.0
        target -= offset
        spread = math.sqrt(dense.inner(share, target * target)) or peak
        return cls(X, rows, share, count, intercept, target / spread, origin + offset, spread)

    @property
    def n_rows(self) -> float:
        """The measurements that the intercept leaves."""
        return self.count - self.intercept

    def blocks(self, kernel: Kernel, index: Array) -> Iterator[tuple[slice, Array]]:
        """Yield some rows at a time of the columns that are centred on the rows ``index``."""
        centres = kernel.centres(self.X, index)
        for part in dense.chunks(len(self.share), len(index)):
            yield part, kernel(self.X[part], centres)

    def moments(self, kernel: Kernel, index: Array) -> tuple[Array, Array, Array]:
        """Return the Gram matrix of some columns and the target, and the columns' means and scales.

        Each column has its mean taken off, if there is an intercept, and is then scaled to norm 1.
        """
        n = len(index)
        lower, shift = np.zeros((n, n), order="F"), np.zeros(n)
        sums, seen = np.zeros((n, 2)), 0.0
        for part, columns in self.blocks(kernel, index):
            share = self.share[part]
            if self.intercept and not seen and (seen := share.sum()):
                # Any value near the mean keeps the sums from cancelling.
                shift = dense.matvec(columns.T, share / seen)
            columns -= shift
            root = np.sqrt(share)[:, None]
            columns *= root
            sums += dense.correlate(columns, np.hstack([root, root * self.target[part, None]]))
            inplace.add_lower_gram(lower, columns)
        if self.intercept:
            shift += sums[:, 0]
            inplace.add_lower_gram(lower, sums[:, :1].T, -1.0)
        energy = np.maximum(lower.diagonal(), (LEAST_VARIATION * shift) ** 2)
        if not np.isfinite(energy).all():
            raise ValueError("the squares of the kernel's values overflow; rescale X")
        scale = np.where(energy > 0, energy, 1.0) ** -0.5
        lower *= scale
        lower *= scale[:, None]
        dense.diagonal(lower)[:] *= 0.5
        gram = np.ones((n + 1, n + 1))
        np.add(lower, lower.T, out=gram[:n, :n])
        gram[n, :n] = gram[:n, n] = sums[:, 1] * scale
        return gram, shift, scale
