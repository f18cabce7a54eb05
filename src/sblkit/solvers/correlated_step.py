"""One damped Newton step on the variances, the noise and a correlation together."""

import math
from collections.abc import Iterator

import numpy as np

from sblkit.inference.correlated import CorrelatedPrior, Derivatives, Point
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.newton_step import NOISE_FALL, solve_box

# Beyond this the correlation matrix is too near singular to solve with accurately.
LARGEST_CORRELATION = 0.9999

# The most that atanh of the correlation moves in a step, since the cost is not quadratic in it.
LONGEST_TURN = 0.7

# Added to the unit diagonal of the metric in turn. The last steps follow the gradient.
DAMPINGS = (0.0, 0.1, 1.0, 10.0, 1e2, 1e3, 1e5)


def movable(point: Point, derivatives: Derivatives) -> Array:
    """Mark the variables that are active and not pressed against a bound."""
    state, (_, s, q, metric) = point.state, derivatives
    free = np.arange(len(s)) < len(state.gamma)
    free[-2] = state.problem.noise is None and (state.noise > NOISE_FLOOR or q[-2] > s[-2])
    outward = (q[-1] - s[-1]) * point.correlation > 0
    free[-1] = not (outward and abs(point.correlation) >= LARGEST_CORRELATION)
    free[-1] &= metric[-1, -1] > 0
    return free


def stationarity(point: Point, derivatives: Derivatives) -> float:
    """Return the largest relative error in the optimality conditions of the movable variables."""
    _, s, q, metric = derivatives
    size = np.append(s[:-2], [max(s[-2], 1.0), max(metric[-1, -1], 1.0)])
    free = movable(point, derivatives)
    return float((np.abs(q - s)[free] / size[free]).max(initial=0.0))


def steps_from(
    prior: CorrelatedPrior, point: Point, derivatives: Derivatives, entrants: Array, leavers: Array
) -> Iterator[Point]:
    """Yield ever more cautious steps, in which ``entrants`` may grow and ``leavers`` are gone."""
    state, (subset, s, q, metric) = point.state, derivatives
    gamma = np.zeros(len(s) - 2)
    gamma[: len(state.gamma)] = state.gamma
    free = movable(point, derivatives)
    free[entrants], free[leavers] = True, False
    descent = q - s + dense.matvec(metric[:, leavers], gamma[leavers])
    gamma[leavers] = 0.0
    fall = max(min(NOISE_FALL, q[-2] / s[-2]), NOISE_FLOOR / state.noise)
    lower = np.append(-gamma, [fall - 1.0, -LONGEST_TURN])
    # The box solver knows only lower bounds, so the correlation counts against its gradient.
    unit = np.maximum(metric.diagonal(), dense.EPSILON * np.abs(s) ** 2)
    unit = np.where(unit > 0, unit, 1.0) ** -0.5
    bound = lower / unit
    unit[-1] *= -math.copysign(1.0, descent[-1])
    for damping in DAMPINGS:
        hessian = metric * unit * unit[:, None]
        dense.diagonal(hessian)[:] = 1.0 + damping
        move = solve_box(hessian, hessian, descent * unit, bound, free)
        if move is None:
            continue
        trial = np.where(move[:-2] > bound[:-2], gamma + move[:-2] * unit[:-2], 0.0)
        noise = state.noise * (fall if move[-2] <= bound[-2] else 1.0 + move[-2] * unit[-2])
        noise = state.problem.noise or (noise if noise > 1.01 * NOISE_FLOOR else NOISE_FLOOR)
        turn = min(max(move[-1] * unit[-1], -LONGEST_TURN), LONGEST_TURN)
        correlation = math.tanh(math.atanh(point.correlation) + turn)
        correlation = min(max(correlation, -LARGEST_CORRELATION), LARGEST_CORRELATION)
        kept = trial > 0
        yield prior.at(subset.chosen[kept], trial[kept], noise, correlation if kept.any() else 0.0)
