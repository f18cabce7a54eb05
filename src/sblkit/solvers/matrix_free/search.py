"""Run the stages that the prior and the start call for, and read off the support."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from sblkit.inference.inclusion import FAINTEST
from sblkit.inference.probed import Prober
from sblkit.linalg import dense
from sblkit.linalg.arrays import Tensor
from sblkit.linalg.dense import Array
from sblkit.solvers.matrix_free.propagation import START_NOISE, propagate
from sblkit.solvers.matrix_free.pruning import prune
from sblkit.solvers.matrix_free.step import ProbedStep
from sblkit.solvers.patches import rearrange

# Probes know the variances to a few percent at best, so a smaller tolerance gains nothing.
TOL, MAX_ITER = 0.03, 300

# Groups that are less probable than this after propagation do not start in the support.
PLAUSIBLE = 0.1

# The patches are searched after this many steps of pruning, which clear most stand-ins away.
ROUGH_STEPS = 6

# Each round of that search takes the noise to be at least this share of a coefficient's power.
# In less noise, the errors that other patches still hold would be mistaken for signal.
QUIETEST = (1e-5, 1e-5, 1e-6, 1e-8)

# If squared column norms span more than this factor, it matters in which units the prior holds.
UNEVEN = 4.0


def search(
    prober: Prober,
    prior: str,
    coefficient: Array,
    gamma: Array | None,
    noise: float | None,
    tol: float,
) -> Iterator[ProbedStep]:
    """Yield the steps of a fit, from the caller's ``gamma`` and ``noise`` where they are given.

    ``coefficient`` is the caller's value of a coefficient of 1, for each column.
    """
    problem, space = prober.problem, prober.space
    if gamma is not None:
        noise = max(problem.host.noise or noise or START_NOISE, problem.least_noise)
        yield from _select(prober, space.put(gamma), noise, tol, prior, None)
        return
    last = yield from propagate(prober, _scales(prober, coefficient), tol, prior != "auto")
    assert last.inclusion is not None
    if prior == "auto" and prober.pooled:
        # With no rivals to choose between, dropping the improbable groups is all that is left.
        kept = last.gamma * problem.groups.spread(space.mask(last.inclusion > 0.5))
        estimate = prober.polish(kept, last.estimate)
        cost = prober.rough_cost(estimate)
        yield ProbedStep(kept, estimate, cost, estimate.solved, last.inclusion, surprise=last.surprise)
        return
    start = problem.groups.mean(space.power(last.estimate.mean))
    start = start * space.mask(last.inclusion > PLAUSIBLE)
    for step in _select(prober, start, last.estimate.noise, tol, prior, last.inclusion):
        yield step if prior == "flat" else step._replace(surprise=last.surprise)


def _select(
    prober: Prober, gamma: Tensor, noise: float, tol: float, prior: str, inclusion: Tensor | None
) -> Iterator[ProbedStep]:
    """Prune. Where single columns have rivals, also choose among those patch by patch."""
    problem, space, priced = prober.problem, prober.space, prior != "flat"
    patchy = priced and not prober.pooled and problem.host.groups.largest == 1
    for quietest in QUIETEST if patchy else ():
        for step in islice(prune(prober, gamma, noise, tol, priced), ROUGH_STEPS):
            yield step._replace(converged=False, inclusion=inclusion)
            if step.converged:
                break
        estimate, noise = step.estimate, step.estimate.noise
        active, mean = np.flatnonzero(space.get(step.gamma)), space.get(estimate.mean).T
        # A column that others can stand in for is the one that the data determine least well.
        tangle = space.get(estimate.doubt * problem.energy)[active]
        suspects = active[np.argsort(-tangle, kind="stable")]
        level = max(noise, quietest * dense.energy(mean) / max(len(active), 1))
        mean, examined = rearrange(problem.host, mean, level, suspects)
        power = dense.row_energy(mean)
        gamma = problem.groups.total(space.put(power))
        if inclusion is not None:
            examined = problem.groups.total(space.put(examined))
            inclusion = space.xp.where(space.xp.isnan(examined), inclusion, examined)
        if level == noise and len(np.setdiff1d(power.nonzero(), active)) == 0:
            break
    for step in prune(prober, gamma, noise, tol, priced):
        # Both earlier stages weigh similar columns against each other, which one support cannot.
        yield step._replace(inclusion=inclusion)


def _scales(prober: Prober, coefficient: Array) -> list[Tensor]:
    """Return the scales on which coefficients may be alike: the solver's, and the caller's."""
    reached = prober.problem.host.dictionary.energy > 0
    scales = [np.ones(1)]
    if reached.any():
        least = coefficient[reached].min()
        energy = np.where(reached, np.maximum((least / coefficient) ** 2, 1e-100), 1.0)
        if energy.min() < 1.0 / UNEVEN:
            scales.append(energy / energy.mean())
    return [prober.space.put(scale) for scale in scales]


def finish(prober: Prober, step: ProbedStep) -> tuple[Tensor, Tensor]:
    """Return whether each group is in the support, and its probability of being non-zero."""
    problem, space, xp = prober.problem, prober.space, prober.space.xp
    groups, estimate, weight = problem.groups, step.estimate, problem.host.weight
    if step.averaged:
        assert step.inclusion is not None
        return step.inclusion > 0.5, step.inclusion
    support = groups.total(step.gamma) > 0
    if step.inclusion is not None:
        return support, step.inclusion
    # As for an exact fit, non-zeros are taken to be as large and as frequent as the active ones.
    k = space.total(support)
    slab = space.total(groups.mean(step.gamma)) / max(k, 1.0)
    reach = max(slab, FAINTEST * estimate.noise / (2 * weight)) / estimate.doubt
    gain = reach / (1.0 + reach) * space.power(estimate.cavity) / estimate.doubt - xp.log1p(reach)
    log_odds = math.log((k + 0.5) / (groups.count - k + 0.5)) + weight * groups.total(gain)
    return support, (1.0 + xp.tanh(log_odds / 2)) / 2
