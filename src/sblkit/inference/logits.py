"""The posterior of the logits of new rows, and the class probabilities that follow from it."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from sblkit.inference.laplace import Laplace
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# The logistic function is close to the normal distribution function of this times its argument.
PROBIT_SLOPE = math.sqrt(math.pi / 8)


class LogitPosterior(NamedTuple):
    """A Gaussian over k coefficients and c intercepts. With two classes, c is 1.

    Attributes
    ----------
    column, owner : ndarray of shape (k,)
        The column of the design that each coefficient multiplies, and the logit that it feeds.
    mean, prior_variance : ndarray of shape (k,)
    intercepts : ndarray of shape (c,)
    root : ndarray of shape (r, k + c)
        The covariance of the coefficients, followed by the intercepts, is ``root^T root``.
    """

    column: Array
    owner: Array
    mean: Array
    prior_variance: Array
    intercepts: Array
    root: Array

    @classmethod
    def of(cls, fit: Laplace, column: Array, owner: Array) -> "LogitPosterior":
        """Return the posterior of a fit, given the role of each of its active columns."""
        state, expansion = fit.state, fit.expansion
        mean, k = state.mean[:, 0], len(column)
        centre = expansion.centre(state.subset.indices(), fit.point.columns)
        own = state.covariance().root_times(np.eye(k))
        root = np.zeros((len(own) + len(expansion.spread), k + len(centre)))
        root[: len(own), :k], root[: len(own), k:] = own, -dense.matmul(own, centre.T)
        root[len(own) :, k:] = expansion.spread
        intercepts = expansion.level - dense.matvec(centre, mean)
        return cls(column, owner, mean, state.column_gamma, intercepts, root)

    def table(self, values: Array, width: int) -> Array:
        """Arrange one value per coefficient by logit and by column, in a (c, width) array."""
        table = np.zeros((len(self.intercepts), width))
        table[self.owner, self.column] = values
        return table

    def logits(self, design: Array) -> Array:
        """Return the (p, c) mean logits of the rows of a design."""
        return dense.matmul(design, self.table(self.mean, design.shape[1]).T) + self.intercepts

    def moderated(self, design: Array, unseen: Array | None = None) -> Array:
        """Return (p, c) logits whose probabilities average over the posterior.

        This is MacKay's approximation for two classes. With more, it is applied to the contest
        between each pair. ``unseen``, of shape (p, c), is an independent variance of each logit.
        """
        logits, c = self.logits(design), len(self.intercepts)
        if unseen is None:
            unseen = np.zeros_like(logits)
        for part in dense.chunks(len(logits), c * max(c, len(self.root))):
            spreads = [self._spread(design[part], logit) for logit in range(c)]
            if c == 1:
                logits[part] *= _moderation(dense.row_energy(spreads[0])[:, None] + unseen[part])
            else:
                logits[part] = _contests(logits[part], spreads, unseen[part])
        return logits

    def _spread(self, design: Array, logit: int) -> Array:
        """Return one row per row of the design, whose inner products are covariances."""
        own = np.flatnonzero(self.owner == logit)
        spread = dense.matmul(dense.take_columns(design, self.column[own]), self.root[:, own].T)
        spread += self.root[:, len(self.mean) + logit]
        return spread


def _moderation(variance: Array) -> Array:
    return (1.0 + PROBIT_SLOPE**2 * variance) ** -0.5


def _contests(logits: Array, spreads: list[Array], unseen: Array) -> Array:
    """Return log probabilities from ``1 / p_a = sum_b exp(logit_b - logit_a)``, term by term."""
    stacked = np.stack(spreads, 1)
    # Only differences matter, and a large part that all logits share would cancel in them.
    stacked -= stacked[:, :1]
    covariance = stacked @ stacked.mT
    variance = np.einsum("paa->pa", covariance) + unseen
    difference = np.maximum(variance[:, :, None] + variance[:, None] - 2 * covariance, 0.0)
    deficits = (logits[:, None] - logits[:, :, None]) * _moderation(difference)
    return log_softmax(-logsumexp(deficits, 2), 1)
