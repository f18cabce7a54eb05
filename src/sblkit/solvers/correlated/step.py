"""One damped Newton step on the variances, the noise and a correlation together."""

import math
from collections.abc import Iterator

import numpy as np

from sblkit.inference.correlated.prior import CorrelatedPrior, Derivatives, Point
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.newton_step import solve_box

# Beyond this the correlation matrix is too near singular to solve with accurately.
LARGEST_CORRELATION = 1.0 - 1e-8

# The most that atanh of the correlation moves in a step, since the cost is not quadratic in it.
LONGEST_TURN = 0.7

# The noise, or a group of which the data remove more than a firm share, falls by at most this
# factor in a step, unless q / s asks for more.
FALL = 0.1
FIRM = 0.5

# The noise has vanished when it accounts for less than this many of the measurements.
VANISHED_NOISE = 1e-2

# Below this many it stops falling, since the next steps would be decided by rounding.
NEGLIGIBLE_NOISE = 1e-6

# A step has bounced if it takes back about as much as the last turn, to within this factor.
BOUNCE = 0.3

# The Hessian is a better guide than the metric once the optimality conditions hold this well.
NEAR = 0.25

# Added to the unit diagonal of the metric in turn. The last steps follow the gradient. The first
# is a multiple of the error, because far from the optimum an undamped step mostly overshoots.
CAUTION = 0.3
DAMPINGS = (0.5, 3.0, 20.0, 1e2, 1e3, 1e5)


def movable(point: Point, derivatives: Derivatives) -> Array:
    """Mark the variables that are active and not pressed against a bound."""
    state, (_, s, q, metric, _) = point.state, derivatives
    free = np.arange(len(s)) < len(state.gamma)
    can_fall = state.noise > NOISE_FLOOR and s[-2] > NEGLIGIBLE_NOISE
    free[-2] = state.problem.noise is None and (can_fall or q[-2] > max(s[-2], NEGLIGIBLE_NOISE**2))
    outward = (q[-1] - s[-1]) * point.correlation > 0
    free[-1] = not (outward and abs(point.correlation) >= LARGEST_CORRELATION)
    free[-1] &= metric[-1, -1] > 0
    return free


def stationarity(point: Point, derivatives: Derivatives) -> float:
    """Return the largest relative error in the optimality conditions of the movable variables."""
    _, s, q, metric, _ = derivatives
    # A noise that explains next to nothing has nothing to gain by falling, but may by rising.
    size = np.append(s[:-2], [s[-2] if q[-2] > s[-2] else max(s[-2], 1.0), max(metric[-1, -1], 1)])
    free = movable(point, derivatives)
    return float((np.abs(q - s)[free] / size[free]).max(initial=0.0))


def determined(point: Point, derivatives: Derivatives) -> Array:
    """Return the share of each active group's variance that the data remove, where they see it."""
    k = len(point.state.gamma)
    return point.state.gamma * derivatives.metric.diagonal()[:k] / derivatives.s[:k]


def steps_from(
    prior: CorrelatedPrior,
    point: Point,
    derivatives: Derivatives,
    entrants: Array,
    leavers: Array,
    last_turn: float = 0.0,
) -> Iterator[Point]:
    """Yield ever more cautious steps, in which ``entrants`` may grow and ``leavers`` are gone.

    ``last_turn`` is how far the step before moved atanh of the correlation.
    """
    state, (subset, s, q, metric, hessian) = point.state, derivatives
    k, gamma, least = len(state.gamma), np.zeros(len(s) - 2), np.zeros(len(s) - 2)
    gamma[:k] = state.gamma
    # The cost soars if a well determined group vanishes, which no quadratic model foresees.
    firm = determined(point, derivatives) > FIRM
    least[:k] = firm * state.gamma * np.minimum(FALL, q[:k] / s[:k])
    free = movable(point, derivatives)
    free[entrants], free[leavers] = True, False
    descent = q - s + dense.matvec(metric[:, leavers], gamma[leavers])
    gamma[leavers] = least[leavers] = 0.0
    fall = max(min(FALL, q[-2] / s[-2]), NOISE_FLOOR / state.noise)
    size = np.maximum(metric.diagonal(), dense.EPSILON * s * s)
    size[-1] = max(size[-1], abs(descent[-1]))
    vanished = s[-2] < VANISHED_NOISE
    if vanished:
        # Rounding has taken its curvature, so the noise moves alone, by a fixed factor.
        size[-2] = FALL * abs(descent[-2])
    unit = np.where(size > 0, size, 1.0) ** -0.5
    bound = np.append(least - gamma, [fall - 1.0, -LONGEST_TURN]) / unit
    # The box solver knows only lower bounds, so the correlation counts against its gradient.
    unit[-1] *= -math.copysign(1.0, descent[-1])
    error = stationarity(point, derivatives)
    models = [(metric, damping) for damping in (CAUTION * min(error, 1.0), *DAMPINGS)]
    if hessian is not None and not len(leavers) and error < NEAR:
        models.insert(0, (hessian(), 0.0))
    for matrix, damping in models:
        model = matrix * unit * unit[:, None]
        model[-1, -1] += 1.0 - metric[-1, -1] * unit[-1] ** 2
        if vanished:
            model[-2], model[:, -2], model[-2, -2] = 0.0, 0.0, 1.0
        dense.diagonal(model)[:] += damping
        move = solve_box(model, model, descent * unit, bound, free)
        if move is None:
            continue
        undone = last_turn and -move[-1] * unit[-1] / last_turn
        if BOUNCE < undone < 1.0 / BOUNCE and not len(entrants):
            # The metric is too flat, and steps that go on bouncing would add up to this one.
            move = move / (1.0 + undone)
        trial = np.where(move[:-2] > bound[:-2], gamma + move[:-2] * unit[:-2], least)
        noise = state.noise * (fall if move[-2] <= bound[-2] else 1.0 + move[-2] * unit[-2])
        noise = state.problem.noise or (noise if noise > 1.01 * NOISE_FLOOR else NOISE_FLOOR)
        turn = min(max(move[-1] * unit[-1], -LONGEST_TURN), LONGEST_TURN)
        correlation = math.tanh(math.atanh(point.correlation) + turn)
        correlation = min(max(correlation, -LARGEST_CORRELATION), LARGEST_CORRELATION)
        kept = trial > 0
        yield prior.at(subset.chosen[kept], trial[kept], noise, correlation if kept.any() else 0.0)


def turn_between(point: Point, following: Point) -> float:
    """Return the change in atanh of the correlation."""
    return math.atanh(following.correlation) - math.atanh(point.correlation)
