"""The posterior covariance of coefficients that are mixed within their groups."""

from dataclasses import dataclass, replace

import numpy as np

from sblkit.inference.covariance import Covariance
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.groups import Groups


def by_size(groups: Groups) -> list[Array]:
    """Return, for each size b that occurs, the (g, b) columns of the groups of that size."""
    sizes = sorted(set(groups.sizes.tolist()))
    if len(sizes) == 1:
        return [np.argsort(groups.labels, kind="stable").reshape(groups.count, -1)]
    return [groups.members((groups.sizes == b).nonzero()[0]).reshape(-1, b) for b in sizes]


def within_groups(matrix: Array, rows: Array, groups: Groups) -> Array:
    """Multiply the rows of each group by the leading block of ``matrix`` that fits them."""
    mixed = np.empty(rows.shape, rows.dtype)
    for index in by_size(groups):
        size = index.shape[1]
        stacked = rows[index.T].reshape(size, -1)
        product = dense.matmul(stacked.T, matrix[:size, :size].T).T
        mixed[index.T] = product.reshape(size, len(index), -1)
    return mixed


@dataclass(frozen=True)
class ChainedCovariance(Covariance):
    """The covariance of ``scale * (L u)``, where L is block diagonal.

    Attributes
    ----------
    inner : Covariance
        That of u.
    root : ndarray of shape (b, b)
        The block of L for the largest group; smaller groups take its leading part.
    sizes : ndarray of shape (g,)
        The sizes of the groups, which stand one after another.
    scale : ndarray of shape (k,)
    """

    inner: Covariance
    root: Array
    sizes: Array
    scale: Array

    @property
    def root_shape(self) -> tuple[int, int]:
        return self.inner.root_shape

    def _groups(self) -> Groups:
        return Groups(np.repeat(np.arange(len(self.sizes)), self.sizes))

    def root_times(self, vectors: Array) -> Array:
        scaled = self.scale[:, None] * vectors
        return self.inner.root_times(within_groups(self.root.T, scaled, self._groups()))

    def color(self, white: Array) -> Array:
        mixed = within_groups(self.root, self.inner.color(white), self._groups())
        return self.scale[:, None] * mixed

    def scaled(self, scale: Array) -> Covariance:
        return replace(self, scale=self.scale * scale)

    def diagonal(self) -> Array:
        """Return the variance of each coefficient."""
        rank, k = self.root_shape
        units = (dense.unit_columns(k, np.arange(k)[part]) for part in dense.chunks(k, rank))
        return np.concatenate([dense.column_energy(self.root_times(part)) for part in units])
