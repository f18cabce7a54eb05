"""MacKay's rule, with a price on the support.

A group whose strength clears the bar follows MacKay's rule. One that falls short fades, and does
not leave at once, because of two similar columns each looks useless while the other is there.
"""

import itertools
import math
from collections.abc import Iterator

from sblkit.inference.engine import FINAL_CARE, Engine
from sblkit.linalg.arrays import Tensor
from sblkit.linalg.iterative import TINY
from sblkit.solvers.matrix_free.noise import next_noise
from sblkit.solvers.matrix_free.step import COOLING, PATIENCE, ProbedStep, bar, strength

# The variance of a group below the bar is multiplied by this, or by less.
FADE = 0.5

# It leaves when the fit could spare it without any refitting, up to this factor.
SPARED = 2.0

# A variance grows by this factor at most, because its rivals may be growing too.
FASTEST = 3.0

# A shrinking variance below this share of the doubt would take for ever to reach zero.
VANISHED = 0.02

# The error of the probes tosses rivals about by up to the first number. Late steps of that size
# shrink, down to the second.
TOSSED, SLOWEST = 0.5, 0.1

# Groups on the bar itself would come and go for ever. So one must miss it by this factor to fade,
# and clear it by this factor to return, and by its square the next time, and so on.
HYSTERESIS = 1.05


def prune(
    engine: Engine, gamma: Tensor, noise: float, tol: float, priced: bool
) -> Iterator[ProbedStep]:
    """Iterate from ``gamma`` (per group) until no group should enter, leave or change."""
    problem, space, xp = engine.problem, engine.space, engine.space.xp
    groups = problem.groups
    gamma = gamma * space.mask(groups.total(problem.reached) > 0)
    wanted, hurdle = gamma > 0, xp.full_like(gamma, HYSTERESIS)
    for count in itertools.count():
        variance = groups.spread(gamma) * problem.reached
        estimate = engine.estimate(variance, noise, care=FINAL_CARE)
        noise, active = next_noise(engine, estimate), gamma > 0
        power, total = space.power(estimate.cavity), variance + estimate.doubt
        growth = groups.total(power / total**2) / groups.total(problem.reached / total + TINY)
        needed = bar(problem, space.total(active)) if priced else 1.0
        margin = strength(problem, estimate) / needed

        # What is not yet explained acts as noise, so the groups that stand above it come first.
        blur = max(1.0, estimate.misfit / (estimate.spare * estimate.noise))
        surplus = margin * space.mask(~wanted) / hurdle
        returning = surplus > (blur if bool(xp.any(surplus > blur)) else 1.0)
        slow = max(COOLING ** max(count - PATIENCE, 0), SLOWEST)
        pace = 1.0 + (slow - 1.0) * space.mask(xp.abs(growth - 1.0) < TOSSED)
        size = xp.clip(groups.mean(variance / estimate.doubt) / VANISHED, None, 1.0)
        alive = (growth > 1.0) | (size == 1.0)
        wanted = returning | (wanted & alive & (margin * HYSTERESIS > 1.0))
        hurdle = xp.where(returning, hurdle * hurdle, hurdle)

        error = float(xp.max(xp.abs(growth - 1.0) * size * pace))
        error = max(error, abs(math.log(noise / estimate.noise)))
        converged = estimate.solved and error <= tol and bool(xp.all(wanted == active))
        yield ProbedStep(variance, estimate, engine.rough_cost(estimate), converged)

        alone = groups.mean(space.power(estimate.mean) * problem.energy) / estimate.noise
        fade = xp.clip(xp.minimum(growth, margin), None, FADE) * space.mask(alone > SPARED * needed)
        gamma = gamma * xp.where(wanted, xp.clip(growth, None, FASTEST) ** pace, fade)
        entry = (margin * needed - 1.0) / groups.mean(problem.reached / estimate.doubt + TINY)
        gamma = xp.where(wanted & ~active, entry, gamma)
