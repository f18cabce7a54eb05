"""Learn the variances and one correlation, by turns with the core's search.

A change of variables undoes the correlation, and the core searches the plain problem that is left.
`descend_priced` then refines the support and the correlation on the exact cost. Where no support is
clear, the core's average over supports is the answer, and only the correlation is left to learn.
An average also replaces a support that has grown to fill the rows, or cut a fading signal short.
"""

from collections.abc import Callable, Generator, Iterator

import numpy as np

from sblkit.inference.condition import condition, condition_on
from sblkit.inference.conditional import Conditional
from sblkit.inference.correlated.prior import CorrelatedPrior, Point
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.model.prior import support_price
from sblkit.solvers.correlated.average import best_average, fades, fills_the_rows, finish
from sblkit.solvers.correlated.descent import (
    ROUGH,
    descend_flat,
    descend_priced,
    level,
    turned,
    worth,
)
from sblkit.solvers.correlated.step import turn_between
from sblkit.solvers.driver import Step, drive
from sblkit.solvers.select import SOLVERS, start
from sblkit.solvers.sparse.moves import NOTHING
from sblkit.solvers.sparse.noiseless import MOST_LOAD
from sblkit.solvers.sparse.priced import NEAR, descend, objective, price_after
from sblkit.solvers.textbook import apply_rule, mackay_rule

# With so few groups, and so large that each shows its own variance, it is quicker to start with all
# of them than to search for a support.
FEW, LARGE = 16, 8

# From there, this many fixed-point steps find the orders of magnitude of the variances.
# The noise starts at a small share of the data's power, or it would smother the weak groups.
WARM_UP = 4
WARM_NOISE = 1e-3

# Variances that differ by this factor, with none between them, are of different kinds, unless
# those above are spread over its square.
WIDE_GAP = 4.0

# The nats that such a gap costs, besides one for each group below it.
GAP_PRICE = 3.0

# Doubtful groups with less than this share of the variance are left to `_without_stragglers`.
SLIGHT = 0.01

# The correlation starts at this share of that of the first estimate.
LARGEST_GUESS = 0.99

# Against no support, each group pays a nat more, up to this many. A few groups that span all the
# rows can stand in for the noise at almost no cost.
SURCHARGE = 3

# The core searches again if atanh of the correlation has moved this far, up to so many times.
MOVED, ROUNDS = 0.45, 4

# Under an average, atanh of the correlation is found to within half of this.
STRIDE = 0.5

Points = Generator[Point, None, Point]


def correlated_search(
    prior: CorrelatedPrior, first: Point | None, tol: float, support_prior: str
) -> Iterator[Point]:
    """Learn everything, from the caller's ``first`` point if there is one."""
    point = first or (yield from _first(prior))
    is_kept = first is not None and support_prior == "flat"
    if first is not None and not is_kept:
        yield first
    if not is_kept and (not _has_few(prior) or _is_doubtful(prior, point)):
        point = yield from _by_turns(prior, point, "auto" if support_prior == "auto" else "sparse")
    if support_prior == "flat":
        point = yield from descend_flat(prior, point, tol)
    elif point.support is None:
        factor = point.inflation
        point = yield from descend_priced(prior, point, tol)
        if (trimmed := _without_stragglers(prior, point)) is not point:
            point = yield from descend_priced(prior, trimmed, tol, trading=False)
        point = point._replace(inflation=factor)
        if support_prior == "auto" and (fills_the_rows(point) or fades(prior, point)):
            point = _run(prior, point, best_average)
    yield point


def _by_turns(prior: CorrelatedPrior, point: Point, support_prior: str) -> Points:
    """Search, learn the correlation, and search again while that changes."""
    solver = SOLVERS["newton", support_prior]

    def search(state: Conditional) -> Step:
        return drive(solver.steps(state, ROUGH), solver.max_iter).step

    averaging = False
    for _ in range(ROUNDS):
        before, found = point, _searched(prior, point, search)
        if found.support is None and set(found.state.subset.chosen) == set(
            before.state.subset.chosen
        ):
            return before._replace(inflation=found.inflation)
        if found.support is None or not averaging:
            point = yield from descend_priced(prior, _likeliest(prior, found), ROUGH)
            answer = point._replace(inflation=found.inflation)
            averaging = found.support is not None and not _is_clear(prior, point, found)
        if averaging:
            answer, point = found, turned(prior, found, STRIDE)
        if abs(turn_between(before, point)) < MOVED or not len(point.state.gamma):
            break
    return answer


