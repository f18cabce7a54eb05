"""The probability that each group is non-zero.

Non-zero coefficients are taken to be Gaussian, with the mean variance of the active ones, and as
frequent as those are. The support is weighed against its neighbours: the supports with one group
more, one fewer, or one column exchanged for another. The functions work entry by entry, so they
serve a stack of problems as well as one.
"""

from typing import Any

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.inference.exchange import Exchanges, exchanges
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# A non-zero coefficient is expected to show at least this many times its noise in variance.
FAINTEST = 10.0

# Hidden degrees of freedom count up to this share of the spare ones; the formula is first order.
MOST_HIDDEN = 0.4

# With fewer spare rows than this, the noise is too poorly known to reason about.
FEWEST_SPARE = 4.0

# An inactive group is credited with at most this share of the residual, to keep its odds finite.
MOST_EXPLAINED = 0.9

# Log odds are capped here, which is certainty in float64 and far from overflow.
CERTAIN = 200.0


def evidence_gain(gamma: Array | float, s: Array, q: Array) -> Array:
    """Return the fall in cost when a column with leave-out ``s`` and ``q`` gets ``gamma``."""
    fit, penalty = fit_and_penalty(gamma, s, q)
    return fit - penalty


def optimism(hidden: Any, spare: Any) -> Any:
    """Return the factor by which ``hidden`` degrees of freedom make the noise look too small."""
    return 1.0 / (1.0 - np.minimum(np.maximum(hidden, 0.0) / np.maximum(spare, 1.0), MOST_HIDDEN))


def slab_variance(total: Any, k: Any, noise: Any, weight: float) -> Any:
    """Return the variance of a non-zero coefficient, given the ``total`` gamma of k groups."""
    return np.maximum(total / np.maximum(k, 1), FAINTEST * noise / (2 * weight))


def probability_needed(
    fit: Array, penalty: Array, k: Any, n: int, weight: float, spare: Any | None
) -> Array:
    """Weigh each of k active groups against its absence. ``spare`` is None for known noise."""
    if spare is not None:
        # A learned noise variance would take up what the group leaves.
        rows = np.maximum(spare, FEWEST_SPARE)
        fit = rows * np.log1p(fit / rows)
    return _probability(weight * (fit - penalty) + np.log(np.maximum(k - 0.5, 0.5) / (n - k + 0.5)))


def probability_missed(
    fit: Array, penalty: Array, k: Any, n: int, weight: float, spare: Any | None
) -> Array:
    """Weigh each inactive group against its presence, as in `probability_needed`."""
    if spare is not None:
        # A learned noise variance would give way to the group.
        rows = np.maximum(spare, FEWEST_SPARE)
        fit = -rows * np.log1p(-np.minimum(fit / rows, MOST_EXPLAINED))
    return _probability(weight * (fit - penalty) + np.log((k + 0.5) / (n - k + 0.5)))


def share_out(
    needed: Array, missed: Array, position: Array, column: Array, log_odds: Array
) -> tuple[Array, Array]:
    """Return both probabilities, given the ``log_odds`` that ``column`` replaces ``position``."""
    if not len(log_odds):
        return needed, missed.copy()
    odds = np.exp(np.minimum(log_odds, CERTAIN))
    total = 1.0 / needed + np.bincount(position, odds, len(needed))
    taken = np.bincount(column, odds / total[position], len(missed))
    return 1.0 / total, missed + (1.0 - missed) * np.minimum(taken, 1.0)


class Doubt:
    """How sure a support is. ``blur`` judges its groups as if the noise were that much larger.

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
        slab = slab_variance(state.gamma.sum(), k, state.noise, weight) / blur
        context = k, len(sizes), weight, state.noise_slopes()[0] if problem.noise is None else None
        self._state, self._slab, self._blur = state, slab, blur

        s, q = state.leave_out()
        # One column cannot tell its own variance, but a group can, and is judged at that.
        groups = state.subset.groups
        told = 1.0 - 1.0 / groups.sizes
        own = groups.spread(slab ** (1.0 - told) * (state.gamma / blur) ** told)
        fit, penalty = map(total, fit_and_penalty(own, s, q / blur))
        self._staying = weight * (fit - penalty)
        # Without a group, the noise and all other variances could rise together, over all rows.
        freed: Any = context[3]
        if freed is not None:
            freed = np.where(groups.sizes > 1, problem.n_rows, freed)
        self.needed = probability_needed(fit, penalty, *context[:3], freed)
        s = state.scan_s()
        new_fit, new_penalty = fit_and_penalty(slab, s / sizes, state.scan_q())
        outside = probability_missed(new_fit, sizes * new_penalty, *context) * (s > 0)
        self._outside = outside
        outside[state.subset.chosen] = 0.0
        self.hidden_freedom = dense.inner(self.needed * (1.0 - self.needed), fit)
        self.hidden_freedom += dense.inner(outside * (1.0 - outside), new_fit)

    def inclusion(self, pairs: Exchanges) -> Array:
        """Return the probability that each group is non-zero, given the `exchanges`."""
        gain = evidence_gain(self._slab, pairs.s, pairs.q / self._blur)
        odds = self._state.problem.weight * gain - self._staying[pairs.position]
        own, probability = share_out(self.needed, self._outside, pairs.position, pairs.column, odds)
        probability[self._state.subset.chosen] = own
        return probability


def inclusion(state: Conditional) -> Array:
    """Return the probability that each group is non-zero."""
    return Doubt(state).inclusion(exchanges(state))


def fit_and_penalty(gamma: Array | float, s: Array, q: Array) -> tuple[Array, Array]:
    """Return the two terms of `evidence_gain`."""
    reach = gamma * s
    return gamma * q / (1.0 + reach), np.log1p(reach)


def _probability(log_odds: Array) -> Array:
    return 1.0 / (1.0 + np.exp(np.minimum(-log_odds, CERTAIN)))
