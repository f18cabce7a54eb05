"""The flat prior where the noise has vanished, for each problem of a stack.

Every local optimum then fits the data exactly, with no more columns than rows. Newton steps creep
from one such vertex to the next; the exchange step of the simplex method jumps there.
"""

import numpy as np

from sblkit.inference.stacked.problems import Supports
from sblkit.inference.stacked.stack import Stack
from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array
from sblkit.solvers.admission import ratio

# Most problems need about four exchanges, and hardly any this many.
MOST_PIVOTS = 20


def best_vertex(start: Stack, tol: float) -> Array:
    """Return the (P, n) gamma of an exact fit near ``start`` that no column would enter."""
    problems, (s, scores) = start.problems, start.scan
    # The first vertex has the active columns, and those that are nearest to entering.
    merit = start.place(start.gamma, -1.0 / (1.0 + ratio(dense.abs2(scores), s)))
    chosen = np.argsort(-merit, 1)[:, : round(problems.n_rows)]
    first = Stack(problems, Supports(chosen, np.ones(chosen.shape), problems.floor))
    rows, gamma, mean = np.arange(len(s)), np.zeros_like(s), first.mean
    # A dependent vertex gives infinities here. The caller checks every answer.
    with np.errstate(all="ignore"):
        # Entry (i, j) is the share of coefficient i that a unit of column j would replace.
        table = first.regression / mean[:, :, None]
        for turn in range(MOST_PIVOTS):
            theta = ratio(dense.abs2(table.sum(1)), stacks.column_energy(table))
            going = (theta.max(1) > 1.0 + tol) & (turn < MOST_PIVOTS - 1)
            gamma[rows[~going, None], chosen[~going]] = dense.abs2(mean[~going])
            if not going.any():
                break
            entrant = theta.argmax(1)[going]
            if not going.all():
                rows, chosen, mean, table = (each[going] for each in (rows, chosen, mean, table))
            _exchange(chosen, mean, table, entrant)
    return np.nan_to_num(gamma, posinf=0.0)


def _exchange(chosen: Array, mean: Array, table: Array, entrant: Array) -> None:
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
