"""Maximise the evidence for labels: a Newton step on the Gaussian problem, then a new expansion.

This reaches the fixed point of Tipping's algorithm. The Gaussian problem is only a local guide,
so a step is shortened when it loses real evidence, and the search ends if that stops rising.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional, Curvature
from sblkit.inference.labels.laplace import Laplace, find_mode
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.solvers.admission import Scout, ratio, unrivalled
from sblkit.solvers.newton_step import newton_step

# A column is a candidate once its q / s is this far above 1.
ENTRY = 1.001

# Columns with this squared correlation would split one variance, so only the first may enter.
TWINS = 1 - 1e-9

# This many candidates compete in a step.
SHORTLIST = 32

# Up to this many columns, taking the derivatives of all is quicker than choosing among them.
ALL_AT_ONCE = 64

# The fixed point is near the peak of the Laplace evidence, not on it. So a step may lose this many
# nats; one that loses more is shortened by this factor, at most this many times.
SLACK, SHORTEN, MOST_LENGTHS = 1.0, 0.3, 6

# A step may double the largest logit and add this much. A rare class makes the Gaussian problem
# overshoot by far more, to variances at which the approximation no longer means anything.
REACH = 8.0

# After this many steps without a new best evidence, the steps are circling or drifting from it.
PATIENCE = 4

# Between steps, the mode is found to this many nats, or to the step's gain if that is smaller.
ROUGH_MODE = 0.2

# Estimates of s go stale as the rows' weights change: below this gain in nats, scans are exact.
SMALL_GAIN = 0.15


class LaplaceStep(NamedTuple):
    """Where a search for the evidence of labels stands."""

    fit: Laplace
    converged: bool = False

    @property
    def cost(self) -> float:
        """Minus the log evidence."""
        return self.fit.cost


def gain_of(state: Conditional, following: Conditional | None) -> float:
    """Return the nats that a step gains in the Gaussian problem."""
    return 0.0 if following is None else max(state.cost - following.cost, 0.0) / 2


def advance(fit: Laplace, curvature: Curvature, target: Conditional) -> Laplace:
    """Move gamma towards ``target``, a state within ``curvature``, as far as evidence allows."""
    wider, logits = curvature.subset, fit.point.logits
    tol = min(ROUGH_MODE, gain_of(fit.state, target)) + dense.EPSILON * abs(fit.cost)
    reach = REACH + 2 * np.abs(logits).max()
    state, length, setbacks = target, 1.0, 0
    while True:
        start = fit.predict(state)
        if np.abs(start.logits).max() <= reach or length < dense.EPSILON:
            following = find_mode(fit.likelihood, start, state.gamma, tol)
            setbacks += 1
            if following.cost < fit.cost + SLACK or setbacks == MOST_LENGTHS:
                return following
        length *= SHORTEN
        gamma = (1 - length) * fit.state.full_gamma() + length * target.full_gamma()
        state = condition(wider, gamma[wider.chosen], 1.0)


def step_with(state: Conditional, curvature: Curvature, entrants: Array) -> Conditional | None:
    """Take a `newton_step` on the active columns and the ``entrants``, without the others."""
    (subset, s, q, fisher, information), active = curvature, len(state.gamma)
    if s[:active].min(initial=1.0) <= 0:
        # Rounding is all that is left of what these columns explain.
        return condition(state.subset, state.gamma * (s[:active] > 0), 1.0)
    index = np.concatenate([np.arange(active), np.sort(entrants)])
    if len(index) < len(s):
        fisher, information = dense.submatrix(fisher, index), dense.submatrix(information, index)
        curvature = Curvature(subset.keep(index), s[index], q[index], fisher, information)
    return newton_step(state, curvature, np.arange(active, len(index)))


def _entrants(curvature: Curvature, active: int) -> Array:
    """Return the candidates that would gain, and are no twins of earlier columns."""
    wanted = ratio(curvature.q, curvature.s) > ENTRY
    wanted[:active] = curvature.s[:active] > 0
    index = wanted.nonzero()[0]
    if len(index) > active:
        index = index[unrivalled(dense.submatrix(curvature.fisher, index), TWINS)]
    return index[index >= active]


def laplace_newton(fit: Laplace, tol: float, admit: bool = True) -> Iterator[LaplaceStep]:
    """Climb until steps no longer gain ``tol`` nats. Unless ``admit``, no new column enters."""
    n = fit.likelihood.groups.count
    scout = Scout(fit.state.problem, SHORTLIST) if admit and n > ALL_AT_ONCE else None
    exact, best, stale = False, fit, 0
    while stale < PATIENCE:
        yield LaplaceStep(fit)
        state, active = fit.state, len(fit.state.gamma)
        if scout:
            curvature = scout.shortlist(state, ENTRY, exact)
        else:
            idle = np.full(n, admit)
            idle[fit.point.chosen] = False
            curvature = state.curvature(idle.nonzero()[0])
        target = step_with(state, curvature, _entrants(curvature, active))
        gain, is_informed = gain_of(state, target), scout is None or scout.exact
        if target is not None:
            fit = advance(fit, curvature, target)
        if gain <= tol and is_informed:
            best = fit
            break
        stale = 0 if fit.cost < best.cost - tol else stale + is_informed
        best = min(best, fit, key=lambda each: each.cost)
        exact = gain < max(SMALL_GAIN, tol) or fit is not best or stale > 0
    yield LaplaceStep(best, True)
