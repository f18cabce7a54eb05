"""Weigh the best support against the averages over all supports, by their evidence."""

from collections.abc import Generator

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
    if average is None:
        return _widened(sparse, -objective(best.step.state), tried), None
    state = condition(averager.subset, average.gamma, average.noise)
    loss = dense.energy(state.full_mean() - sparse.state.full_mean())
    if average is slab and loss < TOLERATED_LOSS * slab.spread:
        state = sparse.state
    lead = average.log_evidence + objective(best.step.state)
    doubt = LEAD_DOUBT * np.exp(-LEAD_WORTH * lead / (state.problem.weight * state.problem.n_rows))
    inflation = max(1.0, max(average.surprise, doubt * _surprise(sparse.state)) / _surprise(state))
    converged = sparse.converged or state is not sparse.state
    return Step(state, converged, sparse.state.subset.chosen, probability, inflation), average


def _widened(sparse: Step, log_evidence: float, averages: list[Average]) -> Step:
    """Take the error bars from the best average, if it lost only narrowly to the support.

    A large support was picked to fit, so its own residual understates its errors.
    """
    problem, settled = sparse.state.problem, [each for each in averages if each.converged]
    rival = max(settled, key=lambda each: each.log_evidence, default=None)
    margin = NARROW_LOSS * problem.weight * problem.n_rows**2 / sparse.state.noise_slopes()[0]
    if rival is None or rival.log_evidence < log_evidence - margin:
        return sparse
    return sparse._replace(inflation=max(1.0, rival.surprise / _surprise(sparse.state)))


def _surprise(state: Conditional) -> float:
    """Return the variance of a measurement given all the others."""
    return state.noise * state.problem.n_rows / state.noise_slopes()[0]
