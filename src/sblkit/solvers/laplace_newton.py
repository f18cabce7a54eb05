"""Maximise the evidence for labels: a Newton step on the Gaussian problem, then a new expansion.

This reaches the fixed point of Tipping's algorithm. The Gaussian problem is only a local guide,
so a step is shortened when it loses real evidence, or when the steps swing back and forth.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional, Curvature
from sblkit.inference.laplace import Laplace
from sblkit.linalg import dense
from sblkit.solvers.admission import Scout, entry_gain, ratio
from sblkit.solvers.moves import NOTHING
from sblkit.solvers.newton_step import newton_step

# A column is a candidate once its q / s is this far above 1.
ENTRY = 1.001

# The fixed point is near the peak of the Laplace evidence, not on it. So a step may lose this many
# nats; one that loses more is shortened by this factor, at most this many times.
SLACK, SHORTEN, MOST_LENGTHS = 1.0, 0.3, 6

# Two steps swing when their changes in the logits have a cosine below this. The next step is then
# shortened by the first factor, and otherwise lengthened by the second.
SWING, DAMP, RECOVER = -0.7, 0.5, 1.3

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


def advance(fit: Laplace, curvature: Curvature, target: Conditional, length: float) -> Laplace:
    """Move gamma up to ``length`` of the way to ``target``, a state within ``curvature``."""
    wider, state = curvature.subset, target
    tol = min(ROUGH_MODE, gain_of(fit.state, target)) + dense.EPSILON * abs(fit.cost)
    for _ in range(MOST_LENGTHS):
        if length < 1.0:
            gamma = (1 - length) * fit.state.full_gamma() + length * target.full_gamma()
            state = condition(wider, gamma[wider.chosen], 1.0)
        following = fit.moved_to(state, tol)
        if following.cost < fit.cost + SLACK:
            break
        length *= SHORTEN
    return following


def laplace_newton(fit: Laplace, tol: float, admit: bool = True) -> Iterator[LaplaceStep]:
    """Climb until no step would gain ``tol`` nats. Unless ``admit``, no new column enters."""
    scout = Scout(fit.state.problem) if admit else None
    exact, length, last = False, 1.0, np.zeros_like(fit.point.logits)
    while True:
        yield LaplaceStep(fit)
        state, entrants, waiting = fit.state, NOTHING, 0.0
        if scout is None:
            curvature = state.curvature(entrants)
        else:
            curvature, active = scout.shortlist(state, ENTRY, exact), len(state.gamma)
            theta = ratio(curvature.q, curvature.s)[active:]
            entrants = active + scout.entrants(curvature.fisher[active:, active:], theta > ENTRY)
            waiting = float(entry_gain(theta.max(initial=1.0))) / 2
        target = newton_step(state, curvature, entrants) if len(curvature.s) else None
        gain = gain_of(state, target)
        # A swing that has been damped to nothing is as near the fixed point as steps can come.
        settled = target is None or length * max(gain, waiting) <= tol
        exact = settled or gain < SMALL_GAIN
        settled = settled and (scout is None or scout.exact)
        if target is not None:
            following = advance(fit, curvature, target, 1.0 if settled else length)
            change = following.point.logits - fit.point.logits
            change *= np.sqrt(fit.likelihood.totals)[:, None]
            swings = dense.inner(change, last) < SWING * math.sqrt(
                dense.energy(change) * dense.energy(last)
            )
            length = length * DAMP if swings else min(1.0, length * RECOVER)
            fit, last = following, change
        if settled:
            yield LaplaceStep(fit, True)
            return
