"""The probabilities of `sblkit.inference.inclusion`, for each problem of a stack."""

import numpy as np
from scipy.special import expit

from sblkit.inference.inclusion import CERTAIN, FAINTEST, FEWEST_SPARE, MOST_HIDDEN, evidence_gain
from sblkit.inference.stacked.stack import Stack
from sblkit.linalg.dense import Array


class StackDoubt:
    """How sure each support is, as `Doubt` would judge it.

    Attributes
    ----------
    needed : ndarray of shape (P, K)
        The probability that each active column, or one like it, is non-zero; 1 in empty slots.
    optimism : ndarray of shape (P,)
        The factor by which choosing the support has made a learned noise look too small.
    """

    def __init__(self, stack: Stack, blur: Array | float = 1.0) -> None:
        problems, weight, k = stack.problems, stack.problems.weight, stack.size[:, None]
        typical = stack.gamma.sum(1) / np.maximum(stack.size, 1)
        slab = (np.maximum(typical, FAINTEST * stack.noise / (2 * weight)) / blur)[:, None]
        rest, spare = len(problems.spectrum.gram) - k + 0.5, stack.spare[:, None]
        self._stack, self._slab = stack, slab[:, 0]

        (s, q), (new_s, new_q) = stack.leave_out(), stack.outer
        gain = fit = slab * q / (1.0 + slab * s)
        new_gain = new_fit = slab * new_q / (1.0 + slab * new_s)
        penalty = np.log1p(slab * s)
        self._staying = weight * (fit - penalty)
        if problems.learns_noise:
            rows = np.maximum(spare, FEWEST_SPARE)
            gain = rows * np.log1p(fit / rows)
            new_gain = -rows * np.log1p(-np.minimum(new_fit / rows, 0.9))
        odds = weight * (gain - penalty) + np.log(np.maximum(k - 0.5, 0.5) / rest)
        needed = self.needed = np.where(stack.active, expit(np.maximum(odds, -CERTAIN)), 1.0)
        odds = weight * (new_gain - np.log1p(slab * new_s)) + np.log((k + 0.5) / rest)
        outside = self._outside = expit(odds) * (new_s > 0)
        hidden = (needed * (1.0 - needed) * fit).sum(1)
        hidden += (outside * (1.0 - outside) * new_fit).sum(1)
        share = np.minimum(hidden / stack.spare, MOST_HIDDEN) * problems.learns_noise
        self.optimism = 1.0 / (1.0 - share)

    def inclusion(self) -> Array:
        """Return the probability that each column is non-zero, as (P, n)."""
        row, position, column, s, q = self._stack.exchanges
        gain = self._stack.problems.weight * evidence_gain(self._slab[row], s, q)
        exchange = np.exp(np.minimum(gain - self._staying[row, position], CERTAIN))
        total, taken = 1.0 / self.needed, np.zeros_like(self._outside)
        np.add.at(total, (row, position), exchange)
        np.add.at(taken, (row, column), exchange / total[row, position])
        probability = self._outside + (1.0 - self._outside) * np.minimum(taken, 1.0)
        return self._stack.place(1.0 / total, probability)
