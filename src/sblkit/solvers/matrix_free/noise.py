"""Learn the noise variance alongside either stage."""

import math

from sblkit.inference.probed import Estimate
from sblkit.model.product_problem import ProductProblem

# A solve takes steps in proportion to sqrt(doubt / noise), so the noise is held above this share of
# the doubt. What the data leave undetermined is then so much larger that the noise has no effect.
QUIETEST = 1e-3

# A step is lengthened by this share of what theory allows, up to this change in the logarithm.
HASTE, STRIDE = 0.7, 1.0

# A step of fewer standard errors than this is not hurried.
SIGNIFICANT = 0.5

# A noise that turns back slows by this factor.
BRAKE = 0.6

# One that keeps creeping one way speeds up by the first factor at each step, to the second in
# all, or until its logarithm moves by the third.
GALLOP, FASTEST, CREEP = 1.4, 4.0, 0.25

# Haste is given up for good once it has swung the logarithm this far from one turn to the next.
SWING = 2.0


class NoiseLearner:
    """MacKay's rule, with a longer step where that rule is known to crawl."""

    def __init__(self, problem: ProductProblem, quietest: float = QUIETEST) -> None:
        self._quietest = quietest
        self._problem, self._pace, self._heading = problem, 1.0, 0.0
        self._turning_point: float | None = None
        self._hasty = True

    def next(self, estimate: Estimate) -> float:
        """Return the noise variance to use after ``estimate``."""
        problem, host = self._problem, self._problem.host
        doubt = problem.typical(estimate.doubt * problem.energy)
        least = max(self._quietest * doubt, problem.least_noise)
        if host.noise is not None:
            return max(host.noise, least)
        step = math.log(max(estimate.misfit / estimate.spare, least) / estimate.noise)
        turned, self._heading = step * self._heading < 0, step
        self._pace = min(self._pace, 1.0) * BRAKE if turned else self._pace * GALLOP
        if turned:
            swing = abs(math.log(estimate.noise / (self._turning_point or estimate.noise)))
            self._hasty, self._turning_point = self._hasty and swing < SWING, estimate.noise
        fastest = 1.0
        if self._hasty and SIGNIFICANT / math.sqrt(host.weight * host.n_rows) < abs(step) < STRIDE:
            # The rule falls short by about the share of the rows that the coefficients use up.
            length = max(1.0, HASTE * host.n_rows / estimate.spare)
            step = min(max(step * length, -STRIDE), STRIDE)
            fastest = min(FASTEST, max(1.0, CREEP / abs(step)))
        self._pace = min(self._pace, fastest)
        return max(estimate.noise * math.exp(step * self._pace), least)
