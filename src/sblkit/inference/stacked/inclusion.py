"""The probabilities of `sblkit.inference.inclusion`, for each problem of a stack."""

import numpy as np

from sblkit.inference.inclusion import (
    evidence_gain,
    fit_and_penalty,
    optimism,
    probability_missed,
    probability_needed,
    share_out,
    slab_variance,
)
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
        problems, weight = stack.problems, stack.problems.weight
        slab = slab_variance(stack.gamma.sum(1), stack.size, stack.noise, weight) / blur
        spare = stack.spare[:, None] if problems.learns_noise else None
        context = stack.size[:, None], len(problems.spectrum.gram), weight, spare
        self._stack, self._slab, self._blur = stack, slab, np.broadcast_to(blur, slab.shape)

        s, q = stack.leave_out()
        fit, penalty = fit_and_penalty(slab[:, None], s, q / self._blur[:, None])
        self._staying = weight * (fit - penalty)
        needed = np.where(stack.active, probability_needed(fit, penalty, *context), 1.0)
        new_fit, new_penalty = fit_and_penalty(slab[:, None], *stack.outer)
        outside = probability_missed(new_fit, new_penalty, *context) * (stack.outer[0] > 0)
        self.needed, self._outside = needed, outside
        hidden = (needed * (1.0 - needed) * fit).sum(1)
        hidden += (outside * (1.0 - outside) * new_fit).sum(1)
        self.optimism = optimism(hidden * problems.learns_noise, stack.spare)

    def inclusion(self) -> Array:
        """Return the probability that each column is non-zero, as (P, n)."""
        row, position, column, s, q = self._stack.exchanges
        odds = self._stack.problems.weight * evidence_gain(self._slab[row], s, q / self._blur[row])
        odds -= self._staying[row, position]
        slots, n = self.needed.shape[1], self._outside.shape[1]
        own, others = share_out(
            self.needed.ravel(),
            self._outside.ravel(),
            row * slots + position,
            row * n + column,
            odds,
        )
        return self._stack.place(own.reshape(-1, slots), others.reshape(-1, n))
