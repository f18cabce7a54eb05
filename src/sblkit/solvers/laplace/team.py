"""Escape the optimum in which a kernel that is wider than the detail leaves the search.

Such detail takes differences of several columns, none of which gains anything alone. So a team of
columns is tested together, and the search starts again from the team if the labels favour it.
"""

import math

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.labels.laplace import Laplace
from sblkit.solvers.driver import Outcome
from sblkit.solvers.laplace.classes import Labels, climb
from sblkit.solvers.laplace.newton import ROUGH_MODE, LaplaceStep

# A team has this many members, or as many as are active, but at most this share of the rows.
TEAM, ROW_SHARE = 32, 0.25

# Its members, of unit variance, get this prior variance: enough for their differences to count.
VARIANCE = 1e4

# It is tried if its score statistic is this many standard deviations above chance.
SURPRISE = 4.0

# The new optimum must gain this many nats. The search starts again at most this many times.
LEAST_GAIN, MOST_RESTARTS = 3.0, 3


def climb_with_teams(fit: Laplace, labels: Labels) -> Outcome[LaplaceStep]:
    """Maximise the evidence under the flat prior, on the columns of a kernel."""
    best = climb(fit, labels)
    for _ in range(MOST_RESTARTS):
        start = None if best.complaint else _with_team(best.step.fit)
        if start is None:
            break
        other = climb(start, labels)
        if other.complaint or other.step.cost > best.step.cost - LEAST_GAIN:
            break
        best = other._replace(history=best.history + other.history[1:])
    return best


def _with_team(fit: Laplace) -> Laplace | None:
    """Return the fit with evenly spaced columns added, or None unless they promise much."""
    state = fit.state
    m, n = state.problem.dictionary.shape
    idle = np.delete(np.arange(n), state.subset.chosen)
    size = min(max(TEAM, len(state.gamma)), int(ROW_SHARE * m), len(idle))
    if size < 2:
        return None
    team = idle[np.arange(size) * len(idle) // size]
    gamma = np.concatenate([state.gamma, np.full(size, VARIANCE)])
    trial = condition(state.subset.extend(team), gamma, 1.0)
    freedom = max(float(trial.shares()[0].sum() - state.shares()[0].sum()), 1.0)
    if state.misfit - trial.misfit < freedom + SURPRISE * math.sqrt(2 * freedom):
        return None
    return fit.moved_to(trial, ROUGH_MODE)
