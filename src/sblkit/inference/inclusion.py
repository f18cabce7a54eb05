"""The probability that each group is non-zero.

Non-zero coefficients are taken to be Gaussian, with the mean variance of the active ones, and as
frequent as those are. The support is weighed against its neighbours: the supports with one group
more, one fewer, or one column exchanged for another.
"""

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
    weight, sizes, k = problem.weight, problem.groups.sizes, len(chosen)
    slab = max(state.gamma.sum() / max(k, 1), FAINTEST * state.noise / (2 * weight))
    prior = np.log((k + 0.5) / (len(sizes) - k + 0.5))

    def odds(log_odds: Array) -> Array:
        return np.exp(np.minimum(log_odds, CERTAIN))

    s = state.scan_s()
    entering = odds(prior + weight * sizes * evidence_gain(slab, s / sizes, state.scan_q() / sizes))
    entering[s <= 0] = 0.0
    staying = weight * state.subset.groups.total(evidence_gain(slab, *state.leave_out()))
    pairs = exchanges(state)
    exchange = odds(weight * evidence_gain(slab, pairs.s, pairs.q) - staying[pairs.position])
    total = 1.0 + odds(-prior - staying) + np.bincount(pairs.position, exchange, k)
    stands_in = np.bincount(pairs.column, exchange / total[pairs.position], len(sizes))
    probability = 1.0 - np.maximum(1.0 - stands_in, 0.0) / (1.0 + entering)
    probability[chosen] = 1.0 / total
    return probability
