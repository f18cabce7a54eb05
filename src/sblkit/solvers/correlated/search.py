"""Learn the variances and one correlation.

The core's search proposes a support, with the correlation undone by a change of variables. From
there `descend` moves everything together on the exact cost, and trades groups at their price.
"""

import math
from collections import deque
from collections.abc import Generator, Iterator
from itertools import islice

import numpy as np
from scipy.special import expit

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.inference.correlated.prior import CorrelatedPrior, Derivatives, Point
from sblkit.inference.inclusion import FAINTEST, evidence_gain
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.autoregression import independent_share
from sblkit.model.noise import NOISE_FLOOR
from sblkit.model.problem import Problem
from sblkit.solvers.admission import Scout, entry_bar, entry_gain, ratio, unrivalled
from sblkit.solvers.correlated.step import determined, movable, stationarity, steps_from
from sblkit.solvers.driver import Step, drive
from sblkit.solvers.newton_step import rounding
from sblkit.solvers.select import SOLVERS, start
from sblkit.solvers.sparse.moves import NOTHING
from sblkit.solvers.sparse.priced import NEAR, descend, objective, price_after
from sblkit.solvers.textbook import apply_rule, mackay_rule

# Up to this many groups it is quicker to start with all of them than to search for a support.
FEW = 16

# From there, this many fixed-point steps find the orders of magnitude of the variances.
# The noise starts at a small share of the data's power, or it would smother the weak groups.
WARM_UP = 4
WARM_NOISE = 1e-3

# The share of a candidate that is taken to differ from noise, at the least.
LEAST_UNLIKE = 0.2

# This error in the optimality conditions is small enough to judge a support by.
ROUGH = 0.2

# Variances that differ by this factor, with none between them, are of different kinds, unless
# those above are spread over its square.
WIDE_GAP = 4.0

# The nats that such a gap costs, besides one for each group below it.
GAP_PRICE = 3.0

# A step has bounced if this share of the gradient is still there, reversed.
BOUNCE = 0.5

# Doubtful groups with less than this share of the variance are left to `_without_stragglers`.
SLIGHT = 0.01

# When starts are compared, each group pays a nat more, up to this many. A few groups that span all
# the rows can stand in for the noise at almost no cost.
SURCHARGE = 3

# A second search is made if it can undo this correlation, and the first left a group in doubt.
WORTH_UNDOING = 0.3

# Groups that barely stand out are chosen, and their variances fitted, on the same few measurements
# that set the noise. On held-out rows of simulated, ECG and image data, each cost about this many.
OVERFIT = 8.0


def _search(problem: Problem) -> Conditional:
    solver = SOLVERS["newton", "sparse"]
    first = start(problem, solver, "sparse", None, None)
    return drive(solver.steps(first, ROUGH), solver.max_iter).step.state


def _greedy(problem: Problem) -> Conditional:
    """The first stage of `_search`, which is most of its worth and little of its time."""

    def steps() -> Iterator[Step]:
        empty = start(problem, SOLVERS["newton", "sparse"], "sparse", None, None)
        yield (yield from descend(empty, ROUGH))

    return deque(steps(), 1)[0].state


def _everything(problem: Problem) -> Conditional:
    state = start(problem, SOLVERS["mackay", "flat"], "flat", None, WARM_NOISE)
    for _ in range(WARM_UP):
        state = apply_rule(mackay_rule, state)
    # Without noise, idle variances fall so fast that rounding would hide their slopes.
    alive = state.gamma > dense.EPSILON * state.gamma.max(initial=0.0)
    return state if alive.all() else condition(state.subset, state.gamma * alive, state.noise)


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


def _objective(point: Point, priced: bool) -> float:
    """Return J in nats. The sparse prior is uniform in the correlation, which keeps it off ±1."""
    if not priced:
        return point.state.problem.weight * point.cost
    return objective(point.state) - math.log(1.0 - point.correlation**2)


def _derivatives(prior: CorrelatedPrior, point: Point, candidates: Array) -> Derivatives:
    """Return the derivatives of the priced `_objective`."""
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
    ceiling = _objective(point, priced) + slack * state.problem.weight * rounding(state)
    return next((trial for trial in trials if _objective(trial, priced) < ceiling), None)


def descend_priced(
    prior: CorrelatedPrior, point: Point, tol: float, trading: bool = True
) -> Generator[Point, None, Point]:
    """Yield points until the last, which is returned: no single trade improves its support."""
    scout, searched = Scout(prior.problem), np.array([-1])
    while True:
        own, following = _derivatives(prior, point, NOTHING), None
        error, chosen = stationarity(point, own), point.state.subset.chosen
        # Far from the optimum, what the other variables gain in a step would hide a bad trade.
        due = error <= tol or (error <= ROUGH and not np.array_equal(chosen, searched))
        if trading and due:
            trades, searched = _trades(prior, point, own, scout, error <= tol), chosen
            following = _first_below(trades, point, True, -1.0)
        if following is None and error > tol:
            steps = steps_from(prior, point, own, NOTHING, NOTHING)
            following = _first_below(steps, point, True, 1.0)
        if following is None:
            return point._replace(converged=error <= tol)
        yield point
        point = following


