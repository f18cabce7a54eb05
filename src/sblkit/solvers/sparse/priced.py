"""Minimise J, the negative log evidence plus a price on the support, by local moves.

The search has two stages. `grow` moves fast: it admits batches at a discount, since a column that
is hidden by the ones still missing looks weaker than it is. `settle` then takes only moves that
lower J, at the full price, until no single move does.
"""

from collections.abc import Generator, Iterator

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.model.prior import marginal_price, support_price
from sblkit.solvers.admission import Scout
from sblkit.solvers.driver import Step
from sblkit.solvers.newton_step import newton_step, rounding
from sblkit.solvers.sparse.moves import NOTHING, exchanged, find_leavers, find_offer, move, worth
from sblkit.solvers.textbook import noise_error

# The share of the price that is charged while the support grows.
DISCOUNT = 0.45

# A group is near the bar if it is worth less than this many prices: under twice the amplitude.
NEAR = 5.0

# The support is crowded when this share of it is near the bar. Gaussian amplitudes at 20 dB put
# about an eighth of it there, and a power law a third to a half.
CROWDED = 0.3

# A crowded support goes on growing through this many batches that do not lower J.
PATIENCE = 6

# A change of support must gain this many nats. Where the price is zero, copies would swap for ever.
TRIFLE = 1e-4


def objective(state: Conditional) -> float:
    """Return J, in nats."""
    problem = state.problem
    return problem.weight * state.cost + support_price(len(state.gamma), problem.groups.count)


def price_after(state: Conditional, k: int) -> float:
    """Return the price of one more group after ``k``, in units of the cost."""
    return marginal_price(max(k, 0), state.problem.groups.count) / state.problem.weight


def crowding(value: Array, price: float) -> float:
    """Return the share of groups that are near the bar. As many again are likely just below it."""
    return np.count_nonzero(value < NEAR * price) / len(value) if len(value) else 1.0


def grow(state: Conditional, scout: Scout) -> Generator[Step, None, Conditional]:
    """Admit batches while that may still pay, and return the best state seen."""
    best, least, setbacks = state, objective(state), 0
    while setbacks <= PATIENCE:
        # What is not yet explained acts as noise, whatever the noise is known or held to be.
        spare, misfit = state.noise_slopes()
        blur = max(misfit / spare, (state.problem.noise or NOISE_FLOOR) / state.noise)
        price = price_after(state, len(state.gamma))
        offer = find_offer(scout, state, DISCOUNT * price, blur)
        if offer is None:
            break
        value = worth(state, max(blur, 1.0))
        if offer.gain.max() < price and crowding(value, price) < CROWDED:
            break
        state = move(state, offer, find_leavers(state, value, DISCOUNT * price), value)
        yield Step(state)
        if objective(state) < least - TRIFLE:
            best, least = state, objective(state)
        else:
            setbacks += 1
    return best


def settle(state: Conditional, scout: Scout, tol: float) -> Generator[Step, None, Step]:
    """Descend to a support that no single move improves, with its variances optimal to ``tol``."""
    searched = None
    while True:
        s, q = state.slopes()
        error = np.abs(q / s - 1.0).max(initial=noise_error(state))
        following = None
        # A support is searched when it is new, and again once its variances are optimal.
        if error <= tol or state.subset is not searched:
            searched = state.subset
            ceiling = objective(state) - state.problem.weight * rounding(state) - TRIFLE
            trades = _trades(state, scout, exact=error <= tol)
            following = next((trial for trial in trades if objective(trial) < ceiling), None)
        if following is None and error > tol:
            following = newton_step(state, state.curvature(NOTHING), NOTHING)
        if following is None:
            return Step(state, bool(error <= tol))
        state = following
        yield Step(state)


def _trades(state: Conditional, scout: Scout, exact: bool) -> Iterator[Conditional]:
    """Yield changes of support that should lower J, the boldest first."""
    k, value = len(state.gamma), worth(state)
    leavers = find_leavers(state, value, price_after(state, k - 1))
    if len(leavers):
        yield move(state, None, leavers, value)
        yield move(state, None, leavers[:1], value, refresh=False)
    offer = find_offer(scout, state, price_after(state, k), exact=exact)
    if offer is not None:
        yield move(state, offer)
        yield move(state, offer.best(), refresh=False)
    if exact:
        yield from exchanged(state, value)


def descend(state: Conditional, tol: float) -> Generator[Step, None, Step]:
    """Run both stages. The step that is returned has not been yielded as converged."""
    scout = Scout(state.problem)
    state = yield from grow(state, scout)
    return (yield from settle(state, scout, tol))
