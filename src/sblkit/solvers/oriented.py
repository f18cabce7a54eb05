"""Choose among similar groups with a full prior covariance for each, in place of one variance.

A dipole of steady orientation uses one direction of its three. One shared variance pays for the
idle two as well, and so drifts to where they cost least, or splits the dipole in two. With a full
covariance the best one for a group has a closed form: along the principal axes of q / s it is
that of single columns.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sblkit.inference.condition import condition_on
from sblkit.inference.conditional import Conditional
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import DenseDictionary
from sblkit.model.groups import Singletons
from sblkit.model.prior import support_price
from sblkit.solvers.admission import entry_gain

# A group may move to any of this many that are most like it.
NEIGHBOURS = 64

# Nats for fitting the direction of an axis, and the least gain that is worth another sweep.
AXIS_PRICE = 2.0
LEAST_GAIN = 0.1
SWEEPS = 20

# Directions of a group that the data see less than this, relative to the others, are blind.
BLIND = 1e-8

# Two groups may be halves of one if their fields correlate above this.
ALIKE = 0.5


class _Part(NamedTuple):
    """A group, and an (m, axes) root of the covariance that it adds to the data."""

    group: int
    field: Array


class _Placement:
    """Moves of parts, at the noise of ``state``. The groups are consecutive and of one size."""

    def __init__(self, state: Conditional) -> None:
        self.problem, self.noise = state.problem, state.noise
        self.size = self.problem.groups.largest
        self.energy = self.problem.groups.total(self.problem.dictionary.energy)

    def given(self, parts: list[_Part]) -> Conditional:
        """Return the posterior with these parts. A column of zeros keeps it from being empty."""
        fields = np.hstack([np.zeros((len(self.problem.data), 1)), *(p.field for p in parts)])
        k = fields.shape[1]
        problem = replace(self.problem, dictionary=DenseDictionary(fields), groups=Singletons(k))
        return condition_on(problem, np.ones(k), self.noise)

    def objective(self, parts: list[_Part]) -> float:
        """Return J, in nats."""
        axes = sum(part.field.shape[1] for part in parts)
        price = support_price(len(parts), len(self.energy)) + AXIS_PRICE * axes
        return self.problem.weight * self.given(parts).cost + price

    def best(self, others: list[_Part], like: Array) -> _Part | None:
        """Return the best part to add, among the groups that are most ``like`` some fields."""
        dictionary, groups, state = self.problem.dictionary, self.problem.groups, self.given(others)
        likeness = groups.total(dense.row_energy(dictionary.correlate(like)))
        likeness[[part.group for part in others]] = 0.0
        near = np.argsort(-likeness / self.energy.clip(dense.EPSILON), kind="stable")[:NEIGHBOURS]
        near = near[likeness[near] > 0]
        if not len(near):
            return None
        columns, shape = dictionary.columns(groups.members(near)), (len(near), self.size, -1)
        blocks = columns.T.reshape(shape)
        # These stacked products are too small to wake NumPy's threads.
        seen, turn = np.linalg.eigh(blocks @ state.solve(columns).T.reshape(shape).swapaxes(1, 2))
        turn *= np.where(seen > BLIND * np.abs(seen[:, -1:]), seen, np.inf)[:, None] ** -0.5
        scores = dense.correlate(columns, state.residual).reshape(shape) / self.noise
        scores = turn.swapaxes(1, 2) @ scores
        theta, axes = np.linalg.eigh(scores @ scores.swapaxes(1, 2))
        gain = self.problem.weight * entry_gain(theta) - AXIS_PRICE
        used = (gain > 0) | ((np.arange(self.size) == self.size - 1) & (theta > 1.0))
        i = np.where(used.any(1), (gain * used).sum(1), -np.inf).argmax()
        root = np.einsum("ab,bc->ac", turn[i], axes[i][:, used[i]]) * (theta[i, used[i]] - 1) ** 0.5
        return _Part(int(near[i]), dense.matmul(blocks[i].T, root)) if used[i].any() else None

    def replaced(self, parts: list[_Part], *old: _Part) -> Iterator[list[_Part]]:
        """Yield the parts without the ``old`` ones, then with ever more new ones in their place."""
        rest = [part for part in parts if not any(part is gone for gone in old)]
        yield rest
        for _ in old:
            if new := self.best(rest, np.hstack([part.field for part in old])):
                rest = [*rest, new]
                yield rest


def _alike(first: _Part, second: _Part) -> bool:
    shared = dense.energy(dense.correlate(first.field, second.field))
    return shared > ALIKE**2 * dense.energy(first.field) * dense.energy(second.field)


def relocated(state: Conditional, keep_count: bool) -> Conditional:
    """Move, merge and drop the groups of a real problem. Their variances are only a start."""
    placement, size = _Placement(state), state.problem.groups.largest
    # Each group starts with the covariance of its posterior mean.
    means = state.mean.reshape(len(state.gamma), size, state.mean.shape[1])
    parts = []
    for group, mean in zip(state.subset.chosen, means, strict=True):
        columns = state.problem.dictionary.columns(group * size + np.arange(size))
        parts.append(_Part(int(group), dense.matmul(columns, dense.triangular_root(mean.T).T)))
    level = np.inf
    for _ in range(SWEEPS):
        for together in 1, 2:
            for old in list(combinations(parts, together)):
                present = all(any(part is own for part in parts) for own in old)
                if present and (together == 1 or _alike(*old)):
                    trials = [parts, *placement.replaced(parts, *old)]
                    allowed = (t for t in trials if len(t) == len(parts) or not keep_count)
                    parts = min(allowed, key=placement.objective)
        previous, level = level, placement.objective(parts)
        if level > previous - LEAST_GAIN:
            break
    gamma = np.zeros(len(placement.energy))
    for part in parts:
        gamma[part.group] = dense.energy(part.field) / placement.energy[part.group]
    return condition_on(state.problem, gamma, state.noise)
