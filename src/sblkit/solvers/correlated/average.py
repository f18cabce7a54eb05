"""When the best support on the exact cost must give way to an average over supports."""

from collections.abc import Generator
from typing import TypeVar

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.inference.correlated.prior import CorrelatedPrior, Point
from sblkit.inference.correlated.temporal import TemporalPrior
from sblkit.linalg.dense import EPSILON
from sblkit.model.noise import NOISE_FLOOR
from sblkit.model.prior import support_price
from sblkit.solvers.averaging.choice import MOST_ENTRIES, OWN_UP_TO, averagers
from sblkit.solvers.driver import Step
from sblkit.solvers.sparse.doubts import HEAVY_LOAD
from sblkit.solvers.sparse.noiseless import MOST_LOAD
from sblkit.solvers.sparse.priced import objective
from sblkit.solvers.sparse.verdict import SATURATED, inflation, judge

T = TypeVar("T")

# This many fixed-point steps bring a shared variance and the noise close to their best values.
SHARED_STEPS = 3


def fills_the_rows(point: Point) -> bool:
    """Whether a support has about a column for each row and spends them all, so it fits any data.

    A larger one leaves directions that the data do not fix, and its error bars show them.
    """
    state, rows = point.state, point.state.problem.n_rows
    is_square = MOST_LOAD < len(state.mean) / rows < 1.0 / MOST_LOAD
    return is_square and state.noise_slopes()[0] < SATURATED * rows


def fades(prior: CorrelatedPrior, point: Point) -> bool:
    """Whether the weaker half of a large support loses to one variance on all the other groups.

    Many weak sources share the time course's correlation, so white noise cannot stand for them.
    A support then takes on columns to imitate them, and believes that little is left.
    """
    state, problem, (m, n) = point.state, prior.problem, prior.problem.dictionary.shape
    count, is_affordable = problem.groups.count, m * n <= MOST_ENTRIES and m * m * n <= OWN_UP_TO
    is_loaded = m < n and len(state.mean) > HEAVY_LOAD * problem.n_rows
    if not (isinstance(prior, TemporalPrior) and is_loaded and is_affordable):
        return False
    gamma, noise, kept = state.full_gamma(), state.noise, len(state.gamma) // 2
    weak = np.argsort(-gamma, kind="stable")[kept:]
    # The support holds only a part of what is weak.
    gamma[weak] = 2.0 * gamma[weak].mean()
    for _ in range(SHARED_STEPS + 1):
        rival = prior.at(np.arange(count), gamma.copy(), noise, point.correlation).state
        s, q = rival.slopes()
        gamma[weak] *= max(q[weak].sum(), EPSILON) / max(s[weak].sum(), EPSILON)
        noise = problem.noise or max(rival.misfit / rival.noise_slopes()[0], NOISE_FLOOR)
        if problem.weight * rival.cost + support_price(kept, count) < objective(state):
            return True
    return False


def best_average(found: Conditional) -> Step:
    """Return the best average over supports, or ``found`` if none is affordable."""
    averager = next(averagers(found, distinct=False), None)
    if averager is None:
        return Step(found)
    slab, tail = (finish(averager.run(found, heavy_tailed)) for heavy_tailed in (False, True))
    problem, runs = found.problem, (slab, tail, averager.ridge())
    # The support is the first candidate, and stands no chance.
    evidence = [-np.inf, *(run.log_evidence if run.converged else -np.inf for run in runs)]
    surprise = [0.0, *(run.surprise if run.converged else 0.0 for run in runs)]
    winner, believed = judge(
        np.array(evidence), np.array(surprise), 1.0, problem.weight, problem.n_rows
    )
    state = condition(averager.subset, runs[winner - 1].gamma, runs[winner - 1].noise)
    inclusion = np.zeros(problem.groups.count)
    inclusion[averager.subset.chosen] = slab.probability
    return Step(state, True, found.subset.chosen, inclusion, inflation(state, believed))


def finish(steps: Generator[Step, None, T]) -> T:
    """Run ``steps`` to the end, and return what it returns."""
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            return stop.value
