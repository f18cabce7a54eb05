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
BLENDS = ((2.0, -1.0), (1.8, -0.8), (1.5, -0.45), (1.0, 0.01))

# With an error in q / s above this, the first two blends nearly always fail, and are skipped.
FAR = 0.5

# Added to the unit diagonal, so that columns that are exactly collinear can be factored.
RIDGE = 1e-12

# Levenberg's damping, per unit of error. It vanishes at the optimum, so convergence stays fast.
CAUTION = 0.03

# Rounds of pinning variables at their bounds, of which the first few may also release them.
PASSES, RELEASES = 10, 4

# Lengths tried along a step, and steps tried.
LENGTHS, TRIES = (1.0, 0.4), 5

# After a step fails the damping grows by this factor, to at least this much.
WARIER, WARY = 10.0, 1e-3

# Cancellation must leave the noise this share of the least information that it can have.
KEPT_INFORMATION = 0.01

# A noise variance within this factor of its floor is put on it, so that the search can end there.
SNAP = 1.01

# A step that gains this share of what its slope promises has met little curvature, and is doubled.
# With fewer variances than this, that seldom saves an iteration.
UNBENT, DOUBLED_FROM = 0.7, 64

# Noise that accounts for fewer measurements than this has vanished, and is lowered no further.
VANISHED = 1e-5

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
        noise_s, noise_q = state.noise_slopes()
        # The noise is one more variance, in units of its present value.
        noise_q = max(noise_q, dense.EPSILON * noise_s)
        least = noise_s / state.problem.n_rows
        fisher = _with_noise(fisher, s, noise_s, state.gamma, least * noise_s)
        information = _with_noise(
            information, q, noise_q, state.gamma, KEPT_INFORMATION * least * noise_q
        )
        s, q = np.append(s, noise_s), np.append(q, noise_q)
        lower[-1] = max(min(NOISE_FALL, noise_q / noise_s), NOISE_FLOOR / state.noise) - 1.0
        free[-1] = (lower[-1] < 0 and noise_s > VANISHED) or noise_q > noise_s
    unit = fisher.diagonal() ** -0.5
    balanced = unit * np.sqrt(s / np.maximum(q, dense.EPSILON * s))
    information = information * balanced * balanced[:, None]
    fisher, descent, bound = fisher * unit * unit[:, None], (q - s) * unit, lower / unit
    ceiling = state.cost + rounding(state)
    error = np.abs(np.maximum(descent, bound)[free]).max(initial=0.0)
    ridge = RIDGE + CAUTION * min(error, 1.0)

    def moved(step: Array) -> Conditional:
        gamma = np.maximum(value[:count] + step[:count], 0.0)
        noise = state.noise * (1.0 + max(step[-1], lower[-1])) if learning else state.noise
        return condition(subset, gamma, noise if noise > SNAP * NOISE_FLOOR else NOISE_FLOOR)

    for _ in range(TRIES):
        move = solve_box(information, fisher, descent, bound, free, ridge)
        ridge = max(WARIER * ridge, WARY)
        if move is None:
            continue
        move = np.where(move <= bound, lower, move * unit)
        for length in LENGTHS:
            trial = moved(length * move)
            if trial.cost >= ceiling:
                continue
            slope = dense.inner(q - s, move) if active >= DOUBLED_FROM else 0.0
            while state.cost - trial.cost > UNBENT * length * slope > rounding(state):
                length *= 2.0
                if (longer := moved(length * move)).cost >= trial.cost:
                    break
                trial = longer
            return trial
    return _safe_step(state, curvature, entrants)


def _with_noise(
    matrix: Array, slope: Array, noise_slope: float, gamma: Array, least: float
) -> Array:
    """Append the noise's row and column, which follow from ``C = A G A^H + noise I``.

    The corner is a difference that cancels when the noise is tiny, so it is kept above ``least``.
    """
    k, count = len(gamma), len(slope)
    edge = slope - dense.matvec(matrix[:, :k], gamma)
    full = np.empty((count + 1, count + 1))
    full[:count, :count], full[count, :count], full[:count, count] = matrix, edge, edge
    full[count, count] = max(noise_slope - dense.inner(gamma, edge[:k]), least)
    return full


def solve_box(
    information: Array,
    fisher: Array,
    descent: Array,
    lower: Array,
    free: Array,
    ridge: float = RIDGE,
) -> Array | None:
    """Minimise the quadratic model over the ``free`` variables, above ``lower``."""
    pinned = free & (descent < lower)
    for of_information, of_fisher in BLENDS[2 if ridge > FAR * CAUTION else 0 :]:
        hessian = of_information * information + of_fisher * fisher
        dense.diagonal(hessian)[:] += ridge
        move = _pivot(hessian, descent, lower, free, pinned)
        if move is not None:
            return move
    return None


def _pivot(
    hessian: Array, descent: Array, lower: Array, free: Array, pinned: Array
) -> Array | None:
    """Pin the variables that cross their bounds and release those that pull away, in rounds."""
    move = None
    for turn in range(PASSES):
        index = (free ^ pinned).nonzero()[0]
        factor = dense.cholesky(dense.submatrix(hessian, index))
        if factor is None:
            break
        target, holding = lower * pinned, np.count_nonzero(pinned)
        pull = descent - dense.matvec(hessian, target) if holding else descent
        target[index] = dense.cholesky_solve(factor, pull[index])
        move, changed = np.maximum(target, lower), target < lower
        if holding and turn < RELEASES:
            changed |= pinned & (descent > dense.matvec(hessian, target))
        if not np.count_nonzero(changed):
            break
        pinned = pinned ^ changed
    return move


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
