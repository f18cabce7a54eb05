"""Local descent on the exact cost, in the variances, the noise and the correlation together."""

import math
from collections.abc import Generator, Iterator
from itertools import islice

import numpy as np

from sblkit.inference.correlated.prior import CorrelatedPrior, Derivatives, Point
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.solvers.admission import Scout, entry_bar, entry_gain, ratio, unrivalled
from sblkit.solvers.correlated.step import (
    LARGEST_CORRELATION,
    determined,
    stationarity,
    steps_from,
    turn_between,
)
from sblkit.solvers.newton_step import rounding
from sblkit.solvers.sparse.moves import NOTHING
from sblkit.solvers.sparse.priced import objective, price_after

# The share of a candidate that is taken to differ from noise, at the least.
LEAST_UNLIKE = 0.2

# This error in the optimality conditions is small enough to judge a support by.
ROUGH = 0.2

# Near the optimum, steps can go back and forth within the cost's rounding error, or creep along a
# level valley. A descent has arrived if this many steps together gain under its tolerance in nats.
PATIENCE = 10


def worth(point: Point, derivatives: Derivatives) -> Array:
    """Return what each active group takes off the cost, and what each candidate would.

    A group is taken as ``s^2 / metric`` independent directions of equal strength.
    """
    k, (_, s, q, metric, _) = len(point.state.gamma), derivatives
    s, curvature = s[:-2], metric.diagonal()[:-2]
    theta, directions = ratio(q[:-2], s), ratio(s * s, curvature)
    left = (1.0 - determined(point, derivatives)).clip(dense.EPSILON, 1.0)
    staying = theta[:k] * (1.0 - left) / left + np.log(left)
    entering = entry_gain(theta[k:])
    if point.state.problem.noise is None and metric[-2, -2] > 0:
        # A learned noise has taken up part of a missing group, and would give that back.
        alike = ratio(metric[-2, k:-2] ** 2, curvature[k:] * metric[-2, -2])
        entering /= (1.0 - alike).clip(LEAST_UNLIKE, 1.0)
    return directions * np.append(staying, entering)


def level(point: Point, priced: bool) -> float:
    """Return J in nats. The sparse prior is uniform in the correlation, which keeps it off ±1."""
    if not priced:
        return point.state.problem.weight * point.cost
    return objective(point.state) - math.log(1.0 - point.correlation**2)


def _derivatives(prior: CorrelatedPrior, point: Point, candidates: Array) -> Derivatives:
    """Return the derivatives of the priced `level`."""
    derivatives = prior.derivatives(point, candidates)
    s, metric = derivatives.s.copy(), derivatives.metric.copy()
    s[-1] += 2.0 * point.correlation / prior.problem.weight
    metric[-1, -1] += 2.0 * (1.0 - point.correlation**2) / prior.problem.weight
    return derivatives._replace(s=s, metric=metric)


def _leading(positions: Array, merit: Array, metric: Array) -> Array:
    """Return ``positions``, best first, without those that have a better rival."""
    positions = positions[np.argsort(-merit[positions], kind="stable")]
    if len(positions) < 2:
        return positions
    return positions[unrivalled(np.abs(dense.submatrix(metric, positions)))]


def _trades(
    prior: CorrelatedPrior, point: Point, own: Derivatives, scout: Scout, exact: bool
) -> Iterator[Point]:
    """Yield changes of support that should lower J, the boldest first."""
    state, k, value = point.state, len(point.state.gamma), worth(point, own)
    leavers = _leading((value < price_after(state, k - 1)).nonzero()[0], -value, own.metric)
    for some in (leavers, leavers[:1])[: len(leavers)]:
        yield from islice(steps_from(prior, point, own, NOTHING, some), 1)
    price = price_after(state, k)
    bar = entry_bar(LEAST_UNLIKE * price / prior.problem.groups.largest)
    candidates = scout.candidates(state, bar, exact)
    if len(candidates):
        wider = _derivatives(prior, point, candidates)
        value = worth(point, wider)
        entrants = _leading(k + (value[k:] > price).nonzero()[0], value, wider.metric)
        for some in (entrants, entrants[:1])[: len(entrants)]:
            yield from islice(steps_from(prior, point, wider, some, NOTHING), 1)


