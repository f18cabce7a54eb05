"""Learn the variances and one correlation.

The core's search proposes a support, with the correlation undone by a change of variables. From
there `descend` moves everything together on the exact cost, and trades groups at their price.
"""

import math
from collections.abc import Generator, Iterator
from itertools import islice

import numpy as np
from scipy.special import expit

from sblkit.inference.conditional import Conditional
from sblkit.inference.correlated import CorrelatedPrior, Derivatives, Point
from sblkit.inference.inclusion import FAINTEST, evidence_gain
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.autoregression import independent_share
from sblkit.model.problem import Problem
from sblkit.solvers.admission import Scout, entry_gain, ratio, unrivalled
from sblkit.solvers.correlated_step import stationarity, steps_from
from sblkit.solvers.driver import drive
from sblkit.solvers.newton_step import rounding
from sblkit.solvers.moves import NOTHING
from sblkit.solvers.priced import objective, price_after
from sblkit.solvers.select import SOLVERS, start
from sblkit.solvers.textbook import apply_rule, mackay_rule

# Up to this many groups it is quicker to start with all of them than to search for a support.
FEW = 16

# From there, this many fixed-point steps find the orders of magnitude of the variances.
WARM_UP = 3

# A start needs only its support to be right.
ROUGH = 0.1

# A second search is made if it can undo at least this correlation.
WORTH_UNDOING = 0.3


def _search(problem: Problem) -> Conditional:
    solver = SOLVERS["newton", "sparse"]
    first = start(problem, solver, "sparse", None, None)
    return drive(solver.steps(first, ROUGH), solver.max_iter).step.state


def _everything(problem: Problem) -> Conditional:
    state = start(problem, SOLVERS["mackay", "flat"], "flat", None, None)
    for _ in range(WARM_UP):
        state = apply_rule(mackay_rule, state)
    return state


def worth(point: Point, derivatives: Derivatives) -> Array:
    """Return what each active group takes off the cost, and what each candidate would.

    A group is taken as ``s^2 / metric`` independent directions of equal strength.
    """
    k, (_, s, q, metric) = len(point.state.gamma), derivatives
    s, curvature = s[:-2], metric.diagonal()[:-2]
    theta, directions = ratio(q[:-2], s), ratio(s * s, curvature)
    left = (1.0 - point.state.gamma * curvature[:k] / s[:k]).clip(dense.EPSILON, 1.0)
    staying = theta[:k] * (1.0 - left) / left + np.log(left)
    return directions * np.append(staying, entry_gain(theta[k:]))


def _objective(point: Point, priced: bool) -> float:
    """Return J in nats. The sparse prior is uniform in the correlation, which keeps it off ±1."""
    if not priced:
        return point.state.problem.weight * point.cost
    return objective(point.state) - math.log(1.0 - point.correlation**2)


def _derivatives(
    prior: CorrelatedPrior, point: Point, candidates: Array, priced: bool
) -> Derivatives:
    derivatives = prior.derivatives(point, candidates)
    if priced:
        derivatives.s[-1] += 2.0 * point.correlation / prior.problem.weight
        derivatives.metric[-1, -1] += 2.0 * (1.0 - point.correlation**2) / prior.problem.weight
    return derivatives


def _leading(positions: Array, merit: Array, metric: Array) -> Array:
    """Return ``positions``, best first, without those that have a better rival."""
    positions = positions[np.argsort(-merit[positions], kind="stable")]
    if len(positions) < 2:
        return positions
    return positions[unrivalled(np.abs(dense.submatrix(metric, positions)))]


def _trades(prior: CorrelatedPrior, point: Point, derivatives: Derivatives) -> Iterator[Point]:
    """Yield changes of support that should lower J, the boldest first."""
    k, value = len(point.state.gamma), worth(point, derivatives)
    weak = (value[:k] < price_after(point.state, k - 1)).nonzero()[0]
    strong = k + (value[k:] > price_after(point.state, k)).nonzero()[0]
    leavers, entrants = (
        _leading(weak, -value, derivatives.metric),
        _leading(strong, value, derivatives.metric),
    )
    for some in (leavers, leavers[:1])[: len(leavers)]:
        yield from islice(steps_from(prior, point, derivatives, NOTHING, some), 1)
    for some in (entrants, entrants[:1])[: len(entrants)]:
        yield from islice(steps_from(prior, point, derivatives, some, NOTHING), 1)


def descend(
    prior: CorrelatedPrior, point: Point, tol: float, priced: bool
) -> Generator[Point, None, Point]:
    """Yield points until the last, which is returned: optimal to ``tol``, or as near as can be."""
    groups, scout, exact = prior.problem.groups, Scout(prior.problem), False
    reachable = groups.total(prior.problem.dictionary.energy) > 0
    while True:
        state, k = point.state, len(point.state.gamma)
        if groups.count <= FEW:
            candidates = (reachable & (state.full_gamma() == 0)).nonzero()[0]
        else:
            candidates = scout.candidates(state, 1.0 + tol, exact)
        derivatives = _derivatives(prior, point, candidates, priced)
        optimal, entrants = stationarity(point, derivatives) <= tol, NOTHING
        level, slack = _objective(point, priced), prior.problem.weight * rounding(state)
        following = None
        if priced:
            trades = _trades(prior, point, derivatives)
            following = next((t for t in trades if _objective(t, priced) < level - slack), None)
        else:
            theta = ratio(derivatives.q[:-2], derivatives.s[:-2])
            entrants = _leading(k + (theta[k:] > 1.0 + tol).nonzero()[0], theta, derivatives.metric)
        if following is None and optimal and not len(entrants):
            if groups.count <= FEW or scout.exact:
                return point._replace(converged=True)
            exact = True
            continue
        if following is None:
            trials = steps_from(prior, point, derivatives, entrants, NOTHING)
            following = next((t for t in trials if _objective(t, priced) < level + slack), None)
        if following is None:
            return point
        yield point
        point, exact = following, False


def correlated_search(
    prior: CorrelatedPrior, first: Point | None, tol: float, priced: bool
) -> Iterator[Point]:
    """Learn everything, from the caller's ``first`` point if there is one."""
    if first is None and prior.problem.groups.count <= FEW:
        first = prior.searched(_everything, 0.0)
    if first is None:
        first = yield from descend(prior, prior.searched(_search, 0.0), ROUGH, True)
        correlation = prior.correlation_to_undo(first)
        if abs(correlation) >= WORTH_UNDOING:
            second = yield from descend(prior, prior.searched(_search, correlation), ROUGH, True)
            first = min(first, second, key=lambda point: _objective(point, True))
    yield (yield from descend(prior, first._replace(converged=False), tol, priced))


def inclusion(prior: CorrelatedPrior, point: Point) -> Array:
    """Return the probability that each group is non-zero, given the others.

    A group that entered would have the mean variance of the active ones.
    """
    state, problem = point.state, prior.problem
    k, count = len(state.gamma), problem.groups.count
    gain = np.zeros(count)
    if k < count:
        s = state.scan_s()
        directions = problem.groups.sizes * independent_share(point.correlation, prior.lengths)
        slab = max(state.gamma.sum() / max(k, 1), FAINTEST * state.noise / (2 * problem.weight))
        gain = directions * evidence_gain(slab, s / directions, state.scan_q() / directions)
        gain[s <= 0] = -np.inf
    gain[state.subset.chosen] = worth(point, prior.derivatives(point, NOTHING))
    return expit(math.log((k + 0.5) / (count - k + 0.5)) + problem.weight * gain)
