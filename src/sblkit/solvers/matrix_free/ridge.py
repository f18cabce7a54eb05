"""A dense answer, in which columns of about the same norm share one variance.

Under a blur, a dense signal can be mimicked by enough spikes, and propagation may settle on those.
They fit the data and are far from the truth. Only the evidence tells the two answers apart.

Columns of very different norms are seldom alike in their coefficients: a blur dims fine wavelets,
and a photograph has little of them. So the variances also give propagation its scale.
"""

import math
from collections.abc import Generator

import numpy as np

from sblkit.inference.engine import FINAL_CARE, Engine, Estimate
from sblkit.linalg.dense import Array
from sblkit.linalg.iterative import TINY
from sblkit.model.groups import Groups
from sblkit.model.prior import support_price
from sblkit.model.product_problem import DeviceGroups, ProductProblem
from sblkit.solvers.matrix_free.noise import QUIETEST, START_NOISE, next_noise
from sblkit.solvers.matrix_free.step import ProbedStep

# An answer is saturated if its columns can stand in for all but this share of a typical column.
SATURATED = 0.2

# The noise is at its floor if within this factor. A full rank would then spare far fewer rows than
# this share.
NEAR_FLOOR, SPARE = 2.0, 0.05

# The variances are learned for this many steps at most.
MOST_STEPS = 15

# A class holds columns whose squared norms lie within this factor, and no fewer than this.
CLASS_SPAN, CLASS_SIZE = 2.0, 32

# Each learned variance costs this many nats.
CLASS_PRICE = 2.0

# An answer is dense if it has this many probable columns for each row that they use up.
CROWDED = 2.0

# Propagation is optimistic about how well it predicts, by up to this factor.
ALIKE = 1.2

# The variances are divided by this for as long as that predicts better by so many nats.
TIGHTER, CLEAR_GAIN = 4.0, 3.0


def is_saturated(problem: ProductProblem, estimate: Estimate) -> bool:
    """Return whether the columns in use could mimic almost any signal."""
    used = problem.space.total(estimate.variance * problem.reached) > 0
    return used and estimate.noise < SATURATED * problem.typical(estimate.doubt * problem.energy)


def is_singular(problem: ProductProblem, estimate: Estimate) -> bool:
    """Return whether rows are to spare, and yet the doubts hold the noise at its floor."""
    held = estimate.noise < NEAR_FLOOR * QUIETEST * problem.blur(estimate.doubt)
    return held and estimate.spare > SPARE * problem.host.n_rows


def ridge(engine: Engine, scale: Array, tol: float) -> Generator[ProbedStep, None, ProbedStep]:
    """Return the dense answer. ``scale`` holds the caller's squared column norms, up to a factor.

    Its cost includes the price of its variances.
    """
    energy = engine.problem.host.dictionary.energy
    # The columns of a group are scaled together, so their norms may still differ.
    even = 1.0 / np.where(energy > 0, energy, 1.0)
    classes, logs = _classes(scale), np.log(scale / even)
    best = yield from _learn(engine, classes, scale, tol)
    if np.std(logs - classes.spread(classes.total(logs) / classes.sizes)) > math.log(CLASS_SPAN):
        # Too few columns are alike in norm to show how the variance depends on it.
        other = yield from _learn(engine, classes, even, tol)
        return other if other.cost < best.cost else best
    return best


def _learn(
    engine: Engine, partition: Groups, shape: Array, tol: float
) -> Generator[ProbedStep, None, ProbedStep]:
    """Learn the noise, and a factor on ``shape`` for each class, by MacKay's rule."""
    problem, space, host = engine.problem, engine.space, engine.problem.host
    classes = DeviceGroups(partition, space)
    everything = space.mask(problem.groups.total(problem.reached) > 0)
    variance = space.put(shape) * problem.reached
    variance = variance * (host.n_rows / (space.total(variance * problem.energy) or 1.0))
    noise = max(host.noise or 0.0, START_NOISE)
    for _ in range(MOST_STEPS):
        estimate = engine.estimate(variance, noise)
        yield ProbedStep(variance, estimate, engine.rough_cost(estimate))
        used = classes.total(variance / (variance + estimate.doubt)) + TINY
        growth = classes.total(space.power(estimate.mean) / (variance + TINY)) / used + TINY
        variance = variance * classes.spread(growth)
        noise = next_noise(engine, estimate, patient=True)
        change = space.total(used * space.xp.log(growth) ** 2) / (space.total(used) + 1.0)
        if max(math.sqrt(change), abs(math.log(noise / estimate.noise))) <= tol:
            break
    cost = engine.cost(estimate) + CLASS_PRICE * classes.count / host.weight
    return ProbedStep(estimate.variance, estimate, cost, True, everything, averaged=True)


def _classes(scale: Array) -> Groups:
    """Bin the columns by their norms, and join each bin that is too small to the next."""
    bins = np.round(np.log(scale / np.median(scale)) / math.log(CLASS_SPAN))
    _, member, sizes = np.unique(bins, return_inverse=True, return_counts=True)
    labels, label, held = [], 0, 0
    for size, rest in zip(sizes, len(scale) - np.cumsum(sizes), strict=True):
        labels.append(label)
        held += size
        if min(held, rest) >= CLASS_SIZE:
            label, held = label + 1, 0
    return Groups(np.array(labels)[member])


def is_crowded(problem: ProductProblem, found: ProbedStep, dense: ProbedStep) -> bool:
    """Return whether propagation ``found`` only another dense answer, which predicts no better."""
    assert found.inclusion is not None
    probable = problem.space.total(problem.groups.spread(found.inclusion) > 0.5)
    alike = _surprise(problem, dense.estimate) < ALIKE * found.surprise
    return alike and probable > CROWDED * (problem.host.n_rows - found.estimate.spare)


def contest(engine: Engine, found: ProbedStep, dense: ProbedStep) -> ProbedStep:
    """Return the dense answer or the one already ``found``, whichever has more evidence."""
    problem = engine.problem
    assert found.inclusion is not None
    chosen = (found.inclusion > 0.5) & (problem.groups.total(found.gamma) > 0)
    price = support_price(int(engine.space.total(chosen)), problem.groups.count)
    cost = engine.cost(engine.polish(found.gamma, found.estimate)) + price / problem.host.weight
    return found if cost <= dense.cost else tightened(engine, dense)


def tightened(engine: Engine, dense: ProbedStep) -> ProbedStep:
    """Shrink the variances for as long as rows that are left out would be predicted better.

    A smooth signal has most of its power where the data are clear. The evidence expects as much
    where they are faint, and so magnifies the noise there.
    """
    problem, host, noise = engine.problem, engine.problem.host, dense.estimate.noise
    best = engine.estimate(dense.gamma, noise, care=FINAL_CARE)
    while True:
        trial = engine.estimate(best.variance / TIGHTER, noise, care=FINAL_CARE)
        gain = math.log(_surprise(problem, best) / _surprise(problem, trial))
        if not host.weight * host.n_rows * gain > CLEAR_GAIN:
            return dense._replace(gamma=best.variance, estimate=best)
        best = trial


def _surprise(problem: ProductProblem, estimate: Estimate) -> float:
    """Return the squared error on a row that is left out, by generalised cross-validation."""
    return problem.host.n_rows * estimate.misfit / estimate.spare**2 + TINY
