"""The posterior with a background, which makes every coefficient active.

Its mode is found by conjugate gradients, which need only products with the features.
"""

from typing import NamedTuple

import numpy as np

from sblkit.inference.labels.laplace import MOST_LENGTHS, MOST_STEPS, SHORTEN
from sblkit.inference.labels.likelihood import Likelihood
from sblkit.inference.labels.logits import moderate
from sblkit.inference.labels.spread import Basis, Spread, Variances
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.features import Features

# The search for the mode ends at a step that gains less than this many nats.
MODE_TOL = 1e-2

# Where logits are in doubt, the posterior is skewed: its mean lies so far beyond the mode that
# averaging over it changes the mode's probabilities little. So predictions use the mode, and a
# covariance that is scaled to keep the variance of a typical training row's logit below this.
TYPICAL_VARIANCE = 0.5

# The scale is no smaller than this, so that a row far from the others is still in doubt.
LEAST_TRUST = 0.01


class Weights(NamedTuple):
    """The (n, c) coefficients, the (c,) intercepts, and the (m, c) logits that they give."""

    coefficients: Array
    intercepts: Array
    logits: Array


class Background(NamedTuple):
    """The Laplace approximation for given ``variances``.

    ``cost`` is minus its log evidence, with the intercepts as certain as in the empty model.
    """

    basis: Basis
    likelihood: Likelihood
    variances: Variances
    weights: Weights
    spread: Spread
    cost: float

    @classmethod
    def near(
        cls, start: Weights, basis: Basis, likelihood: Likelihood, variances: Variances
    ) -> "Background":
        """Return the approximation, given a guess at its mode."""
        guide = Spread.at(start.logits, basis, likelihood, variances)
        return cls(basis, likelihood, variances, start, guide, np.inf).moved_to(variances)

    def moved_to(self, variances: Variances) -> "Background":
        """Return the approximation for other variances."""
        weights, value = self._mode(variances.total())
        spread = Spread.at(weights.logits, self.basis, self.likelihood, variances)
        cost = value + (spread.log_determinant + self.likelihood.empty_log_determinant) / 2
        return Background(self.basis, self.likelihood, variances, weights, spread, cost)

    def _mode(self, prior: Array) -> tuple[Weights, float]:
        """Take Polak-Ribiere steps, preconditioned by the covariance, to the least value."""
        likelihood, features, at = self.likelihood, self.basis.features, self.weights

        def objective(weights: Weights) -> float:
            penalty = dense.inner(weights.coefficients, weights.coefficients / prior)
            return likelihood.loss(weights.logits) + penalty / 2

        value, last = objective(at), None
        for _ in range(MOST_STEPS):
            residual, bend = likelihood.along(at.logits)
            slope, level = features.correlate(residual) - at.coefficients / prior, residual.sum(0)
            move, shift = self.spread.times(slope, level)
            promise = dense.inner(move, slope) + dense.inner(shift, level)
            if promise <= 0:
                break
            if last is not None:
                old_slope, old_level, old_promise, old = last
                overlap = dense.inner(move, old_slope) + dense.inner(shift, old_level)
                turn = max(promise - overlap, 0.0) / old_promise
                move, shift = move + turn * old.coefficients, shift + turn * old.intercepts
            step = Weights(move, shift, features.times(move) + shift)
            length = dense.inner(move, slope) + dense.inner(shift, level)
            length /= bend(step.logits) + dense.inner(move, move / prior)
            for _ in range(MOST_LENGTHS):
                trial = Weights(*(now + length * by for now, by in zip(at, step, strict=True)))
                if (gain := value - objective(trial)) >= 0:
                    at, value, last = trial, value - gain, (slope, level, promise, step)
                    break
                length *= SHORTEN
            if not gain > MODE_TOL:
                break
        return at, value

    def posterior(self) -> "BackgroundPosterior":
        """Return what predictions need, which holds no training row."""
        typical = float(np.median(self.spread.of_logits(self.basis).mean(1)))
        trust = max(TYPICAL_VARIANCE / (TYPICAL_VARIANCE + typical), LEAST_TRUST)
        return BackgroundPosterior(*self.weights[:2], self.spread, trust)


class BackgroundPosterior(NamedTuple):
    """The (n, c) ``mode`` and its intercepts. Predictions scale the covariance by ``trust``."""

    mode: Array
    intercepts: Array
    spread: Spread
    trust: float

    @property
    def width(self) -> int:
        """The number of entries that a prediction holds for each row."""
        return max(*map(len, self.spread.roots), len(self.intercepts))

    def variance(self) -> Array:
        """Return the (n, c) variances of the coefficients."""
        every = np.arange(len(self.mode))
        parts = dense.chunks(len(every), self.width)
        return np.vstack([self.spread.of_coefficients(every[part]) for part in parts])

    def logits(self, rows: Features) -> Array:
        """Return the (p, c) logits of standardised rows."""
        return rows.times(self.mode) + self.intercepts

    def moderated(self, rows: Features) -> Array:
        """Return (p, c) logits whose probabilities average over the posterior."""
        variance = self.spread.of_logits(Basis.along(rows, self.spread.directions))
        return moderate(self.logits(rows), self.trust * variance)