def _first_below(trials: Iterator[Point], point: Point, priced: bool, slack: float) -> Point | None:
    """Return the first trial that improves on ``point``, give or take ``slack`` rounding errors."""
    state = point.state
    ceiling = level(point, priced) + slack * state.problem.weight * rounding(state)
    return next((trial for trial in trials if level(trial, priced) < ceiling), None)


def _arrived(levels: list[float], point: Point, error: float, tol: float) -> bool:
    """Whether ``point`` is as good as can be told, given the level at every step so far."""
    if error <= tol or error > ROUGH or len(levels) <= PATIENCE:
        return error <= tol
    least = max(tol, point.state.problem.weight * rounding(point.state))
    return levels[-1 - PATIENCE] - levels[-1] <= least


def descend_priced(
    prior: CorrelatedPrior, point: Point, tol: float, trading: bool = True
) -> Generator[Point, None, Point]:
    """Yield points until the last, which is returned: no single trade improves its support."""
    scout, searched, levels = Scout(prior.problem), np.array([-1]), []
    point, turn = Point(point.state, point.correlation), 0.0
    while True:
        own, following = _derivatives(prior, point, NOTHING), None
        error, chosen = stationarity(point, own), point.state.subset.chosen
        levels.append(level(point, True))
        arrived = _arrived(levels, point, error, tol)
        # Far from the optimum, what the other variables gain in a step would hide a bad trade.
        if trading and (arrived or (error <= ROUGH and not np.array_equal(chosen, searched))):
            trades, searched = _trades(prior, point, own, scout, arrived), chosen
            following = _first_below(trades, point, True, -1.0)
        if following is None and not arrived:
            steps = steps_from(prior, point, own, NOTHING, NOTHING, turn)
            following = _first_below(steps, point, True, 1.0)
        if following is None:
            return point._replace(converged=arrived)
        yield point
        point, turn = following, turn_between(point, following)


def descend_flat(prior: CorrelatedPrior, point: Point, tol: float) -> Generator[Point, None, Point]:
    """Yield points until the last, which is returned: optimal to ``tol`` in every variable."""
    scout, arrived, levels = Scout(prior.problem), False, [level(point, False)]
    point, turn = Point(point.state, point.correlation), 0.0
    while True:
        k = len(point.state.gamma)
        wider = prior.derivatives(point, scout.candidates(point.state, 1.0 + tol, arrived))
        theta = ratio(wider.q[:-2], wider.s[:-2])
        entrants = _leading(k + (theta[k:] > 1.0 + tol).nonzero()[0], theta, wider.metric)
        error = (theta[entrants] - 1.0).max(initial=stationarity(point, wider))
        arrived = _arrived(levels, point, error, tol)
        if arrived and not scout.exact:
            continue
        steps = steps_from(prior, point, wider, entrants, NOTHING, turn)
        following = None if arrived else _first_below(steps, point, False, 1.0)
        if following is None:
            return point._replace(converged=arrived)
        yield point
        point, turn = following, turn_between(point, following)
        levels.append(level(point, False))


def turned(prior: CorrelatedPrior, point: Point, stride: float) -> Point:
    """Walk atanh of the correlation downhill in strides. The variances keep their proportions."""

    def scaled(point: Point) -> Point:
        # The data fix the innovations best, whose share of a variance depends on the correlation.
        state, (s, q) = point.state, point.state.slopes()
        gamma = state.gamma * dense.inner(state.gamma, q) / dense.inner(state.gamma, s)
        return prior.at(state.subset.chosen, gamma, state.noise, point.correlation)

    best = first = scaled(point)
    for step in stride, -stride:
        while abs(rho := math.tanh(math.atanh(best.correlation) + step)) < LARGEST_CORRELATION:
            state = best.state
            trial = scaled(prior.at(state.subset.chosen, state.gamma, state.noise, rho))
            if level(trial, True) >= level(best, True):
                break
            best = trial
        if best is not first:
            break
    return best
