"""MacKay's rule for the noise variance, which every stage shares."""

from sblkit.inference.engine import Engine, Estimate

# The share of the data's power that is first put down to noise.
START_NOISE = 0.1

# A solve takes steps in proportion to sqrt(doubt / noise), so the noise is held above this share of
# the doubt. What the data leave undetermined is then so much larger that the noise has no effect.
QUIETEST = 1e-3

# Without that floor, the noise falls by this factor at most, so each solve starts near its answer.
STEEPEST = 1e-3


def next_noise(engine: Engine, estimate: Estimate, patient: bool = False) -> float:
    """Return the noise variance to use after ``estimate``: learned or given, but not too small.

    A ``patient`` caller takes few steps, and lowers the noise for as long as they succeed
    and a row is left to show it.
    """
    problem = engine.problem
    noise = problem.host.noise or estimate.misfit / estimate.spare
    floor = estimate.noise * (STEEPEST if estimate.solved and estimate.spare > 1.0 else 1.0)
    if not patient:
        floor = QUIETEST * problem.blur(estimate.doubt)
    return max(noise, floor, engine.least_noise(estimate))
