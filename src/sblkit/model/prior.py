"""The sparse prior: every size of support is about as likely, and every support of one size.

Minus its logarithm is a price on the support, ``log binomial(n, k) + k`` nats for k of n groups.
The first term pays for naming the groups, and the second for fitting a variance to each.
"""

import math


def marginal_price(k: int, n: int) -> float:
    """Return the price, in nats, of one more group when ``k`` of ``n`` are active."""
    return max(0.0, math.log(max(n - k, 1) / (k + 1)) + 1.0)


def support_price(k: int, n: int) -> float:
    """Return the sum of the first ``k`` marginal prices."""
    # Past this size the formula would pay a reward for each further group.
    k = min(k, math.ceil((math.e * n - 1) / (math.e + 1)))
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) + k
