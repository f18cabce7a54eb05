"""The probability that each group is non-zero.

Non-zero coefficients are taken to be Gaussian, with the mean variance of the active ones, and as
frequent as those are. The support is weighed against its neighbours: the supports with one group
more, one fewer, or one column exchanged for another.
"""

import math

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.inference.exchange import Exchanges, exchanges
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# A non-zero coefficient is expected to show at least this many times its noise in variance.
FAINTEST = 10.0

# Hidden degrees of freedom are counted up to this share of the spare ones; the formula is first order.
MOST_HIDDEN = 0.4

# With fewer spare rows than this, the noise is too poorly known to reason about.
FEWEST_SPARE = 4.0

# Log odds are capped here, which is certainty in float64 and far from overflow.
CERTAIN = 200.0


def evidence_gain(gamma: Array | float, s: Array, q: Array) -> Array:
    """Return the fall in cost when a column with leave-out ``s`` and ``q`` gets ``gamma``."""
    fit, penalty = _fit_and_penalty(gamma, s, q)
    return fit - penalty


def optimism(hidden: float, spare: float) -> float:
    """Return the factor by which ``hidden`` degrees of freedom make the noise look too small."""
    return (1.0 - min(max(hidden, 0.0) / max(spare, 1.0), MOST_HIDDEN)) ** -1


class Doubt:
    """How sure a support is. ``blur`` judges it as if the noise were that many times larger.

    Attributes
    ----------
    needed : ndarray of shape (g,)
        The probability that each active group, or one like it, is non-zero.
    hidden_freedom : float
        The degrees of freedom that went into choosing the support, by Stein's formula.
    """

    def __init__(self, state: Conditional, blur: float = 1.0) -> None:
        problem, k, total = state.problem, len(state.gamma), state.subset.groups.total
        weight, sizes = problem.weight, problem.groups.sizes
        slab = max(state.gamma.sum() / max(k, 1), FAINTEST * state.noise / (2 * weight)) / blur
        rest, spare = len(sizes) - k + 0.5, max(state.noise_slopes()[0], FEWEST_SPARE)
        self._state, self._slab = state, slab

        fit, penalty = map(total, _fit_and_penalty(slab, *state.leave_out()))
        self._staying = weight * (fit - penalty)
        s = state.scan_s()
        new_fit, new_penalty = _fit_and_penalty(slab, s / sizes, state.scan_q())
        gain, new_gain = fit, new_fit
        if problem.noise is None:
            # A learned noise variance would take up what a group leaves, or give way to it.
            gain = spare * np.log1p(fit / spare)
            new_gain = -spare * np.log1p(-np.minimum(new_fit / spare, 0.9))
        self.needed = _probability(weight * (gain - penalty) + math.log(max(k - 0.5, 0.5) / rest))
        new_odds = weight * (new_gain - sizes * new_penalty) + math.log((k + 0.5) / rest)
        outside = self._outside = _probability(new_odds) * (s > 0)
        outside[state.subset.chosen] = 0.0
        self.hidden_freedom = dense.inner(self.needed * (1.0 - self.needed), fit)
        self.hidden_freedom += dense.inner(outside * (1.0 - outside), new_fit)

    def inclusion(self, pairs: Exchanges) -> Array:
        """Return the probability that each group is non-zero, given the `exchanges`."""
        probability, total = self._outside.copy(), 1.0 / self.needed
        if len(pairs.s):
            gain = self._state.problem.weight * evidence_gain(self._slab, pairs.s, pairs.q)
            exchange = np.exp(np.minimum(gain - self._staying[pairs.position], CERTAIN))
            total += np.bincount(pairs.position, exchange, len(total))
            taken = np.bincount(pairs.column, exchange / total[pairs.position], len(probability))
            probability += (1.0 - probability) * np.minimum(taken, 1.0)
        probability[self._state.subset.chosen] = 1.0 / total
        return probability


def inclusion(state: Conditional) -> Array:
    """Return the probability that each group is non-zero."""
    return Doubt(state).inclusion(exchanges(state))


def _fit_and_penalty(gamma: Array | float, s: Array, q: Array) -> tuple[Array, Array]:
    reach = gamma * s
    return gamma * q / (1.0 + reach), np.log1p(reach)


def _probability(log_odds: Array) -> Array:
    return 1.0 / (1.0 + np.exp(np.minimum(-log_odds, CERTAIN)))
