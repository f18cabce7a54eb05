"""Run the stages that the prior and the start call for, and read off the support."""

import math
from collections.abc import Iterator

import numpy as np

from sblkit.inference.engine import Engine
from sblkit.inference.inclusion import FAINTEST
from sblkit.linalg.arrays import Tensor
from sblkit.linalg.dense import Array
from sblkit.linalg.iterative import TINY
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.matrix_free.noise import START_NOISE
from sblkit.solvers.matrix_free.propagation import propagate
from sblkit.solvers.matrix_free.ridge import (
    contest,
    is_crowded,
    is_saturated,
    is_singular,
    ridge,
    tightened,
)
from sblkit.solvers.matrix_free.selection import is_patchy, polished, select
from sblkit.solvers.matrix_free.step import ProbedStep

# Probes know the variances to a few percent at best, so a smaller tolerance gains nothing.
TOL, MAX_ITER = 0.03, 300

# Groups that are less probable than this after propagation do not start in the support.
PLAUSIBLE = 0.1

# If squared column norms span more than this factor, it matters in which units the prior holds.
UNEVEN = 4.0

# No scale is smaller than this, so that it can be squared and divided by.
LEAST_SCALE = 1e-100


def search(
    engine: Engine,
    prior: str,
    coefficient: Array,
    gamma: Array | None,
    noise: float | None,
    tol: float,
) -> Iterator[ProbedStep]:
    """Yield the steps of a fit, from the caller's ``gamma`` and ``noise`` where they are given.

    ``coefficient`` is the caller's value of a coefficient of 1, for each column.
    """
    problem, space = engine.problem, engine.space
    if gamma is not None:
        noise = max(problem.host.noise or noise or START_NOISE, problem.least_noise)
        yield (yield from select(engine, space.put(gamma), noise, tol, prior, None))
        return
    scales = _scales(engine, coefficient)
    norms = scales[-1] * np.ones(len(coefficient))
    shapes, dense = [space.put(scale) for scale in scales], None
    if prior == "auto" and not engine.pooled:
        dense = yield from ridge(engine, norms, tol)
        if len(scales) > 1:
            learned = dense.gamma / (space.total(dense.gamma) / len(coefficient) + TINY)
            shapes[-1] = space.xp.clip(learned, LEAST_SCALE, None)
    last, sparse = yield from propagate(engine, shapes, tol, dense)
    inclusion = last.inclusion
    assert inclusion is not None
    if dense is not None and is_crowded(problem, last, dense):
        yield tightened(engine, dense)
        return
    if prior == "auto" and dense is None and is_singular(problem, last.estimate):
        # Columns can stand in for each other without any two being alike.
        dense = yield from ridge(engine, norms, tol)
    # Among rivals, patches make a better average of a few spikes than propagation does.
    sparse = sparse or (is_patchy(engine) and not is_saturated(problem, last.estimate))
    if prior == "auto" and sparse and engine.pooled:
        # With no rivals to choose between, dropping the improbable groups is all that is left.
        kept = last.gamma * problem.groups.spread(space.mask(inclusion > 0.5))
        last = last._replace(gamma=kept, averaged=False)
        if not space.total(kept) and problem.host.noise is None:
            power = max(space.dot(problem.data, problem.data) / problem.host.n_rows, NOISE_FLOOR)
            last = last._replace(estimate=last.estimate._replace(noise=power))
        last = polished(engine, last)
    elif prior != "auto" or sparse:
        start = problem.groups.mean(space.power(last.estimate.mean))
        start = start * space.mask(inclusion > PLAUSIBLE)
        surprise = 0.0 if prior == "flat" else last.surprise
        last = yield from select(engine, start, last.estimate.noise, tol, prior, inclusion)
        last = last._replace(surprise=surprise)
    if dense is not None:
        last = contest(engine, last, dense)
    yield last


def _scales(engine: Engine, coefficient: Array) -> list[Array]:
    """Return the scales on which coefficients may be alike: the solver's, and the caller's."""
    reached = engine.problem.host.dictionary.energy > 0
    scales = [np.ones(1)]
    if reached.any():
        least = coefficient[reached].min()
        energy = np.where(reached, np.maximum((least / coefficient) ** 2, LEAST_SCALE), 1.0)
        if energy.min() < 1.0 / UNEVEN:
            scales.append(energy / energy.mean())
    return scales


def finish(engine: Engine, step: ProbedStep) -> tuple[Tensor, Tensor]:
    """Return whether each group is in the support, and its probability of being non-zero."""
    problem, space, xp = engine.problem, engine.space, engine.space.xp
    groups, estimate, weight = problem.groups, step.estimate, problem.host.weight
    support = groups.total(step.gamma) > 0
    if step.inclusion is not None:
        return support & (step.inclusion > 0.5) if step.averaged else support, step.inclusion
    # As for an exact fit, non-zeros are taken to be as large and as frequent as the active ones.
    k = space.total(support)
    slab = space.total(groups.mean(step.gamma)) / max(k, 1.0)
    reach = max(slab, FAINTEST * estimate.noise / (2 * weight)) / estimate.doubt
    gain = reach / (1.0 + reach) * space.power(estimate.cavity) / estimate.doubt - xp.log1p(reach)
    log_odds = math.log((k + 0.5) / (groups.count - k + 0.5)) + weight * groups.total(gain)
    return support, (1.0 + xp.tanh(log_odds / 2)) / 2
