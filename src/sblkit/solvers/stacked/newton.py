"""The flat prior for each problem of a stack, by the steps of `sblkit.solvers.newton`.

A point holds the variance of every column, and then that of the noise. Each round forms one
posterior for each problem, so a problem whose step failed backs off while the others go on.
"""

import math
from collections.abc import Iterator

import numpy as np

from sblkit.inference.stacked.inclusion import StackDoubt
from sblkit.inference.stacked.problems import Problems, Supports
from sblkit.inference.stacked.stack import Stack
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.solvers.admission import ratio
from sblkit.solvers.newton_step import LENGTHS, TRIES
from sblkit.solvers.stacked.answers import Answers
from sblkit.solvers.stacked.newton_step import newton_step
from sblkit.solvers.vertex import VANISHING, exchange, nearness

# A problem that needs more rounds than this is left unsolved. Most need about ten.
MOST_ROUNDS = 60

# A step is built from differences, which keep too few digits once the noise is below this share of
# the largest variance.
RESOLVED = 1e-11

# Problems take a step in groups of like size, whose largest array has about this many entries.
# Smaller groups spend their time in Python, and larger ones in padding and in waiting for memory.
GROUP_ENTRIES = 2**18

# After the last length a problem returns to its best point, and takes a more damped step.
BACKING_OFF = np.array([*LENGTHS, 0.0])


def search(problems: Problems, tol: float) -> Iterator[Answers]:
    """Minimise the cost of each problem."""
    descent = Descent(problems, tol)
    rows = everyone = np.arange(len(problems))
    for _ in range(MOST_ROUNDS):
        if len(rows):
            rows = np.concatenate([descent.advance(group) for group in descent.groups(rows)])
    for rows in descent.groups(everyone):
        points = descent.best[rows]
        if (gone := descent.vanishing[rows]).any():
            points[gone, :-1] = _best_vertex(descent.stack(rows[gone], points[gone]), tol)
            points[gone, -1] = problems.floor[rows[gone]]
        stack = descent.stack(rows, points)
        solved = stack.sound & (_error(stack) <= tol)
        yield Answers(rows, solved, stack, StackDoubt(stack).inclusion(), np.ones(len(rows)), {})


class Descent:
    """Each problem's ``best`` point and its ``cost``, and whether its noise is ``vanishing``."""

    def __init__(self, problems: Problems, tol: float) -> None:
        count, n = len(problems), len(problems.spectrum.gram)
        self.best, self.cost = np.zeros((count, n + 1)), np.full(count, np.inf)
        self.best[:, -1] = problems.allowed_noise(problems.energy / problems.n_rows)
        self.vanishing = np.zeros(count, bool)
        self._problems, self._tol = problems, tol
        self._target, self._failures = self.best.copy(), np.zeros(count, np.intp)

    def groups(self, rows: Array) -> list[Array]:
        """Split ``rows`` by the sizes of their supports."""
        size = np.count_nonzero(self._target[rows] + self.best[rows], 1)
        count = math.ceil(size.sum() * self.best.shape[1] / GROUP_ENTRIES)
        return (
            np.array_split(rows[size.argsort(stable=True)], min(count, len(rows))) if count else []
        )

    def stack(self, rows: Array, points: Array) -> Stack:
        """Return the posteriors of some ``rows`` at their ``points``."""
        return Stack(self._problems[rows], Supports.of(points[:, :-1], points[:, -1]))

    def advance(self, rows: Array) -> Array:
        """Try one point for each of ``rows``, and return the rows that need another."""
        problems, failures = self._problems, self._failures[rows]
        length = BACKING_OFF[failures % len(BACKING_OFF), None]
        point = length * self._target[rows] + (1.0 - length) * self.best[rows]
        stack = self.stack(rows, point)
        # A step overflows only from a point that is not resolved, and is then never taken.
        with np.errstate(over="ignore", invalid="ignore"):
            target, ended = newton_step(stack, self._tol, (failures + 1) // len(BACKING_OFF))
        lower = stack.sound & (stack.cost < self.cost[rows] + _rounding(stack))
        for ours, found in (self.best, point), (self.cost, stack.cost), (self._target, target):
            ours[rows[lower]] = found[lower]
        self._failures[rows] = failures = np.where(lower & (length[:, 0] > 0), 0, failures + 1)
        if problems.learns_noise and problems.is_wide:
            self.vanishing[rows] = lower & ~ended & (stack.spare < VANISHING * problems.n_rows)
        ended |= self.vanishing[rows] | (stack.noise < RESOLVED * stack.gamma.max(1))
        return rows[~(lower & ended) & (failures < TRIES * len(BACKING_OFF))]


def _best_vertex(start: Stack, tol: float) -> Array:
    """Return the (P, n) gamma of an exact fit near ``start`` that no column would enter."""
    problems, (s, scores) = start.problems, start.scan
    merit = start.place(start.gamma, nearness(ratio(dense.abs2(scores), s)))
    chosen = np.argsort(-merit, 1)[:, : round(problems.n_rows)]
    first = Stack(problems, Supports(chosen, np.ones(chosen.shape), problems.floor))
    return exchange(chosen, first.mean, first.regression, tol)


def _error(stack: Stack) -> Array:
    """Return how far each problem is from the conditions of `sblkit.solvers.newton.newton`."""
    theta = ratio(dense.abs2(stack.mean), stack.gamma * (1.0 - stack.left))
    error = np.abs((theta - 1.0) * stack.active).max(1)
    error = np.maximum(error, ratio(*stack.outer[::-1]).max(1) - 1.0)
    slope = (stack.misfit / stack.noise - stack.spare) / np.maximum(stack.spare, 1.0)
    slope = np.where(stack.noise > stack.problems.floor, np.abs(slope), slope)
    return np.maximum(error, slope * stack.problems.learns_noise)


def _rounding(stack: Stack) -> Array:
    """Return the size of the rounding error in each cost."""
    return 8 * dense.EPSILON * (np.abs(stack.cost) + stack.problems.n_rows / stack.noise**0.5)
