"""A last start for the sparse search: fit the data exactly, with as few columns as will do.

Near the limit of recovery, a learned noise variance offers an easy way out, and both the local
search and propagation may take it. EM without noise has no such way. It must be EM: the faster
rules commit too early, and recover fewer signals.
"""

from collections.abc import Generator
from typing import TypeVar

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.inference.subset import Subset
from sblkit.linalg.dense import Array
from sblkit.model.problem import Problem
from sblkit.solvers.textbook import em_rule

T = TypeVar("T")

# The noise variance is held at this share of the data's power.
QUIET = 1e-9

# A group is dropped once its variance falls below this share of the mean.
SPENT = 1e-4

# An exact fit tells of a support only if it needs fewer columns than this share of the rows.
MOST_LOAD = 0.9

# Recovery, if it comes, usually takes half to two thirds as many iterations.
MOST_ITERATIONS = 100

# In case there is noise after all, the strongest columns, up to this share of the rows, are a
# start too, with this share of the data's power as noise.
THINNED_LOAD, THINNED_NOISE = 0.4, 0.01

# The search is a long shot, so it is made only up to this many multiplications an iteration.
MOST_WORK = 5e6

# Where more coefficients than this share each variance, the other starts find nearly all it would.
MOST_SHARED = 2


def worth_trying(problem: Problem) -> bool:
    """Whether the problem is wide and small, and may have no noise."""
    m, n = problem.dictionary.shape
    is_lean = problem.data.shape[1] * problem.groups.largest <= MOST_SHARED
    return is_lean and m < n and m * m * n <= MOST_WORK and (problem.noise or 0.0) <= QUIET


def exact_fit(subset: Subset, beat: T) -> Generator[T, None, Conditional | None]:
    """Run EM from all of ``subset``, and return the state if it becomes sparse."""
    rows, n = subset.problem.n_rows, subset.columns.shape[1]
    state = condition(subset, np.full(subset.groups.count, rows / n), QUIET)
    for _ in range(MOST_ITERATIONS):
        yield beat
        gamma = em_rule(state)[0]
        state = condition(state.subset, gamma * (gamma > SPENT * gamma.mean()), QUIET)
        if len(state.mean) < MOST_LOAD * rows:
            return state
    return None


def starts_from(exact: Conditional) -> list[tuple[Array, float]]:
    """Return a gamma and a noise variance for data without noise, and for data with a little."""
    problem, gamma = exact.problem, exact.full_gamma()
    order = np.argsort(-gamma, kind="stable")
    thinned = gamma.copy()
    thinned[order[np.cumsum(problem.groups.sizes[order]) > THINNED_LOAD * problem.n_rows]] = 0.0
    return [(gamma, problem.noise or QUIET), (thinned, problem.noise or THINNED_NOISE)]
