"""The posterior of the logits of new rows, and the class probabilities that follow from it."""

import math
from typing import NamedTuple

import numpy as np

from sblkit.inference.labels.laplace import Laplace
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# The logistic function is close to the normal distribution function of this times its argument.
PROBIT_SLOPE = math.sqrt(math.pi / 8)

# The mean of a density with one peak is at most this many standard deviations from its mode. The
# correction for skew is a series, which knows no such bound, so it is brought within it.
FARTHEST_MEAN = math.sqrt(3)

# The series is good for how much longer the mean is than the mode, but overstates how far it
# turns from it. The turn is discounted beyond this many standard deviations.
TRUSTED_TURN = 3.0


class LogitPosterior(NamedTuple):
    """A Gaussian over k coefficients and c intercepts. With two classes, c is 1.

    Attributes
    ----------
    column, owner : ndarray of shape (k,)
        The column of the design that each coefficient multiplies, and the logit that it feeds.
    mean : ndarray of shape (k,)
    intercepts : ndarray of shape (c,)
    root : ndarray of shape (r, k + c)
        The covariance of the coefficients, followed by the intercepts, is ``root^T root``.
    """

    column: Array
    owner: Array
    mean: Array
    intercepts: Array
    root: Array

    @classmethod
    def of(cls, fit: Laplace, column: Array, owner: Array) -> "LogitPosterior":
        """Return the posterior of a fit, given the role of each of its active columns."""
        state, expansion = fit.state, fit.expansion
        mean, k = state.mean[:, 0], len(column)
        centre = expansion.centre(state.subset.chosen, fit.point.columns)
        own = state.covariance().root_times(np.eye(k))
        root = np.zeros((len(own) + len(expansion.spread), k + len(centre)))
        root[: len(own), :k], root[: len(own), k:] = own, -dense.matmul(own, centre.T)
        root[len(own) :, k:] = expansion.spread
        intercepts = expansion.level - dense.matvec(centre, mean)
        at_mode = cls(np.arange(k), owner, mean, intercepts, root)
        radial = dense.matmul(own, dense.correlate(state.subset.columns, state.problem.data))[:, 0]
        shift = at_mode._mean_less_mode(fit, radial)
        return cls(column, owner, mean + shift[:k], intercepts + shift[k:], root)

    def _mean_less_mode(self, fit: Laplace, radial: Array) -> Array:
        """Return the correction for the posterior's skew, from the third derivative of the loss.

        Larger coefficients hardly lose likelihood where the classes are separable, so the mean
        lies beyond the mode. A Gaussian around the mode would give them too much doubt.
        ``radial`` is the direction of the mode itself, in the coordinates of the rows of ``root``.
        """
        columns, logits, likelihood = fit.point.columns, fit.point.logits, fit.likelihood
        skew = np.empty_like(logits)
        for part in self._parts(len(logits)):
            skew[part] = likelihood.skew(logits[part], self._covariance(columns[part]))
        skew *= likelihood.totals[:, None] / 2
        slope = np.append(dense.correlate(columns, skew)[self.column, self.owner], skew.sum(0))
        white = dense.matvec(self.root, slope)
        _damp_turn(white[: len(radial)], radial)
        size = dense.energy(white) / max(len(self.mean) + len(fit.expansion.spread), 1)
        return dense.matvec(self.root.T, white) / -math.sqrt(1.0 + size / FARTHEST_MEAN**2)

    def hedged(self, belief: float, base_rates: Array) -> "LogitPosterior":
        """Return the mean and covariance of a mixture with the model that has no columns.

        This model has the weight ``belief``, and the other has the intercepts ``base_rates``.
        """
        gap = np.append(self.mean, self.intercepts - base_rates)
        return self._replace(
            mean=belief * self.mean,
            intercepts=base_rates + belief * (self.intercepts - base_rates),
            root=math.sqrt(belief) * np.vstack([self.root, math.sqrt(1.0 - belief) * gap]),
        )

    @property
    def width(self) -> int:
        """The number of entries that a prediction holds for each row."""
        return max(len(self.mean), len(self.intercepts))

    def compact(self) -> tuple[Array, "LogitPosterior"]:
        """Return the columns in use, in ascending order, and the posterior on those alone."""
        used, column = np.unique(self.column, return_inverse=True)
        return used, self._replace(column=column)

    def table(self, values: Array, width: int) -> Array:
        """Arrange one value per coefficient by logit and by column, in a (c, width) array."""
        table = np.zeros((len(self.intercepts), width))
        table[self.owner, self.column] = values
        return table

    def logits(self, design: Array) -> Array:
        """Return the (p, c) mean logits of the rows of a design."""
        return dense.matmul(design, self.table(self.mean, design.shape[1]).T) + self.intercepts

    def moderated(self, design: Array) -> Array:
        """Return (p, c) logits whose probabilities average over the posterior."""
        logits = self.logits(design)
        for part in self._parts(len(logits)):
            covariance = self._covariance(design[part])
            logits[part] = moderate(logits[part], np.einsum("paa->pa", covariance), covariance)
        return logits

    def _parts(self, rows: int) -> list[slice]:
        c = len(self.intercepts)
        return dense.chunks(rows, c * max(c, len(self.root)))

    def _covariance(self, design: Array) -> Array:
        """Return the (p, c, c) covariances of the logits, less the first if there are several."""
        c = len(self.intercepts)
        if c == 1:
            return dense.row_energy(self._spread(design, 0))[:, None, None]
        spreads = np.stack([self._spread(design, logit) for logit in range(c)], 1)
        # Only differences matter, and a large part that all logits share would cancel in them.
        spreads -= spreads[:, :1]
        return spreads @ spreads.mT

    def _spread(self, design: Array, logit: int) -> Array:
        """Return one row per row of the design, whose inner products are covariances."""
        own = np.flatnonzero(self.owner == logit)
        spread = dense.matmul(dense.take_columns(design, self.column[own]), self.root[:, own].T)
        spread += self.root[:, len(self.mean) + logit]
        return spread


