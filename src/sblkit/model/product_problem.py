"""A `Problem` in the form that the matrix-free solver sees: products, on the caller's device."""

import math
from collections.abc import Callable

import numpy as np

from sblkit.linalg.arrays import Space, Tensor
from sblkit.model.groups import Groups
from sblkit.model.noise import NOISE_FLOOR
from sblkit.model.operator import ROUNDINGS, as_operator
from sblkit.model.problem import Problem


class DeviceGroups:
    """The sums of `Groups` with array API functions alone, which include no scatter.

    Groups of one size are gathered into a table, and summed along its rows.
    """

    def __init__(self, groups: Groups, space: Space) -> None:
        self._space, self.count = space, groups.count
        self.sizes = space.put(groups.sizes.astype(float))
        self._distinct, self._kind = np.unique(groups.sizes, return_inverse=True)
        self._singletons = self._distinct[-1] == 1 and _in_order(groups)
        if not self._singletons:
            kinds = [np.flatnonzero(groups.sizes == size) for size in self._distinct]
            self._tables = [(space.put(groups.members(kind)), len(kind)) for kind in kinds]
            self._order = space.put(np.argsort(np.concatenate(kinds)))
            self._labels = space.put(groups.labels)

    def total(self, per_column: Tensor) -> Tensor:
        """Sum within groups, along the last axis."""
        if self._singletons:
            return per_column
        xp, rows, sums = self._space.xp, per_column.shape[:-1], []
        for members, count in self._tables:
            table = xp.reshape(xp.take(per_column, members, axis=-1), (*rows, count, -1))
            sums.append(xp.sum(table, axis=-1))
        return xp.take(xp.concat(sums, axis=-1), self._order, axis=-1)

    def mean(self, per_column: Tensor) -> Tensor:
        """Average a vector within groups."""
        return per_column if self._singletons else self.total(per_column) / self.sizes

    def spread(self, per_group: Tensor) -> Tensor:
        """Give each column its group's value."""
        if self._singletons:
            return per_group
        return self._space.xp.take(per_group, self._labels, axis=-1)

    def by_size(self, function: Callable[[int], float]) -> Tensor:
        """Return a function of each group's size, with shape (1,) if all have one size."""
        values = np.array([function(size) for size in self._distinct.tolist()])
        return self._space.put(values if len(values) == 1 else values[self._kind])


def _in_order(groups: Groups) -> bool:
    every = np.arange(groups.count)
    return np.array_equal(groups.members(every), every)


class ProductProblem:
    """See `Problem`, which is kept as ``host``.

    Attributes
    ----------
    data : array of shape (r, m)
    energy : array of shape (n,) or (1,)
        The squared column norms, but 1 for columns of zeros. One number stands for all if it can.
    reached : array of shape (n,)
        0 for columns of zeros, and 1 for the others.
    least_noise : float
        Below this variance, noise cannot be told from the rounding in the products.
    """

    def __init__(self, host: Problem) -> None:
        self.host, self.operator = host, as_operator(host.dictionary)
        self.space = space = self.operator.space
        energy = host.dictionary.energy
        self.data = space.put(host.data.T)
        norms = np.where(energy > 0, energy, 1.0)
        self.energy = space.put(norms[:1] if np.allclose(norms, norms[0]) else norms)
        self.reached = space.put((energy > 0) * 1.0)
        self.n_reached = int(np.count_nonzero(energy))
        self.groups = DeviceGroups(host.groups, space)
        self.least_noise = max(NOISE_FLOOR, (ROUNDINGS * self.operator.epsilon) ** 2)

    def blur(self, doubt: Tensor) -> float:
        """Return the noise that would give a typical column its ``doubt`` if it stood alone."""
        # More noise makes more doubt, so without a cap at the data's power the two could run away.
        return min(self.typical(doubt * self.energy), 1.0)

    def typical(self, per_column: Tensor) -> float:
        """Return the geometric mean over the columns that are not zero."""
        if per_column.shape[0] == 1:
            return float(per_column[0])
        logs = self.space.xp.log(per_column) * self.reached
        return math.exp(self.space.total(logs) / max(self.n_reached, 1))