def _likeliest(prior: CorrelatedPrior, point: Point) -> Point:
    """Return the groups of an average that are probably non-zero, or else ``point`` itself."""
    if point.inclusion is None:
        return point
    return _keeping(prior, point, np.flatnonzero(point.inclusion[point.state.subset.chosen] > 0.5))


def _is_clear(prior: CorrelatedPrior, point: Point, average: Point) -> bool:
    """Whether a support beats equal variances on the exact cost, even at twice its price."""
    state, problem = average.state, prior.problem
    # A support that fills the rows would fit any data.
    if len(point.state.mean) > MOST_LOAD * problem.n_rows:
        return False
    even = np.full(len(state.gamma), state.gamma.mean())
    ridge = prior.at(state.subset.chosen, even, state.noise, average.correlation)
    price = support_price(len(point.state.gamma), problem.groups.count)
    return problem.weight * ridge.cost - objective(point.state) > price > 0


def _has_few(prior: CorrelatedPrior) -> bool:
    return prior.problem.groups.count <= FEW and prior.problem.groups.largest >= LARGE


def _first(prior: CorrelatedPrior) -> Points:
    """Find some support quickly. Even a poor one shows the correlation and the noise."""
    few = _has_few(prior)
    state = _searched(prior, _empty(prior, 0.0), _warm if few else _local).state
    earlier, later = prior.neighbours(
        state.mean / state.column_gamma[:, None] ** 0.5, state.subset.groups
    )
    total = dense.energy(earlier) + dense.energy(later)
    guess = total and LARGEST_GUESS * 2.0 * dense.inner(earlier, later) / total
    begun = prior.at(state.subset.chosen, state.gamma, state.noise, guess)
    first = yield from descend_priced(prior, begun, ROUGH, trading=few)
    ends = [first, _keeping(prior, first, NOTHING)] if few else [first]
    return min(ends, key=lambda end: level(end, True) + min(len(end.state.gamma), SURCHARGE))


def _is_doubtful(prior: CorrelatedPrior, point: Point) -> bool:
    """Started together, idle groups can share out the noise so that none pays for leaving."""
    value, gamma = worth(point, prior.derivatives(point, NOTHING)), point.state.gamma
    return bool(gamma[value < NEAR * price_after(point.state, 0)].sum() >= SLIGHT * gamma.sum())


def _empty(prior: CorrelatedPrior, correlation: float) -> Point:
    return prior.at(NOTHING, np.zeros(0), prior.problem.noise or 1.0, correlation)


def _searched(prior: CorrelatedPrior, point: Point, search: Callable[[Conditional], Step]) -> Point:
    """Run one of the core's searches. Only an average keeps its support and inclusion."""
    found = _run(prior, point, search)
    if found.support is None or len(found.support) >= len(found.state.gamma):
        return Point(found.state, found.correlation, inflation=found.inflation)
    return found


def _run(prior: CorrelatedPrior, point: Point, search: Callable[[Conditional], Step]) -> Point:
    """Run ``search`` from ``point``, with its correlation undone."""
    problem, gamma_unit, noise_unit = prior.undone(point)
    noise = problem.noise or max(point.state.noise / noise_unit, NOISE_FLOOR)
    step = search(condition_on(problem, point.state.full_gamma() / gamma_unit, noise))
    state, chosen = step.state, step.state.subset.chosen
    noise = prior.problem.noise or max(state.noise * noise_unit, NOISE_FLOOR)
    found = prior.at(chosen, state.gamma * gamma_unit[chosen], noise, point.correlation)
    return Point(found.state, found.correlation, True, step.support, step.inclusion, step.inflation)


def _local(state: Conditional) -> Step:
    """The first stage of the core's search, which is most of its worth and little of its time."""
    return finish(descend(state, ROUGH))


def _warm(empty: Conditional) -> Step:
    state = start(empty.problem, SOLVERS["mackay", "flat"], "flat", None, WARM_NOISE)
    for _ in range(WARM_UP):
        state = apply_rule(mackay_rule, state)
    # Without noise, idle variances fall so fast that rounding would hide their slopes.
    alive = state.gamma > dense.EPSILON * state.gamma.max(initial=0.0)
    return Step(state if alive.all() else condition(state.subset, state.gamma * alive, state.noise))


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
    best, least = point, level(point, True)
    spread = state.gamma.max(initial=0.0) / state.gamma[order[:-1]]
    for count in np.flatnonzero(gaps > np.maximum(WIDE_GAP, np.sqrt(spread))) + 1:
        trial = _keeping(prior, point, order[:count])
        value = level(trial, True) - GAP_PRICE - (len(order) - count)
        if value < least:
            best, least = trial, value
    return best
