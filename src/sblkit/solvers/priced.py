"""The sparse prior: minimise J, the negative log evidence plus a price on the support.

The search has two stages. `grow` moves fast: it admits batches at a discount, since a column that
is hidden by the ones still missing looks weaker than it is. `settle` then takes only moves that
lower J, at the full price, until no single move does.
"""

from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional, Curvature
from sblkit.inference.exchange import exchanges
from sblkit.inference.inclusion import evidence_gain
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.model.prior import marginal_price, support_price
from sblkit.solvers.admission import Scout, entry_bar, entry_gain, ratio, unrivalled
from sblkit.solvers.driver import Step
from sblkit.solvers.newton_step import newton_step, rounding
from sblkit.solvers.textbook import noise_error

# The share of the price that is charged while the support grows.
DISCOUNT = 0.45

# One batch takes at most this share of the rows that are left, so that the noise stays measurable.
ROOM = 0.3

NEAR, CROWD = 5.0, 0.3
PATIENCE = 6

NOTHING = np.zeros(0, np.intp)


def objective(state: Conditional) -> float:
    """Return J, in nats."""
    problem = state.problem
    return problem.weight * state.cost + support_price(len(state.gamma), problem.groups.count)


def price_of(state: Conditional, k: int) -> float:
    """Return the price of one more group after ``k``, in units of the cost."""
    return marginal_price(max(k, 0), state.problem.groups.count) / state.problem.weight


def worth(state: Conditional, blur: float = 1.0) -> Array:
    """Return what each active group takes off the cost, were the noise ``blur`` times larger."""
    s, q = state.leave_out()
    return state.subset.groups.total(evidence_gain(state.column_gamma / blur, s, q))


class Offer(NamedTuple):
    """Groups that could enter together, best first, by their positions in ``curvature``."""

    curvature: Curvature
    positions: Array
    gain: Array
    gamma: Array


