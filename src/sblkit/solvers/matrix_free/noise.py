"""MacKay's rule for the noise variance, which every stage shares."""

from sblkit.inference.probed import Estimate
from sblkit.model.product_problem import ProductProblem

# A solve takes steps in proportion to sqrt(doubt / noise), so the noise is held above this share of
# the doubt. What the data leave undetermined is then so much larger that the noise has no effect.
QUIETEST = 1e-3


def next_noise(problem: ProductProblem, estimate: Estimate, quietest: float = QUIETEST) -> float:
    """Return the noise variance to use after ``estimate``: learned or given, but not too small."""
    # More noise makes more doubt, so without a cap at the data's power the two could run away.
    doubt = min(problem.typical(estimate.doubt * problem.energy), 1.0)
    noise = problem.host.noise or estimate.misfit / estimate.spare
    return max(noise, quietest * doubt, problem.least_noise)
