"""The probability that each group is non-zero.

Non-zero coefficients are taken to be Gaussian, with the mean variance of the active ones, and as
frequent as those are. The support is weighed against its neighbours: the supports with one group
more, one fewer, or one column exchanged for another.
"""

import math

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.inference.exchange import exchanges
from sblkit.linalg.dense import Array

# A non-zero coefficient is expected to show at least this many times its noise in variance.
FAINTEST = 10.0

# Log odds are capped here, which is certainty in float64 and far from overflow.
CERTAIN = 200.0


def evidence_gain(gamma: Array | float, s: Array, q: Array) -> Array:
    """Return the fall in cost when a column with leave-out ``s`` and ``q`` gets ``gamma``."""
    reach = gamma * s
    return gamma * q / (1.0 + reach) - np.log1p(reach)


def inclusion(state: Conditional) -> Array:
    """Return one probability per group."""
    problem, chosen = state.problem, state.subset.chosen
    weight, sizes, (slab, prior) = problem.weight, problem.groups.sizes, _slab_and_prior(state)
    s, staying = state.scan_s(), _staying(state, slab)
    gain = weight * sizes * evidence_gain(slab, s / sizes, state.scan_q() / sizes)
    entering = _odds(prior + gain) * (s > 0)
    probability = entering / (1.0 + entering)
    total = 1.0 + _odds(-prior - staying)
    pairs = exchanges(state)
    if len(pairs.s):
        exchange = _odds(weight * evidence_gain(slab, pairs.s, pairs.q) - staying[pairs.position])
        total += np.bincount(pairs.position, exchange, len(chosen))
        stands_in = np.bincount(pairs.column, exchange / total[pairs.position], len(sizes))
        probability += (1.0 - probability) * np.minimum(stands_in, 1.0)
    probability[chosen] = 1.0 / total
    return probability


def staying_probability(state: Conditional) -> Array:
    """Return the probability that each active group, or one like it, is non-zero."""
    slab, prior = _slab_and_prior(state)
    return 1.0 / (1.0 + _odds(-prior - _staying(state, slab)))


def _slab_and_prior(state: Conditional) -> tuple[float, float]:
    """Return the variance of a non-zero coefficient, and the log odds of being one."""
    problem, k = state.problem, len(state.gamma)
    slab = max(state.gamma.sum() / max(k, 1), FAINTEST * state.noise / (2 * problem.weight))
    return slab, math.log((k + 0.5) / (problem.groups.count - k + 0.5))


def _staying(state: Conditional, slab: float) -> Array:
    """Return the log Bayes factor of each active group."""
    return state.problem.weight * state.subset.groups.total(evidence_gain(slab, *state.leave_out()))


def _odds(log_odds: Array) -> Array:
    return np.exp(np.minimum(log_odds, CERTAIN))
