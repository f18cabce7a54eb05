"""Weigh the best support against the averages over all supports, by their evidence."""

from collections.abc import Generator
from typing import Any

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.linalg import dense
from sblkit.solvers.averaging.choice import Averager
from sblkit.solvers.averaging.run import Average
from sblkit.solvers.driver import Step
from sblkit.solvers.sparse.priced import objective
from sblkit.solvers.sparse.review import Review

# The parameters of a mixture cost this many nats, and those of its heavy tail as many again.
MIXTURE_PRICE = 2.5

# Heavy tails get a run of their own if a quick fit gains this many nats; the run gains 2 or 3 more.
PROMISING = 0.7

# An average can be stuck at a false certainty. It is believed to cut the support's predictive
# variance to the first share, and further by e for each 1 / second nats of lead in a measurement.
LEAD_DOUBT, LEAD_WORTH = 0.33, 4.0

# An average has lost narrowly if its cost is within this of the support's, for each measurement.
# The margin widens as the support uses up the rows.
NARROW_LOSS = 0.5

# One support is reported unless it adds this share to the squared error that is expected anyway.
TOLERATED_LOSS = 0.08


def weigh(
    best: Review, slab: Average, averager: Averager
) -> Generator[Step, None, tuple[Step, Average | None]]:
    """Return the answer that the evidence calls for, and the average that it favours, if any."""
    sparse, bar = best.shrunk(), MIXTURE_PRICE - objective(best.step.state)
    average, probability, tried = None, best.inclusion, [slab]
    if slab.converged and slab.log_evidence > bar:
        probability = best.blended(
            averager.subset.chosen, slab.probability, slab.log_evidence - bar
        )
        average, bar = slab, slab.log_evidence
    if slab.tail_gain > PROMISING:
        tail = yield from averager.run(best.step.state, heavy_tailed=True)
        tried.append(tail)
        if tail.converged and tail.log_evidence > bar + MIXTURE_PRICE:
            average = tail
    settled = (each for each in tried if each.converged)
    rival = average or max(settled, key=lambda each: each.log_evidence, default=None)
    if rival is None:
        return sparse, None
    state, problem = sparse.state, sparse.state.problem
    lead, spare = rival.log_evidence + objective(best.step.state), state.noise_slopes()[0]
    believed = believed_surprise(
        _surprise(state), rival.surprise, lead, spare, problem.weight, problem.n_rows
    )
    if average is not None:
        averaged = condition(averager.subset, average.gamma, average.noise)
        loss = dense.energy(averaged.full_mean() - state.full_mean())
        if average is not slab or loss >= TOLERATED_LOSS * slab.spread:
            state = averaged
    inflation = max(1.0, float(believed) / _surprise(state))
    converged = sparse.converged or state is not sparse.state
    return Step(state, converged, sparse.state.subset.chosen, probability, inflation), average


def believed_surprise(
    support: Any, average: Any, lead: Any, spare: Any, weight: float, n_rows: float
) -> Any:
    """Return the predictive variance to report, for one problem or for each of a stack.

    A large support was picked to fit, so its own figure is too small. That of the best ``average``
    is taken, unless its ``lead`` in evidence is far below zero.
    """
    lead = lead / (weight * n_rows)
    least = support * LEAD_DOUBT * np.exp(-LEAD_WORTH * np.maximum(lead, 0.0))
    return np.where(lead < -NARROW_LOSS * n_rows / spare, support, np.maximum(average, least))


def _surprise(state: Conditional) -> float:
    """Return the variance of a measurement given all the others."""
    return state.noise * state.problem.n_rows / state.noise_slopes()[0]
