"""The Laplace approximation: the posterior's mode for a given gamma, and a Gaussian around it.

The posterior mean of the Gaussian problem that matches the likelihood at a point is one Newton
step from that point. So the mode is found by conditioning, and expanding again.
"""

from typing import NamedTuple

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.inference.labels.likelihood import Expansion, Likelihood, Point
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# A Newton step is shortened by this factor until it gains this share of what it promised.
SHORTEN, SUFFICIENT = 0.3, 1e-4

# From a start this many times worse than no model, with rows that are confidently wrong, Newton
# steps crawl. The search starts from zero instead.
LOST = 2.0

# The objective is convex, so only rounding can exhaust these numbers of steps and of lengths.
MOST_STEPS, MOST_LENGTHS = 100, 25


class Laplace(NamedTuple):
    """A Gaussian approximation of the posterior.

    Attributes
    ----------
    likelihood : Likelihood
    point : Point
        Near the mode.
    expansion : Expansion
    state : Conditional
        The posterior of the Gaussian problem. Its mean is nearer still to the mode.
    cost : float
        Minus the approximate log evidence, in nats.
    gap : float
        The nats by which ``point`` falls short of the mode.
    """

    likelihood: Likelihood
    point: Point
    expansion: Expansion
    state: Conditional
    cost: float
    gap: float

    def predict(self, state: Conditional) -> Point:
        """Return the mode that the Gaussian problem expects for another of its states."""
        columns = self.likelihood.columns(state.subset.chosen)
        return _mean_of(state, self.likelihood, self.expansion, columns)

    def moved_to(self, state: Conditional, tol: float) -> "Laplace":
        """Return the approximation for the gamma of another state of the Gaussian problem."""
        return find_mode(self.likelihood, self.predict(state), state.gamma, tol)


def approximate(likelihood: Likelihood, chosen: Array, gamma: Array, tol: float) -> Laplace:
    """Return the approximation for the variances ``gamma`` of the columns ``chosen``."""
    columns = likelihood.columns(chosen)
    return find_mode(likelihood, _origin(likelihood, chosen, columns), gamma, tol)


def _origin(likelihood: Likelihood, chosen: Array, columns: Array) -> Point:
    intercepts = likelihood.base_rates()
    logits = np.tile(intercepts, (len(columns), 1))
    return Point(chosen, columns, np.zeros(columns.shape[1]), intercepts, logits)


def find_mode(likelihood: Likelihood, point: Point, gamma: Array, tol: float) -> Laplace:
    """Take Newton steps from ``point`` until the next would gain less than ``tol`` nats."""

    def objective(at: Point) -> float:
        penalty = dense.inner(at.coefficients, at.coefficients / gamma)
        return likelihood.loss(at.logits) + penalty / 2

    value = objective(point)
    if value > LOST * likelihood.empty_loss:
        point, value = _origin(likelihood, point.chosen, point.columns), likelihood.empty_loss
    for remaining in reversed(range(MOST_STEPS)):
        expansion = likelihood.expand(point)
        state = condition(expansion.subset, gamma, 1.0)
        target = _mean_of(state, likelihood, expansion, point.columns)
        slope = dense.inner(target.logits - point.logits, expansion.residual)
        slope -= dense.inner(target.coefficients - point.coefficients, point.coefficients / gamma)
        if slope <= 2 * tol or not remaining:
            value -= min(slope / 2, tol)
            break
        for shortenings in range(MOST_LENGTHS):
            trial = _between(point, target, SHORTEN**shortenings) if shortenings else target
            lower = objective(trial)
            if lower < value - SUFFICIENT * SHORTEN**shortenings * slope:
                point, value = trial, lower
                break
        else:
            break
    # Without its two quadratic terms, the cost of the Gaussian problem is its log determinant.
    mean = target.coefficients
    log_determinant = state.cost - state.misfit - dense.inner(mean, mean / gamma)
    cost = value + (log_determinant + expansion.log_determinant) / 2
    return Laplace(likelihood, point, expansion, state, cost, slope / 2)


def _mean_of(
    state: Conditional, likelihood: Likelihood, expansion: Expansion, columns: Array
) -> Point:
    index, mean = state.subset.chosen, state.mean[:, 0]
    intercepts = expansion.level - dense.matvec(expansion.centre(index, columns), mean)
    logits = likelihood.logits(columns, index, mean) + intercepts
    return Point(state.subset.chosen, columns, mean, intercepts, logits)


def _between(start: Point, end: Point, length: float) -> Point:
    moving = (old + length * (new - old) for old, new in zip(start[2:], end[2:], strict=True))
    return Point(start.chosen, start.columns, *moving)
