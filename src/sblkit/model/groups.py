"""Groups of columns that share one prior variance.

Solvers work on groups throughout. Without groups each column is its own, and `Singletons` makes
the sums free.
"""

import numpy as np
from scipy.linalg import eigh

from sblkit.linalg.dense import Array

# From this size NumPy's stacked eigh wakes its own thread pool, which then slows down SciPy's.
THREADED_BLOCK = 20


class Groups:
    """A partition of columns.

    Parameters
    ----------
    labels : ndarray of shape (n,)
        The group of each column; every value from 0 to the largest occurs.
    """

    def __init__(self, labels: Array) -> None:
        self.labels = labels
        self.sizes = np.bincount(labels)
        self.count = len(self.sizes)
        self.largest = int(self.sizes.max(initial=1))
        self._order = np.argsort(labels, kind="stable")
        self._starts = np.cumsum(self.sizes) - self.sizes

    def members(self, chosen: Array) -> Array:
        """Return the columns of the ``chosen`` groups, one group after another."""
        sizes = self.sizes[chosen]
        shift = self._starts[chosen] - (np.cumsum(sizes) - sizes)
        return self._order[np.arange(sizes.sum()) + np.repeat(shift, sizes)]

    def select(self, chosen: Array) -> "Groups":
        """Return the partition of ``members(chosen)``."""
        return Groups(np.repeat(np.arange(len(chosen)), self.sizes[chosen]))

    def spread(self, per_group: Array) -> Array:
        """Give each column its group's value."""
        return per_group[self.labels]

    def total(self, per_column: Array) -> Array:
        """Sum a real vector within groups."""
        return np.bincount(self.labels, per_column, self.count).astype(float, copy=False)

    def total_rows(self, rows: Array) -> Array:
        """Sum each row of a real matrix within groups."""
        return np.stack([self.total(row) for row in rows])

    def total_pairs(self, matrix: Array) -> Array:
        """Sum a square matrix over the blocks of a partition that came from `select`."""
        if not self.count:
            return matrix
        return np.add.reduceat(np.add.reduceat(matrix, self._starts, 0), self._starts, 1)

    def diagonalize(self, matrix: Array, vectors: Array) -> tuple[Array, Array]:
        """Return the eigenvalues of each diagonal block, and ``vectors`` in the eigenbases."""
        values, rotated = np.empty(len(matrix)), np.empty_like(vectors)
        for size in np.unique(self.sizes):
            index = self.members(np.flatnonzero(self.sizes == size)).reshape(-1, size)
            blocks = matrix[index[:, :, None], index[:, None, :]]
            if size < THREADED_BLOCK:
                values[index], bases = np.linalg.eigh(blocks)
            else:
                values[index], bases = map(np.array, zip(*map(eigh, blocks), strict=True))
            rotated[index] = np.einsum("gij,gir->gjr", bases.conj(), vectors[index])
        return values, rotated


class Singletons(Groups):
    """Each of ``count`` columns in a group of its own."""

    def __init__(self, count: int) -> None:
        self.count, self.largest = count, 1
        self.sizes = np.ones(count, np.intp)

    def members(self, chosen: Array) -> Array:
        return chosen

    def select(self, chosen: Array) -> Groups:
        return Singletons(len(chosen))

    def spread(self, per_group: Array) -> Array:
        return per_group

    def total(self, per_column: Array) -> Array:
        return per_column

    def total_rows(self, rows: Array) -> Array:
        return rows

    def total_pairs(self, matrix: Array) -> Array:
        return matrix
