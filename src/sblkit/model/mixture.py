"""A prior that all groups share: a mixture of zero-mean Gaussians of different variances.

With one variance at zero it is the spike and slab of an exactly sparse signal. With several that
are spread out it is heavy-tailed, like the coefficients of natural signals.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sblkit.linalg.dense import Array
from sblkit.model.groups import Groups

# A variance changes by at most this factor in an update.
VARIANCE_STEP = 4.0

# Each part is credited with this many groups, so that it can come back after losing them all.
CREDIT = 0.01

# A slab starts on this share of the groups, or on this many for each row if that is fewer. A start
# that is too dense thins out, but one that is too sparse may never find the signal.
FIRST_SHARE, FIRST_LOAD = 0.15, 0.4

# The first weights of a heavy-tailed mixture, which fall off roughly as those of a power law do.
FIRST_WEIGHTS = (0.7, 0.24, 0.05, 0.01)

# Its variances reach this far below what is unresolved, and this far above the mean variance.
BELOW, ABOVE = 0.1, 30.0

# A slab is spread into parts of these relative weights and variances, on both sides of it. Its
# spike becomes a part with this share of the noise, which the data cannot tell from zero.
SPREAD_WEIGHTS, SPREAD_VARIANCES, UNSEEN = np.array([1, 0.2, 0.05]), np.array([0.2, 2, 10]), 0.01

# Log odds are kept above this, since denormal numbers are slow.
NEGLIGIBLE = -200.0


class Tilt(NamedTuple):
    """The posterior of k coefficients, each from its own noisy measurement.

    Attributes
    ----------
    gain : ndarray of shape (k,)
        The posterior mean over the score.
    variance : ndarray of shape (k,)
    gamma : ndarray of shape (k,)
        The variance of the single Gaussian that would give the same mean.
    left : ndarray of shape (k,)
        The share of ``gamma`` that the measurement leaves.
    membership : ndarray of shape (c, g)
    log_evidence : float
        In nats, against all coefficients being zero.
    learned : ScaleMixture
        The mixture after a step of EM on its weights and of MacKay's rule on its variances.
    """

    gain: Array
    variance: Array
    gamma: Array
    left: Array
    membership: Array
    log_evidence: float
    learned: "ScaleMixture"


@dataclass(frozen=True)
class ScaleMixture:
    """Parts with the given ``weights`` and ``variances``, both of shape (c,)."""

    weights: Array
    variances: Array

    @classmethod
    def spike_and_slab(cls, variance: float, rows_per_column: float) -> "ScaleMixture":
        """Return a start with nearly as many non-zeros as the rows could resolve."""
        share = min(FIRST_SHARE, FIRST_LOAD * rows_per_column)
        return cls(np.array([1.0 - share, share]), np.array([0.0, variance / share]))

    @classmethod
    def heavy_tailed(cls, variance: float, faint: float, largest: float) -> "ScaleMixture":
        """Return a start with four parts, from below ``faint`` up to ``largest``."""
        variances = np.geomspace(BELOW * faint, max(ABOVE * variance, largest), len(FIRST_WEIGHTS))
        # No part may hold more power than the whole, or the first iterations are wasted.
        weights = np.minimum(FIRST_WEIGHTS, variance / variances)
        return cls(weights / weights.sum(), variances)

    def spread_out(self, noise: float) -> "ScaleMixture":
        """Return a heavy-tailed start near this spike and slab, given the ``noise`` of a cavity."""
        share, slab = self.weights[1], self.variances[1]
        weights = np.append(1.0 - share, share * SPREAD_WEIGHTS)
        variances = np.append(UNSEEN * min(noise, 2 * slab), slab * SPREAD_VARIANCES)
        return ScaleMixture(weights / weights.sum(), variances)

    @property
    def variance(self) -> float:
        """The variance of a coefficient."""
        return float((self.weights * self.variances).sum())

    def towards(self, other: "ScaleMixture", share: float) -> "ScaleMixture":
        """Return the mixture that lies ``share`` of the way to ``other``."""
        weights = self.weights + share * (other.weights - self.weights)
        return ScaleMixture(weights, self.variances ** (1.0 - share) * other.variances**share)

    def tilt(self, groups: Groups, weight: float, s: Array, q: Array) -> Tilt:
        """Combine the prior with measurements of precision ``s`` and squared score ``q``."""
        variances = self.variances[:, None]
        left = 1.0 / (1.0 + variances * s)
        gains = variances * left
        log_joint = weight * groups.total_rows(gains * q + np.log(left))
        log_joint += np.log(self.weights)[:, None]
        peak = log_joint.max(0)
        membership = np.exp(np.maximum(log_joint - peak, NEGLIGIBLE))
        total = membership.sum(0)
        membership /= total
        shares = groups.spread(membership.T).T
        gain, weighted = (shares * gains).sum(0), shares * left
        mean_left = weighted.sum(0)
        counts = membership.sum(1) + CREDIT
        change = (weighted * left * q).sum(1) / (weighted * s).sum(1)
        change = np.clip(change, 1.0 / VARIANCE_STEP, VARIANCE_STEP)
        return Tilt(
            gain,
            gain + q * (shares * (gains - gain) ** 2).sum(0),
            gain / mean_left,
            mean_left,
            membership,
            float((peak + np.log(total)).sum()),
            ScaleMixture(counts / counts.sum(), self.variances * change),
        )
