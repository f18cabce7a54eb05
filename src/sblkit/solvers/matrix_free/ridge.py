"""A rival answer in which every coefficient has one variance.

Under a blur, a dense signal can be mimicked by enough spikes, and propagation may settle on those.
They fit the data and are far from the truth. Only the evidence tells the two answers apart.
"""

import math
from collections.abc import Generator

from sblkit.inference.probed import Estimate, Prober
from sblkit.linalg.arrays import Tensor
from sblkit.linalg.iterative import TINY
from sblkit.model.prior import support_price
from sblkit.model.product_problem import ProductProblem
from sblkit.solvers.matrix_free.noise import next_noise
from sblkit.solvers.matrix_free.step import ProbedStep

# An answer is suspect if its columns can stand in for all but this share of a typical column.
SATURATED = 0.2

# The rival is learned for this many steps at most.
MOST_STEPS = 15

# It starts with at least this share of the data's power as noise, or the first solve would fail.
START_NOISE = 1e-3

# Its solves are few, so they can afford a noise as small as this share of the doubt.
QUIETEST = 1e-5


def is_saturated(problem: ProductProblem, estimate: Estimate) -> bool:
    """Return whether the columns in use could mimic almost any signal."""
    used = problem.space.total(estimate.variance * problem.reached) > 0
    return used and estimate.noise < SATURATED * problem.typical(estimate.doubt * problem.energy)


def contest(
    prober: Prober, found: ProbedStep, scale: Tensor, tol: float
) -> Generator[ProbedStep, None, ProbedStep]:
    """Return the dense answer or the one already ``found``, whichever has more evidence."""
    problem, space, host = prober.problem, prober.space, prober.problem.host
    estimate = prober.polish(found.gamma, found.estimate)
    assert found.inclusion is not None
    price = support_price(int(space.total(found.inclusion > 0.5)), problem.groups.count)
    bar = prober.cost(estimate) + price / host.weight

    shape = scale * problem.reached
    level = host.n_rows / space.total(shape * problem.energy)
    noise = max(estimate.noise, START_NOISE)
    for _ in range(MOST_STEPS):
        estimate = prober.estimate(level * shape, noise)
        yield found._replace(converged=False)
        used = space.total(estimate.variance / (estimate.variance + estimate.doubt))
        growth = space.total(space.power(estimate.mean) / (estimate.variance + TINY)) / used
        level, noise = level * growth, next_noise(problem, estimate, QUIETEST)
        if max(abs(math.log(growth)), abs(math.log(noise / estimate.noise))) <= tol:
            break
    cost = prober.cost(estimate)
    if cost >= bar:
        return found
    everything = space.mask(problem.groups.total(problem.reached) > 0)
    return ProbedStep(estimate.variance, estimate, cost, True, everything, averaged=True)
