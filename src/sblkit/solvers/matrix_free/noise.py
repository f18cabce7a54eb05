"""MacKay's rule for the noise variance, which every stage shares."""

import math

from sblkit.inference.engine import Engine, Estimate
from sblkit.model.product_problem import ProductProblem
from sblkit.solvers.matrix_free.step import BRAKE, RELEASE

# The share of the data's power that is first put down to noise.
START_NOISE = 0.1

# A solve takes steps in proportion to sqrt(doubt / noise), so the noise is held above this share of
# the doubt. What the data leave undetermined is then so much larger that the noise has no effect.
QUIETEST = 1e-3

# Without that floor, the noise falls by this factor at most, so each solve starts near its answer.
STEEPEST = 1e-3

# Propagation starts from this share instead. From above, the noise gives way to what the mixture
# can explain. From below, faint slabs take the noise for signal and keep it.
FIRST_NOISE = 0.9

# But near the limit of recovery, a noise that comes from above stops short. So once the
# coefficients use this many rows for each that they spare, it drops to this share of the power.
LOADED, LOADED_NOISE = 0.3, 0.05

# The noise takes the whole of a step that is this long in its logarithm.
FAR = 1.0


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


def load(problem: ProductProblem, estimate: Estimate) -> float:
    """Return the number of rows that the coefficients use for each that they spare."""
    return problem.host.n_rows / estimate.spare - 1.0


class NoiseTrack:
    """The noise ``value`` during propagation, from a ``guess`` if there is one.

    The mixture and the noise compete for the same energy, and the sites follow both with a lag. So
    the two can swing, and steps that turn back are shortened.
    """

    def __init__(self, engine: Engine, guess: float | None) -> None:
        self._engine, self._given = engine, engine.problem.host.noise or 0.0
        self._from_above, self._pace, self._heading = guess is None, 1.0, 0.0
        self.value = max(self._given, FIRST_NOISE) if guess is None else max(guess, START_NOISE)

    def step(self, estimate: Estimate) -> float:
        """Move on from ``estimate``, and return the size of the move, as far as it matters."""
        heading = math.log(next_noise(self._engine, estimate) / estimate.noise)
        self._pace = min(self._pace * (BRAKE if heading * self._heading < 0 else RELEASE), 1.0)
        self.value *= math.exp(heading * (self._pace if abs(heading) < FAR else 1.0))
        if self._from_above and self._heading and load(self._engine.problem, estimate) > LOADED:
            self._from_above, self.value = False, max(min(self.value, LOADED_NOISE), self._given)
        self._heading = heading
        # With less than a row to spare, the noise has next to no effect.
        return abs(math.log(self.value / estimate.noise)) * min(estimate.spare, 1.0)
