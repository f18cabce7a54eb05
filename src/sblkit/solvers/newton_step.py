"""One projected Newton step on the variances of a working set, and on the noise if it is learned.

The Hessian is ``2 information - fisher``. Far from the optimum it is a poor guide, so the
information is rescaled to what it would be if ``q = s``. The step is then exact for orthogonal
columns from any distance, and still becomes Newton's at the optimum.
"""

import math

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional, Curvature
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.textbook import apply_rule, convex_rule

# Weights of (information, fisher), tried in turn until the matrix is positive definite.
BLENDS = ((2.0, -1.0), (1.5, -0.45), (1.0, 0.01))

# Added to the unit diagonal, so that columns that are exactly collinear can be factored.
RIDGE = 1e-12

# Rounds of pinning variables at their bounds, and lengths tried along the step.
PASSES = 6
LENGTHS = (1.0, 0.5, 0.2, 0.05, 0.01)

# The noise variance falls by at most this factor in a step, unless the residual asks for more.
NOISE_FALL = 0.1


def rounding(state: Conditional) -> float:
    """Return the size of the rounding error in the cost."""
    return 8 * dense.EPSILON * (abs(state.cost) + state.problem.n_rows / math.sqrt(state.noise))


def newton_step(state: Conditional, curvature: Curvature, entrants: Array) -> Conditional | None:
    """Return a state of lower cost, which may include ``entrants``; None if there is none."""
    subset, s, q, fisher, information = curvature
    active, count = len(state.gamma), len(s)
    learning = state.problem.noise is None
    value = np.zeros(count + learning)
    value[:active] = state.gamma
    lower, free = -value, value > 0
    free[entrants] = True
    if learning:
        # The noise is one more variance, in units of its present value.
        noise_s, noise_q = state.noise_slopes()
        noise_q = max(noise_q, dense.EPSILON * noise_s)
        fisher = _with_noise(fisher, s, noise_s, state.gamma)
        information = _with_noise(information, q, noise_q, state.gamma)
        s, q = np.append(s, noise_s), np.append(q, noise_q)
        lower[-1] = max(min(NOISE_FALL, noise_q / noise_s), NOISE_FLOOR / state.noise) - 1.0
        free[-1] = lower[-1] < 0 or noise_q > noise_s
    unit = fisher.diagonal() ** -0.5
    balanced = unit * np.sqrt(s / np.maximum(q, dense.EPSILON * s))
    move = solve_box(
        information * balanced * balanced[:, None],
        fisher * unit * unit[:, None],
        (q - s) * unit,
        lower / unit,
        free,
    )
    ceiling = state.cost + rounding(state)
    if move is not None:
        move = np.where(move <= lower / unit, lower, move * unit)
        for length in LENGTHS:
            gamma = np.maximum(value[:count] + length * move[:count], 0.0)
            noise = state.noise * (1.0 + length * move[-1]) if learning else state.noise
            trial = condition(subset, gamma, noise if noise > 1.01 * NOISE_FLOOR else NOISE_FLOOR)
            if trial.cost < ceiling:
                return trial
    return _safe_step(state, curvature, entrants)


def _with_noise(matrix: Array, slope: Array, noise_slope: float, gamma: Array) -> Array:
    """Append the noise's row and column, which follow from ``C = A G A^H + noise I``."""
    k, count = len(gamma), len(slope)
    edge = np.maximum(slope - dense.matvec(matrix[:, :k], gamma), 0.0)
    full = np.empty((count + 1, count + 1))
    full[:count, :count], full[count, :count], full[:count, count] = matrix, edge, edge
    full[count, count] = max(noise_slope - dense.inner(gamma, edge[:k]), 1e-10 * noise_slope)
    return full


def solve_box(
    information: Array, fisher: Array, descent: Array, lower: Array, free: Array
) -> Array | None:
    """Minimise the quadratic model above ``lower``, by pinning the variables that cross it."""
    for of_information, of_fisher in BLENDS:
        hessian = of_information * information + of_fisher * fisher
        dense.diagonal(hessian)[:] += RIDGE
        move, index, pull = np.zeros(len(free)), free.nonzero()[0], descent
        for _ in range(PASSES):
            block = hessian if len(index) == len(free) else dense.submatrix(hessian, index)
            factor = dense.cholesky(block)
            if factor is None:
                break
            solution = dense.cholesky_solve(factor, pull[index])
            crossed = solution < lower[index]
            move[index] = np.maximum(solution, lower[index])
            if not crossed.any():
                return move
            index = index[~crossed]
            pinned = move.copy()
            pinned[index] = 0.0
            pull = descent - dense.matvec(hessian, pinned)
        else:
            return move
    return None


def _safe_step(state: Conditional, curvature: Curvature, entrants: Array) -> Conditional | None:
    """Return the best of the moves that cannot raise the cost: a bound, or one variance alone."""
    trials = [apply_rule(convex_rule, state)]
    movable = np.concatenate([np.arange(len(state.gamma)), entrants])
    if len(movable):
        gamma = np.zeros(len(curvature.s))
        gamma[: len(state.gamma)] = state.gamma
        fisher = curvature.fisher.diagonal()[movable]
        move = np.maximum((curvature.q - curvature.s)[movable] / fisher, -gamma[movable])
        best = (move * (curvature.q - curvature.s)[movable]).argmax()
        gamma[movable[best]] += move[best]
        trials.append(condition(curvature.subset, gamma, state.noise))
    trial = min(trials, key=lambda trial: trial.cost)
    return trial if trial.cost < state.cost else None