def _offer(
    scout: Scout, state: Conditional, price: float, blur: float, exact: bool
) -> Offer | None:
    """Return the groups that gain more than ``price``, were the noise ``blur`` times larger."""
    k, largest = len(state.gamma), int(state.problem.groups.sizes.max())
    candidates = scout.candidates(state, blur * entry_bar(price / largest), exact)
    if not len(candidates):
        return None
    curvature = state.curvature(candidates)
    s, q, fisher = curvature.s[k:], curvature.q[k:], curvature.fisher.diagonal()[k:]
    scout.correct(state, curvature)
    # A group counts for as many columns as it has independent directions.
    gain = ratio(s * s, fisher) * entry_gain(ratio(q, s) / blur)
    room = max(1, int(ROOM * state.noise_slopes()[0]) // largest)
    positions = scout.entrants(curvature, k, gain > price)[:room]
    if not len(positions):
        return None
    inner = positions - k
    return Offer(curvature, positions, gain[inner], (q[inner] - blur * s[inner]) / fisher[inner])


def _leavers(state: Conditional, value: Array, price: float) -> Array:
    """Return the groups worth less than ``price``, weakest first, but only one of a kind."""
    weak = (value < price).nonzero()[0]
    if len(weak) < 2:
        return weak
    weak, groups = weak[np.argsort(value[weak], kind="stable")], state.subset.groups
    affinity = dense.abs2(state.covariance().block(groups.members(weak)))
    return weak[unrivalled(groups.select(weak).total_pairs(affinity))]


def _refreshed(state: Conditional) -> tuple[Array, float]:
    """Return MacKay's update of the active variances and of the noise."""
    (s, q), (noise_s, noise_q) = state.slopes(), state.noise_slopes()
    noise = state.problem.noise or max(state.noise * noise_q / noise_s, NOISE_FLOOR)
    return state.gamma * q / s, noise


def _move(
    state: Conditional, gamma: Array, noise: float, leavers: Array, offer: Offer | None
) -> Conditional:
    subset, gamma = state.subset, gamma.copy()
    if offer is not None:
        subset = offer.curvature.subset
        gamma = np.concatenate([gamma, np.zeros(len(subset.chosen) - len(gamma))])
        gamma[offer.positions] = offer.gamma
    gamma[leavers] = 0.0
    return condition(subset, gamma, noise)


def is_crowded(value: Array, price: float) -> bool:
    """Whether so many groups are near the bar that many more are likely to be just below it."""
    return bool(np.count_nonzero(value < NEAR * price) >= CROWD * len(value))


def grow(state: Conditional, scout: Scout) -> Generator[Step, None, Conditional]:
    """Admit batches while that may still pay, and return the best state seen."""
    best, least, setbacks = state, objective(state), 0
    while setbacks <= PATIENCE:
        yield Step(state)
        # What is not yet explained acts as noise, whatever the noise is known or held to be.
        noise_s, noise_q = state.noise_slopes()
        gamma, noise = _refreshed(state)
        blur = max(noise_q / noise_s, noise / state.noise)
        price = price_of(state, len(gamma))
        offer = _offer(scout, state, DISCOUNT * price, blur, False)
        value = worth(state, max(blur, 1.0))
        if offer is None or (offer.gain.max() < price and not is_crowded(value, price)):
            break
        if state.problem.noise is None:
            # Guess the fall in the noise, or the next state would be shrunk for no reason.
            left = 1.0 - offer.gain.sum() / noise_s
            noise = max(noise * max(left, 0.1), NOISE_FLOOR)
        state = _move(state, gamma, noise, _leavers(state, value, DISCOUNT * price), offer)
        if objective(state) < least:
            best, least = state, objective(state)
        else:
            setbacks += 1
    return best


def _trades(state: Conditional, scout: Scout, exact: bool) -> Iterator[Conditional]:
    """Yield changes of support that should lower J, the boldest first."""
    k, (gamma, noise) = len(state.gamma), _refreshed(state)
    value = worth(state)
    leavers = _leavers(state, value, price_of(state, k - 1))
    if len(leavers):
        yield _move(state, gamma, noise, leavers, None)
        yield _move(state, state.gamma, state.noise, leavers[:1], None)
    offer = _offer(scout, state, price_of(state, k), 1.0, exact)
    if offer is not None:
        yield _move(state, gamma, noise, NOTHING, offer)
        first = [offer.gain.argmax()]
        offer = offer._replace(positions=offer.positions[first], gamma=offer.gamma[first])
        yield _move(state, state.gamma, state.noise, NOTHING, offer)
    if exact:
        yield from _exchanged(state, value)


def _exchanged(state: Conditional, value: Array) -> Iterator[Conditional]:
    """Yield the state with active columns replaced by similar ones that explain more."""
    pairs = exchanges(state)
    if not len(pairs.s):
        return
    gain = entry_gain(pairs.q / pairs.s) - value[pairs.position]
    best = np.argsort(-gain, kind="stable")[: np.count_nonzero(gain > 1e-2 / state.problem.weight)]
    for side in pairs.position, pairs.column:
        best = best[np.sort(np.unique(side[best], return_index=True)[1])]
    for taken in (best, best[:1])[: len(best)]:
        chosen, gamma = state.subset.chosen.copy(), state.gamma.copy()
        chosen[pairs.position[taken]] = pairs.column[taken]
        gamma[pairs.position[taken]] = (pairs.q - pairs.s)[taken] / pairs.s[taken] ** 2
        yield condition(Subset(state.problem, chosen), gamma, state.noise)


def settle(state: Conditional, scout: Scout, tol: float) -> Generator[Step, None, Step]:
    """Descend to a support that no single move improves, with its variances optimal to ``tol``."""
    while True:
        s, q = state.slopes()
        error = np.abs(q / s - 1.0).max(initial=noise_error(state))
        ceiling = objective(state) - state.problem.weight * rounding(state)
        trades = _trades(state, scout, exact=error <= tol)
        following = next((trial for trial in trades if objective(trial) < ceiling), None)
        if following is None and error > tol:
            following = newton_step(state, state.curvature(NOTHING), NOTHING)
        if following is None:
            return Step(state, bool(error <= tol))
        state = following
        yield Step(state)


def priced_search(state: Conditional, tol: float) -> Iterator[Step]:
    scout = Scout(state.problem)
    state = yield from grow(state, scout)
    yield (yield from settle(state, scout, tol))
