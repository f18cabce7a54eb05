"""The flat prior where a learned noise has vanished.

Every local optimum then fits the data exactly, with no more columns than rows. Newton steps creep
from one such vertex to the next; the exchange step of the simplex method jumps there.
"""

import numpy as np

from sblkit.inference.condition import condition, condition_on
from sblkit.inference.conditional import Conditional
from sblkit.inference.subset import Subset
from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.admission import ratio

# A learned noise that accounts for less than this share of the measurements is on its way to zero.
# Jumping sooner is faster, but ends at a worse optimum.
VANISHING = 0.08

# The exchanges keep a table as large as the dictionary, of at most this many entries.
MOST_ENTRIES = 2**24


def is_vanishing(state: Conditional) -> bool:
    """Whether the noise is on its way to zero, in a problem that `best_vertex` can finish."""
    problem, (m, n) = state.problem, state.problem.dictionary.shape
    plain = problem.groups.count == n and problem.data.shape[1] == 1 and m * n <= MOST_ENTRIES
    learns = problem.noise is None and problem.n_rows <= m and problem.n_rows < n
    return plain and learns and state.noise_slopes()[0] < VANISHING * problem.n_rows


def best_vertex(state: Conditional, tol: float) -> Conditional:
    """Return an exact fit near ``state`` that no column would enter, unless its cost is higher."""
    problem, n = state.problem, state.problem.groups.count
    merit = nearness(ratio(state.scan_q(), state.scan_s()))
    merit[state.subset.chosen] = state.gamma
    chosen = np.argsort(-merit, kind="stable")[: round(problem.n_rows)]
    first = condition(Subset(problem, chosen), np.ones(len(chosen)), NOISE_FLOOR)
    regression = first.regress(problem.dictionary.columns(np.arange(n)))
    gamma = exchange(chosen[None], first.mean.T, regression[None], tol)[0]
    vertex = condition_on(problem, gamma, NOISE_FLOOR)
    return vertex if vertex.cost < state.cost else state


def nearness(theta: Array) -> Array:
    """Rank inactive columns by how near they are to entering, and below every variance."""
    return -1.0 / (1.0 + theta)


def exchange(chosen: Array, mean: Array, regression: Array, tol: float) -> Array:
    """Return the (P, n) gamma of the best vertex near each of P.

    A vertex is its ``chosen`` columns and their ``mean``, both (P, k), and the (P, k, n)
    ``regression`` of every column on them. The caller must check each answer.
    """
    (count, k, n), mean = regression.shape, mean.copy()
    rows, gamma = np.arange(count), np.zeros((count, n))
    # A dependent vertex gives infinities.
    with np.errstate(all="ignore"):
        # Entry (i, j) is the share of coefficient i that a unit of column j would replace.
        table = regression / mean[:, :, None]
        # About one column in ten is exchanged, so k rounds are ample.
        for left in range(k, -1, -1):
            theta = ratio(dense.abs2(table.sum(1)), stacks.column_energy(table))
            going = (theta.max(1) > 1.0 + tol) & (left > 0)
            gamma[rows[~going, None], chosen[~going]] = dense.abs2(mean[~going])
            if not going.any():
                break
            entrant = theta.argmax(1)[going]
            if not going.all():
                rows, chosen, mean, table = (each[going] for each in (rows, chosen, mean, table))
            _pivot(chosen, mean, table, entrant)
    return np.nan_to_num(gamma, posinf=0.0)


def _pivot(chosen: Array, mean: Array, table: Array, entrant: Array) -> None:
    """Put each ``entrant`` in the place where it lowers the cost most."""
    each = np.arange(len(table))
    share = table[each, :, entrant]
    # In place of column i it multiplies coefficient l by factor[i, l], and adds their log to L.
    factor = 1.0 - share[:, None, :] / share[:, :, None] + np.eye(share.shape[1])
    place = each, np.nan_to_num(np.abs(factor.prod(2)), nan=np.inf).argmin(1)
    factor, row = factor[place], table[place]
    table -= np.einsum("pi,pj->pij", 1.0 - factor, row)
    table /= factor[:, :, None]
    mean *= factor
    chosen[place], mean[place] = entrant, 1.0 / share[place]
