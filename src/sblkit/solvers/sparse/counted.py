"""Bring a support to a size that the caller knows: add or drop groups, then exchange them."""

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.solvers.admission import ratio
from sblkit.solvers.driver import Step
from sblkit.solvers.newton_step import newton_step
from sblkit.solvers.sparse.moves import LEAST_GAIN, NOTHING, worth
from sblkit.solvers.textbook import noise_error

# q / s ranks single columns exactly, but groups only roughly, so this many are tried.
TRIED = 6

# The variances on a support are refined to this error in q / s, in at most this many steps.
TOLERANCE = 1e-3
STEPS = 50


def refined(state: Conditional, tol: float = TOLERANCE) -> Step:
    """Optimise the variances and a learned noise, without admitting any group."""
    for _ in range(STEPS):
        s, q = state.slopes()
        if np.abs(q / s - 1.0).max(initial=noise_error(state)) <= tol:
            return Step(state, True)
        state = newton_step(state, state.curvature(NOTHING), NOTHING) or state
    return Step(state)


def _without(state: Conditional, position: int) -> Conditional:
    gamma = state.gamma.copy()
    gamma[position] = 0.0
    return condition(state.subset, gamma, state.noise)


def _with_best(state: Conditional) -> Step | None:
    """Add the group that lowers the cost most; None if there is no such group."""
    theta = ratio(state.scan_q(), state.scan_s())
    theta[state.subset.chosen] = 0.0
    best = np.argsort(-theta, kind="stable")[: min(TRIED, np.count_nonzero(theta > 1.0))]
    trials = []
    for group in best[:, None]:
        subset, s, q, fisher, _ = state.curvature(group)
        gamma = np.append(state.gamma, (q[-1] - s[-1]) / fisher[-1, -1]).clip(0.0)
        trials.append(condition(subset, gamma, state.noise))
    return refined(min(trials, key=lambda trial: trial.cost)) if trials else None


def with_count(state: Conditional, count: int) -> Step:
    """Return a state of ``count`` groups, or of fewer if no further one would lower the cost."""
    step, margin = refined(state), LEAST_GAIN / state.problem.weight
    while len(step.state.gamma) > count:
        step = refined(_without(step.state, int(worth(step.state).argmin())))
    while True:
        state, k = step.state, len(step.state.gamma)
        bases = [state] if k < count else (_without(state, position) for position in range(k))
        trials = (trial for trial in map(_with_best, bases) if trial is not None)
        better = next((trial for trial in trials if trial.cost < state.cost - margin), None)
        if better is None:
            return step
        step = better
