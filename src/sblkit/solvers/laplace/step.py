"""The Newton step of `newton_step`, with its bounds met exactly.

Columns of a kernel are nearly collinear, so most variances of a step end at zero, and pinning them
a few at a time loses the descent. Non-negative least squares does not, and it lets rival columns
compete within one step.
"""

import numpy as np
from scipy.optimize import nnls

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional, Curvature
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.solvers.newton_step import BLENDS, LENGTHS, newton_step, rounding

# Added to the unit diagonal, so that columns that are exactly collinear can be factored.
RIDGE = 1e-10

# Each pivot of the least squares problem frees or pins one variance; a few per variance suffice.
PIVOTS = 30


def bounded_step(state: Conditional, curvature: Curvature, entrants: Array) -> Conditional | None:
    """Return a state of lower cost, which may include ``entrants``; None if there is none."""
    subset, s, q, fisher, information = curvature
    active, free = len(state.gamma), np.concatenate([np.arange(len(state.gamma)), entrants])
    gamma = np.zeros(len(s))
    gamma[:active] = state.gamma
    if s[:active].min(initial=1.0) <= 0:
        # Rounding is all that is left of what these groups explain.
        return condition(state.subset, state.gamma * (s[:active] > 0), state.noise)
    free = free[s[free] > 0]
    if not len(free):
        return None
    if len(free) < len(s):
        s, q = s[free], q[free]
        fisher, information = dense.submatrix(fisher, free), dense.submatrix(information, free)
    unit = 1.0 / s
    balanced = (s * np.maximum(q, dense.EPSILON * s)) ** -0.5
    fisher, information = fisher * unit * unit[:, None], information * balanced * balanced[:, None]
    for of_information, of_fisher in BLENDS:
        hessian = of_information * information + of_fisher * fisher
        dense.diagonal(hessian)[:] += RIDGE
        if (factor := dense.cholesky(hessian)) is not None:
            break
    else:
        return newton_step(state, curvature, entrants)
    start = gamma[free]
    unbounded = start * s + dense.cholesky_solve(factor, q * unit - 1.0)
    if unbounded.min() < 0:
        unbounded = nnls(factor.T, dense.matvec(factor.T, unbounded), maxiter=PIVOTS * len(s))[0]
    end, ceiling = unbounded * unit, state.cost + rounding(state)
    for length in LENGTHS:
        gamma[free] = (1.0 - length) * start + length * end
        trial = condition(subset, gamma, state.noise)
        if trial.cost < ceiling:
            return trial
    return newton_step(state, curvature, entrants)
