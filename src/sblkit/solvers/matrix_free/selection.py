"""Settle on a support: prune, and search the patches where columns have rivals."""

from collections.abc import Generator
from itertools import islice

import numpy as np

from sblkit.inference.engine import Engine
from sblkit.linalg import dense
from sblkit.linalg.arrays import Tensor
from sblkit.solvers.matrix_free.pruning import prune
from sblkit.solvers.matrix_free.step import ProbedStep
from sblkit.solvers.sparse.patches import rearrange

# The patches are searched after this many steps of pruning, which clear most stand-ins away.
ROUGH_STEPS = 6

# Each round of that search takes the noise to be at least this share of a coefficient's power.
# In less noise, the errors that other patches still hold would be mistaken for signal.
QUIETEST = (1e-5, 1e-5, 1e-6, 1e-8)


def is_patchy(engine: Engine) -> bool:
    """Return whether single columns have rivals."""
    return not engine.pooled and engine.problem.host.groups.largest == 1


def polished(engine: Engine, step: ProbedStep) -> ProbedStep:
    """Return ``step`` with the posterior of its gamma, as a last step."""
    estimate = engine.polish(step.gamma, step.estimate)
    cost = engine.rough_cost(estimate)
    return step._replace(estimate=estimate, cost=cost, converged=estimate.solved)


def select(
    engine: Engine, gamma: Tensor, noise: float, tol: float, prior: str, inclusion: Tensor | None
) -> Generator[ProbedStep, None, ProbedStep]:
    """Return the last step, not yet yielded. The prior "auto" averages the doubtful patches."""
    problem, space, xp, priced = engine.problem, engine.space, engine.space.xp, prior != "flat"
    patched = None
    for quietest in QUIETEST if priced and is_patchy(engine) else ():
        for step in islice(prune(engine, gamma, noise, tol, priced), ROUGH_STEPS):
            yield step._replace(converged=False, inclusion=inclusion)
            if step.converged:
                break
        noise, mean = step.estimate.noise, space.get(step.estimate.mean).T
        active = np.flatnonzero(space.get(step.gamma))
        # A column that others can stand in for is the one that the data determine least well.
        tangle = space.get(step.estimate.doubt * problem.energy)[active]
        level = max(noise, quietest * dense.energy(mean) / max(len(active), 1))
        patched = rearrange(engine.local, mean, level, active[np.argsort(-tangle, kind="stable")])
        power = dense.row_energy(patched.mean)
        gamma = problem.groups.total(space.put(power))
        examined = problem.groups.total(space.put(patched.inclusion))
        others = space.mask(gamma > 0) if inclusion is None else inclusion
        inclusion = xp.where(xp.isnan(examined), others, examined)
        if level == noise and np.isin(power.nonzero(), active).all():
            break
    for step in prune(engine, gamma, noise, tol, priced):
        # Both earlier stages weigh similar columns against each other, which one support cannot.
        step = step._replace(inclusion=inclusion)
        if step.converged:
            break
        yield step
    if prior != "auto" or patched is None or np.isnan(patched.hedge).all():
        return step
    hedge = space.put(patched.hedge)
    gamma = xp.where(xp.isnan(hedge), step.gamma, hedge)
    return polished(engine, step._replace(gamma=gamma, averaged=True))
