"""Propagation with a variance for each column, and two factorisations in each iteration.

Two Gaussian models stand in for the mixture: ``gamma`` reproduces its posterior means, and the
larger ``width`` its posterior variances. The usual form uses one model with shifted means. It has
the same fixed points, but overshoots wildly on coherent dictionaries; here every mean is a ridge
regression.
"""

from collections.abc import Generator
from typing import TypeVar

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.inference.inclusion import optimism
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.mixture import ScaleMixture, Tilt
from sblkit.solvers.averaging.run import (
    MOST_ITERATIONS,
    NOISE_STEP,
    Average,
    Start,
    mixture_freedom,
)

T = TypeVar("T")

# The share of the way that the variances move in an iteration: at first, and after overshoots.
DAMPING, LEAST_DAMPING = 0.7, 0.05

# A step that undoes this share of the last one is an overshoot, and cuts the damping by this much.
OVERSHOOT, SLOWDOWN = 0.4, 0.7

# A doubtful coefficient asks for an infinite or negative width. It gets at most this
# multiple of the variance that would explain its mean; more makes coherent dictionaries diverge.
WIDEST = 6.0

# A coefficient keeps this share of its cavity's variance, from which it can widen again in time.
NARROWEST = 1e-4

# The run ends when three values of the log evidence in a row agree to this many nats, plus a
# little for each measurement.
SETTLED, SETTLED_PER_MEASUREMENT = 0.2, 2e-3

# A sparse prior that leaves under this share of the rows spare has yet to find the support. It
# can creep for a long time before it does, so the evidence must then be this many times steadier.
PLATEAU, PLATEAU_CARE = 0.4, 16.0

# With the cavities held, a mixture gains most of what it can in this many updates.
REFITS = 6


def propagate(subset: Subset, start: Start, beat: T) -> Generator[T, None, Average]:
    """Iterate from ``start``, yielding ``beat`` each time. A known noise is neared from above."""
    mixture, noise, floor = start
    problem, groups = subset.problem, subset.groups
    tolerance = SETTLED + SETTLED_PER_MEASUREMENT * problem.weight * problem.n_rows
    is_spike = not mixture.variances[0]
    gamma = width = np.full(groups.count, mixture.variance)
    damping, last_change, evidence = DAMPING, np.zeros(groups.count), []
    for _ in range(MOST_ITERATIONS):
        state = condition(subset, gamma, noise)
        wide = state if width is gamma else condition(subset, width, noise)
        yield beat
        s, q, tilt, log_evidence = _tilt(mixture, state, wide)
        evidence.append(log_evidence)
        spare = wide.noise_slopes()[0]
        on_plateau = is_spike and spare < PLATEAU * problem.n_rows
        wiggle = np.ptp(evidence[-3:]) * (PLATEAU_CARE if on_plateau else 1.0)
        settled = len(evidence) > 4 and bool(wiggle < tolerance)
        if settled:
            break
        narrowest = NARROWEST * np.minimum(mixture.variance, 1.0 / np.maximum(s, dense.EPSILON))
        wanted, variance = tilt.gamma + narrowest, tilt.variance + narrowest * tilt.left
        wanted_width = 1.0 / np.maximum(1.0 / variance - s, 1.0 / (WIDEST * wanted))
        change = np.log(groups.total(wanted) / (groups.sizes * gamma))
        weighed = change * np.sqrt(groups.total(wide.shares()[0]))
        if dense.inner(weighed, last_change) < -OVERSHOOT * dense.energy(last_change):
            damping = max(SLOWDOWN * damping, LEAST_DAMPING)
        last_change = weighed
        gamma = gamma * np.exp(damping * change)
        width = width * (groups.total(wanted_width) / (groups.sizes * width)) ** damping
        mixture = mixture.towards(tilt.learned, damping / DAMPING)
        factor = 0.0 if problem.noise else state.misfit / (noise * spare)
        noise = max(
            noise * min(max(factor, 1.0 / NOISE_STEP), NOISE_STEP) ** (damping / DAMPING), floor
        )
    freedom = dense.inner(s, tilt.variance) + mixture_freedom(problem.weight, problem.noise is None)
    return Average(
        gamma,
        1.0 - tilt.membership[0],
        problem.noise or noise,
        min(evidence[-3:]),
        _surprise(state, wide, freedom),
        float(tilt.variance.sum()),
        settled,
        _tail_gain(subset, mixture, s, q, tilt) if is_spike and settled else np.inf,
    )


def _tail_gain(subset: Subset, slab: ScaleMixture, s: Array, q: Array, tilt: Tilt) -> float:
    """Return the nats that heavy tails gain on a spike and slab, with the cavities held."""
    mixture = slab.spread_out(1.0 / float(s.mean()))
    for _ in range(REFITS):
        heavy = mixture.tilt(subset.groups, subset.problem.weight, s, q)
        mixture = heavy.learned
    return heavy.log_evidence - tilt.log_evidence


def _tilt(
    mixture: ScaleMixture, state: Conditional, wide: Conditional
) -> tuple[Array, Array, Tilt, float]:
    """Return s and q of each cavity, the posterior that they give, and the log evidence."""
    weight, (removed, left) = state.problem.weight, wide.shares()
    s, scores = removed / (left * wide.column_gamma), state.scores()
    q = dense.row_energy(scores + s[:, None] * state.mean)
    tilt = mixture.tilt(state.subset.groups, weight, s, q)
    # The Gaussian model's cost, less the terms that the cavities count again.
    cost = wide.cost - wide.misfit / wide.noise - dense.inner(wide.mean, wide.scores())
    cost += state.misfit / state.noise + 2.0 * dense.inner(state.mean, scores)
    cost += dense.inner(s, dense.row_energy(state.mean)) + float(np.log(left).sum())
    return s, q, tilt, tilt.log_evidence - weight * cost


def _surprise(state: Conditional, wide: Conditional, freedom: float) -> float:
    """Return the leave-one-out error, given the degrees of ``freedom`` that the mean really has."""
    problem, removed, spare = state.problem, wide.shares()[0], wide.noise_slopes()[0]
    error = max(state.misfit / spare, problem.noise or 0.0) * problem.n_rows / spare
    return error * optimism(freedom - removed.sum(), problem.n_rows - dense.energy(removed)) ** 2