def moderate(logits: Array, variance: Array, covariance: Array | None = None) -> Array:
    """Return the logits of the average probabilities. Without a ``covariance``, none is assumed.

    This is MacKay's approximation. With several logits, the distance of each behind the best
    shrinks by its own factor, so the best stays the best and a doubtful class keeps a chance.
    That factor is for the variance of its difference from another, averaged over the likely others.
    """
    if logits.shape[1] > 1:
        logits = logits - logits.max(1, keepdims=True)
        weights = np.exp(logits)
        # Only the best logit, which stays 0, has rivals that weigh less than 1.
        rivals = np.maximum(weights.sum(1, keepdims=True) - weights, 1.0)
        own = weights * variance
        others = own.sum(1, keepdims=True) - own
        if covariance is not None:
            others -= 2 * (np.einsum("pab,pb->pa", covariance, weights) - own)
        variance = np.maximum(variance + others / rivals, 0.0)
    return _moderate(logits, variance)


def _moderate(mean: Array, variance: Array) -> Array:
    """Return the logit of the average of the logistic function over a Gaussian."""
    size = np.abs(mean)
    # MacKay's formula overstates tiny probabilities, which Chernoff's bound then limits.
    tilt = size / np.maximum(variance, size + dense.EPSILON)
    bound = tilt * (size - tilt * variance / 2)
    return np.copysign(np.maximum(size / np.sqrt(1.0 + PROBIT_SLOPE**2 * variance), bound), mean)


def _damp_turn(shift: Array, radial: Array) -> None:
    """Shrink, in place, the part of ``shift`` that is at right angles to ``radial``."""
    if length := dense.energy(radial):
        turn = shift - radial * (dense.inner(radial, shift) / length)
        shift -= turn * (1.0 - 1.0 / (1.0 + dense.energy(turn) / TRUSTED_TURN**2))
