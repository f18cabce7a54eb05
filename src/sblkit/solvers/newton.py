"""Type-II maximum likelihood on a working set: admit a batch, take a Newton step, repeat."""

from collections.abc import Iterator

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.solvers.admission import Scout, ratio
from sblkit.solvers.driver import Step
from sblkit.solvers.newton_step import newton_step
from sblkit.solvers.textbook import noise_error
from sblkit.solvers.vertex import best_vertex, is_vanishing

# A Newton step shares the signal fairly among similar columns, so it can take more of them at once.
SHORTLIST, RIVALRY = 32, 0.85**2


def newton(state: Conditional, tol: float) -> Iterator[Step]:
    """Descend until ``q / s`` is within ``tol`` of 1 where gamma > 0, and below that elsewhere."""
    scout, exact, may_jump = Scout(state.problem, SHORTLIST, RIVALRY), False, True
    while True:
        active = len(state.gamma)
        curvature = scout.shortlist(state, 1.0 + tol, exact)
        excess = ratio(curvature.q, curvature.s) - 1.0
        rivalry = curvature.fisher[active:, active:]
        entrants = active + scout.entrants(rivalry, excess[active:] > tol)
        error = np.abs(excess[:active]).max(initial=noise_error(state))
        optimal = bool(error <= tol) and not len(entrants)
        exact = optimal and not scout.exact
        if exact:
            continue
        yield Step(state, optimal)
        if may_jump and is_vanishing(state):
            may_jump, state = False, best_vertex(state, tol)
            continue
        following = newton_step(state, curvature, entrants)
        if following is None:
            return
        state = following
