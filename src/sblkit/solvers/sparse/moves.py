"""Changes to the support: what each would gain, and the state that it leads to.

Gains are falls in the cost. When the noise is learned, it takes up whatever the support leaves
unexplained, and every gain and move allows for that.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.inference.exchange import exchanges
from sblkit.inference.inclusion import evidence_gain
from sblkit.inference.sketch import Sketch
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.admission import Scout, entry_bar, entry_gain, ratio, unrivalled

# One batch takes at most this share of the rows that are left, so that the noise stays measurable.
ROOM = 0.3

# The gains within a batch do not quite add up, so it is trusted to cut the noise only this far.
BATCH_FALL = 0.1

# One entrant explains at most this share of the residual, which keeps its gain finite.
MOST_SHARE = 1.0 - 1e-6

# An exchange must gain this many nats, or equal columns could trade places for ever.
LEAST_GAIN = 0.01

# With hardly a row spare, the price of staying would overflow. It is capped at e to this power.
STEEPEST = 10.0

NOTHING = np.zeros(0, np.intp)


class Offer(NamedTuple):
    """Groups that could enter together, by their ``positions`` in an extended ``subset``.

    ``share`` is the part of the residual that each would explain.
    """

    subset: Subset
    positions: Array
    gain: Array
    gamma: Array
    share: Array

    def best(self) -> "Offer":
        """Return the offer of the best group alone."""
        first = [self.gain.argmax()]
        return Offer(self.subset, *(values[first] for values in self[1:]))


def find_offer(
    scout: Scout, state: Conditional, price: float, blur: float = 1.0, exact: bool = False
) -> Offer | None:
    """Return the groups that gain more than ``price``, were the noise ``blur`` times larger."""
    k, largest, spare = len(state.gamma), state.problem.groups.largest, state.noise_slopes()[0]
    candidates = scout.candidates(state, blur * _bar(state, price, largest), exact)
    if not len(candidates):
        return None
    subset, s, q, fisher = state.prospects(candidates)
    scout.correct(state, candidates, s)
    # A group counts for as many columns as it has independent directions.
    size, theta = ratio(s * s, fisher.diagonal()), ratio(q, s) / blur
    gain, share = _gain(state, theta, size)
    taken = scout.entrants(fisher, gain > price)[: max(1, int(ROOM * spare) // largest)]
    if not len(taken):
        return None
    gamma = blur * (theta[taken] - 1.0) * size[taken] / s[taken]
    return Offer(subset, k + taken, gain[taken], gamma, share[taken])


def _bar(state: Conditional, price: float, size: int) -> float:
    """Return a theta below which no group of ``size`` columns gains ``price``."""
    bar = entry_bar(price / size)
    if state.problem.noise is not None:
        return bar
    rows = state.noise_slopes()[0] / size
    return max(1.0, -rows * float(np.expm1(-bar / rows)))


def _gain(state: Conditional, theta: Array, size: Array | float) -> tuple[Array, Array]:
    """Return the gain of entering, and the share of the noise variance that goes with it."""
    gain = size * entry_gain(theta)
    if state.problem.noise is not None or state.noise <= NOISE_FLOOR:
        return gain, np.zeros_like(gain)
    rows = np.maximum(state.noise_slopes()[0] - size, 0.5)
    share = np.clip(size * (theta - 1.0) / rows, 0.0, MOST_SHARE)
    return gain - rows * (np.log1p(-share) + share), share


def worth(state: Conditional, blur: float = 1.0) -> Array:
    """Return what each active group takes off the cost, were the noise ``blur`` times larger."""
    s, q = state.leave_out()
    return state.subset.groups.total(evidence_gain(state.column_gamma / blur, s, q / blur))


def find_leavers(state: Conditional, value: Array, price: float) -> Array:
    """Return the groups worth less than ``price``, weakest first, but only one of a kind."""
    if state.problem.noise is None:
        rows = state.noise_slopes()[0]
        price = rows * np.expm1(min(price / rows, STEEPEST))
    weak = (value < price).nonzero()[0]
    if len(weak) < 2:
        return weak
    weak, groups = weak[np.argsort(value[weak], kind="stable")], state.subset.groups
    affinity = dense.abs2(state.covariance().block(groups.members(weak)))
    return weak[unrivalled(groups.select(weak).total_pairs(affinity))]


def move(
    state: Conditional,
    offer: Offer | None = None,
    leavers: Array = NOTHING,
    value: Array = NOTHING,
    refresh: bool = True,
) -> Conditional:
    """Admit ``offer`` and drop ``leavers``, given the ``value`` of each active group.

    With ``refresh``, the other variances take a step of MacKay's rule at the same time.
    """
    subset, gamma, noise = state.subset, state.gamma.copy(), state.noise
    spare, misfit = state.noise_slopes()
    if refresh:
        s, q = state.slopes()
        gamma, noise = gamma * q / s, noise * misfit / spare
    if len(leavers):
        gamma[leavers] = 0.0
        noise *= 1.0 + max(value[leavers].sum(), 0.0) / spare
    if offer is not None:
        subset = offer.subset
        gamma = np.concatenate([gamma, np.zeros(len(subset.chosen) - len(gamma))])
        gamma[offer.positions] = offer.gamma
        # The share of one column is exact, but that of a group is not.
        surest = 1.0 - offer.share.max() if state.problem.groups.largest == 1 else 1.0
        noise *= max(1.0 - offer.share.sum(), min(BATCH_FALL, surest))
    return condition(subset, gamma, state.problem.noise or max(noise, NOISE_FLOOR))


def exchanged(state: Conditional, value: Array) -> Iterator[Conditional]:
    """Yield the state with active columns replaced by similar ones that explain more."""
    pairs = exchanges(state)
    if not len(pairs.s):
        return
    gain = state.problem.weight * (
        entry_gain(pairs.q / pairs.s) - np.maximum(value, 0.0)[pairs.position]
    )
    best = np.argsort(-gain, kind="stable")[: np.count_nonzero(gain > LEAST_GAIN)]
    for side in pairs.position, pairs.column:
        best = best[np.sort(np.unique(side[best], return_index=True)[1])]
    for taken in (best, best[:1])[: len(best)]:
        chosen, gamma = state.subset.chosen.copy(), state.gamma.copy()
        chosen[pairs.position[taken]] = pairs.column[taken]
        gamma[pairs.position[taken]] = (pairs.q - pairs.s)[taken] / pairs.s[taken] ** 2
        yield condition(Subset(state.problem, chosen), gamma, state.noise)


def paired(state: Conditional, sketch: Sketch, price: float) -> Conditional | None:
    """Admit the two nearly equal columns whose difference gains most, if it gains ``price``."""
    pairs, s, q = sketch.differences()
    if not len(s):
        return None
    gain, share = _gain(state, q / s, 1.0)
    best = gain.argmax()
    if gain[best] <= price:
        return None
    both, k = np.array([best, best]), len(state.gamma)
    gamma = ((q - s) / s**2)[both]
    subset = state.subset.extend(pairs[best])
    return move(state, Offer(subset, k + np.arange(2), gain[both], gamma, share[both] * [1, 0]))
