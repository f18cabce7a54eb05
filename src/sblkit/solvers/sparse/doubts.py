"""The rules that put a support in doubt. They work entry by entry, for one problem or a stack."""

from typing import Any, NamedTuple

import numpy as np

from sblkit.linalg.dense import EPSILON, Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.sparse.priced import CROWDED

# A group less likely than this, because a similar one could replace it, counts as near the bar.
SURE = 0.9

# The residual leans towards the dictionary by this many standard deviations in 1% of sparse cases.
BACKGROUND = 2.5

# With few spare rows it cannot lean that far. The bar is halved at this many.
FEW_ROWS = 10

# A local search is unreliable once the support takes the first share of the rows of a wide problem
# and some of it is near the bar, or the second share of the rows of any problem.
HEAVY_LOAD, FULL_LOAD = 0.17, 0.5

# The load counts this many columns that the search may have missed, which matters with few rows.
UNSEEN = 1.5

# Active columns are tangled if the others leave one of them less than this share of its energy.
TANGLED = 0.3

# The signs are weak if a problem is not tall and m n min(m, n) is at most this. Its support is then
# in doubt if the ridge comes within this many nats, whose cost is seldom below minus this per row.
SMALL, CLOSE, RIDGE_REACH = 2.5e5, 3.0, 1.0

# A slab's say in an inclusion grows from a half to the whole as it becomes sure, and as its
# evidence leads the support's by more than this many nats.
CLEAR_LEAD = 4.0


class Signs(NamedTuple):
    """What a settled support shows. Each field is a number, or has an entry for each problem.

    Attributes
    ----------
    n_rows, weight, outside
        As in `Problem`.
    shape : (m, n)
        Of the problem's dictionary.
    size
        The number of active columns.
    near
        The share of the active groups that are near the bar, or 1 if there are none.
    least_alone
        The least leave-out s of an active column.
    background
        The evidence, in standard deviations, for one small variance on every column.
    can_grow
        Whether some column is not spanned by the active ones.
    noise, misfit, spare
    """

    n_rows: float
    weight: float
    outside: Any
    shape: tuple[int, int]
    size: Any
    near: Any
    least_alone: Any
    background: Any
    can_grow: Any
    noise: Any
    misfit: Any
    spare: Any

    def crowded(self) -> Any:
        """Whether many groups are near the bar, or the residual leans towards all columns."""
        bar = BACKGROUND * self.spare / (self.spare + FEW_ROWS)
        leans = (self.background > bar) | (self._excess_over_least_squares() > bar)
        # With nothing left to explain, only a smaller support could do better.
        unexplained = (self.misfit > NOISE_FLOOR * self.spare) & self.can_grow
        # One weak group among a very few is chance, so the share is taken of one group more.
        near = self.near * (self.size + 0.5) / (self.size + 1.5)
        return unexplained & ((near > CROWDED) | leans)

    def loaded(self) -> Any:
        """Whether the support takes so many of the rows that another might fit as well."""
        load, is_wide = (self.size + UNSEEN) / self.n_rows, self.shape[1] > self.n_rows
        return (load > FULL_LOAD) | (is_wide & (load > HEAVY_LOAD) & (self.near > 0))

    def tangled(self) -> Any:
        """Whether active columns nearly cancel, as when two stand either side of the true one."""
        return self.least_alone < TANGLED * self.spare / (self.n_rows * self.noise)

    def _excess_over_least_squares(self) -> Any:
        """Return how far, in standard deviations, the misfit exceeds that of all columns."""
        beyond = self.n_rows - self.shape[0]
        if beyond < 0.5:
            return 0.0
        within, outside = np.maximum(self.spare - beyond, 0.5), self.outside
        gap = np.maximum(self.misfit - outside, EPSILON * outside)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.where(outside > 0, (gap / within) / (outside / beyond), 1.0)
        return np.log(ratio) * np.sqrt(self.weight / (1 / within + 1 / beyond)) * (within > 0.5)


def may_be_dense(objective: Any, weight: float, n_rows: float, shape: tuple[int, int]) -> Any:
    """Whether a support with this value of J must be checked against the evidence of the ridge."""
    is_weak = shape[0] * shape[1] * min(shape) <= SMALL and shape[1] > FULL_LOAD * n_rows
    return is_weak & (objective > -RIDGE_REACH * weight * n_rows)


def blend(inclusion: Array, slab: Array, lead: Any) -> Array:
    """Mix one support's inclusion, which finds too few, with a slab's, which finds too many."""
    say = (1.0 + slab * lead / (lead + CLEAR_LEAD)) / 2
    return inclusion + say * (slab - inclusion)


def shrink(gamma: Array, alone: Array, needed: Array) -> Array:
    """Return variances that scale each mean by the probability ``needed``, or 0 if improbable."""
    return gamma * needed / (1.0 + gamma * alone * (1.0 - needed)) * (needed > 0.5)