def descend_flat(prior: CorrelatedPrior, point: Point, tol: float) -> Generator[Point, None, Point]:
    """Yield points until the last, which is returned: optimal to ``tol`` in every variable."""
    scout, exact, rose = Scout(prior.problem), False, False
    previous = np.zeros(prior.problem.groups.count + 2)
    while True:
        k = len(point.state.gamma)
        wider = prior.derivatives(point, scout.candidates(point.state, 1.0 + tol, exact))
        theta = ratio(wider.q[:-2], wider.s[:-2])
        entrants = _leading(k + (theta[k:] > 1.0 + tol).nonzero()[0], theta, wider.metric)
        exact = stationarity(point, wider) <= tol and not len(entrants)
        if exact and not scout.exact:
            continue
        # A step that overshoots by as much as it gains could go back and forth for ever.
        error, free = np.zeros(len(previous)), movable(point, wider)
        scaled = ratio(wider.q - wider.s, np.sqrt(np.abs(wider.metric.diagonal())))
        error[np.append(wider.subset.chosen, [-2, -1])[free]] = scaled[free]
        bounced = rose or dense.inner(error, previous) < -BOUNCE * dense.energy(previous)
        steps = islice(steps_from(prior, point, wider, entrants, NOTHING), int(bounced), None)
        following = None if exact else _first_below(steps, point, False, 1.0)
        if following is None:
            return point._replace(converged=exact)
        yield point
        point, rose, previous = following, following.cost >= point.cost, error


def _keeping(prior: CorrelatedPrior, point: Point, positions: Array) -> Point:
    """Keep the groups at ``positions``; a learned noise takes up what the others explained."""
    state, correlation = point.state, point.correlation if len(positions) else 0.0
    chosen, gamma = state.subset.chosen[positions], state.gamma[positions]
    trial = prior.at(chosen, gamma, state.noise, correlation)
    if state.problem.noise is not None:
        return trial
    return prior.at(chosen, gamma, max(mackay_rule(trial.state)[1], NOISE_FLOOR), correlation)


def _without_stragglers(prior: CorrelatedPrior, point: Point) -> Point:
    """Drop the groups below a wide gap in the variances, unless the evidence for them is clear.

    Chance gives a group a variance far below those of the real ones. In a signal that is only
    compressible, such gaps are rare. So a gap has a price.
    """
    state = point.state
    order = np.argsort(-state.gamma, kind="stable")
    gaps = state.gamma[order[:-1]] / state.gamma[order[1:]]
    best, least = point, _objective(point, True)
    spread = state.gamma.max(initial=0.0) / state.gamma[order[:-1]]
    for count in np.flatnonzero(gaps > np.maximum(WIDE_GAP, np.sqrt(spread))) + 1:
        trial = _keeping(prior, point, order[:count])
        level = _objective(trial, True) - GAP_PRICE - (len(order) - count)
        if level < least:
            best, least = trial, level
    return best


def _best_start(prior: CorrelatedPrior) -> Generator[Point, None, Point]:
    """Descend roughly from one start, and from a second if the first leaves groups in doubt."""
    few = prior.problem.groups.count <= FEW
    begun = prior.searched(_everything if few else _search, 0.0)
    first = yield from descend_priced(prior, begun, ROUGH)
    value = worth(first, prior.derivatives(first, NOTHING))
    gamma, doubtful = first.state.gamma, value < NEAR * price_after(first.state, 0)
    correlation = prior.correlation_to_undo(first)
    ends = [first, _keeping(prior, first, NOTHING)]
    # Started together, idle groups can share out the noise so that none of them pays for leaving.
    if few and gamma[doubtful].sum() > SLIGHT * gamma.sum():
        ends.append((yield from descend_priced(prior, prior.searched(_greedy, correlation), ROUGH)))
    elif not few and (doubtful.any() or not len(gamma)) and abs(correlation) >= WORTH_UNDOING:
        ends.append((yield from descend_priced(prior, prior.searched(_search, correlation), ROUGH)))
    return min(ends, key=lambda end: _objective(end, True) + min(len(end.state.gamma), SURCHARGE))


def correlated_search(
    prior: CorrelatedPrior, first: Point | None, tol: float, priced: bool
) -> Iterator[Point]:
    """Learn everything, from the caller's ``first`` point if there is one."""
    if first is None:
        first = yield from _best_start(prior)
    refine = descend_priced if priced else descend_flat
    last = yield from refine(prior, first._replace(converged=False), tol)
    if priced and (trimmed := _without_stragglers(prior, last)) is not last:
        last = yield from descend_priced(prior, trimmed, tol, trading=False)
    yield last


def optimism(prior: CorrelatedPrior, point: Point) -> float:
    """Return the factor by which the learned variances understate the error.

    A group counts by its posterior std over its prior std, so a clear support costs nothing.
    """
    own = prior.derivatives(point, NOTHING)
    doubt = np.sqrt((1.0 - determined(point, own)).clip(0.0, 1.0)).sum()
    # The number of measurements that only the noise and the weakest groups explain.
    quiet = 2 * prior.problem.weight * ratio(own.s**2, own.metric.diagonal())[-2]
    return 1.0 + OVERFIT * float(doubt / max(quiet, OVERFIT))


def inclusion(prior: CorrelatedPrior, point: Point) -> Array:
    """Return the probability that each group is non-zero, given the others.

    A group that entered would have the mean variance of the active ones.
    """
    state, problem = point.state, prior.problem
    k, count = len(state.gamma), problem.groups.count
    gain: Array = np.zeros(count)
    if k < count:
        s = state.scan_s()
        directions = problem.groups.sizes * independent_share(point.correlation, prior.lengths)
        slab = max(state.gamma.sum() / max(k, 1), FAINTEST * state.noise / (2 * problem.weight))
        gain = directions * evidence_gain(slab, s / directions, state.scan_q() / directions)
        gain[s <= 0] = -np.inf
    gain[state.subset.chosen] = worth(point, prior.derivatives(point, NOTHING))
    return expit(math.log((k + 0.5) / (count - k + 0.5)) + problem.weight * gain)
