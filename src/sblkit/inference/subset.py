"""The columns whose variance is not zero, kept with their Gram matrix as the set changes."""

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.linalg.memory import require_working_set
from sblkit.model.problem import Problem


class Subset:
    """Some groups of a problem, with their columns gathered.

    Attributes
    ----------
    chosen : ndarray of shape (g,)
        The groups, in the order used by every per-group array.
    groups : Groups
        The partition of the k gathered columns.
    columns : ndarray of shape (m, k)
    """

    def __init__(
        self,
        problem: Problem,
        chosen: Array,
        columns: Array | None = None,
        gram: Array | None = None,
    ) -> None:
        self.problem, self.chosen = problem, chosen
        self.groups = problem.groups.select(chosen)
        if columns is None:
            _require_room(problem, len(self.indices()))
            columns = np.asfortranarray(problem.dictionary.columns(self.indices()))
        self.columns = columns
        self._gram = gram

    def indices(self) -> Array:
        """Return the position of each gathered column in the dictionary."""
        return self.problem.groups.members(self.chosen)

    def gram(self) -> Array:
        """Return the (k, k) Gram matrix, formed at the first request."""
        if self._gram is None:
            self._gram = dense.gram(self.columns)
        return self._gram

    def keep(self, positions: Array) -> "Subset":
        """Return the groups at the ascending ``positions`` of this subset."""
        if len(positions) == len(self.chosen):
            return self
        kept = self.groups.members(positions)
        gram = None if self._gram is None else dense.submatrix(self._gram, kept)
        return Subset(
            self.problem, self.chosen[positions], dense.take_columns(self.columns, kept), gram
        )

    def extend(self, more: Array) -> "Subset":
        """Return this subset followed by the groups ``more``."""
        if not len(more):
            return self
        problem, k = self.problem, self.columns.shape[1]
        members = problem.groups.members(more)
        _require_room(problem, k + len(members))
        added = problem.dictionary.columns(members)
        columns = np.empty((len(added), k + added.shape[1]), added.dtype, order="F")
        columns[:, :k], columns[:, k:] = self.columns, added
        gram = self._gram
        if gram is not None:
            cross = dense.correlate(columns, added)
            gram = dense.hermitian_blocks(gram, cross[:k], cross[k:])
        return Subset(problem, np.concatenate([self.chosen, more]), columns, gram)


def _require_room(problem: Problem, k: int) -> None:
    require_working_set(problem.dictionary.shape[0], k, problem.dictionary.dtype.itemsize)
