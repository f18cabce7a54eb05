"""How far each support of a stack can be trusted, by the rules of `sblkit.solvers.review`."""

from typing import NamedTuple

import numpy as np

from sblkit.inference.stacked.inclusion import StackDoubt
from sblkit.inference.stacked.problems import Problems, Supports
from sblkit.inference.stacked.stack import Stack
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.priced import CROWDED, NEAR
from sblkit.solvers.review import BACKGROUND, HEAVY_LOAD, SURE, TANGLED
from sblkit.solvers.stacked.local import price_after, worth


class Reviews(NamedTuple):
    """What `Review` gives, with a row for each problem."""

    shrunk: Supports
    inclusion: Array
    crowded: Array
    loaded: Array
    tangled: Array

    def put(self, rows: Array, other: "Reviews") -> None:
        """Overwrite some ``rows``."""
        self.shrunk.put(rows, other.shrunk)
        for ours, theirs in zip(self[1:], other[1:], strict=True):
            ours[rows] = theirs


def review(problems: Problems, supports: Supports) -> Reviews:
    """Review supports that have settled."""
    stack = Stack(problems, supports)
    optimism = StackDoubt(stack).optimism
    doubt = StackDoubt(stack, optimism)
    inclusion, needed, alone = doubt.inclusion(), doubt.needed, stack.leave_out()[0]
    gamma = stack.gamma * needed / (1.0 + stack.gamma * alone * (1.0 - needed)) * (needed > 0.5)
    shrunk = Supports(stack.chosen, optimism[:, None] * gamma, optimism * stack.noise)

    value = np.where(np.take_along_axis(inclusion, stack.chosen, 1) > SURE, worth(stack), 0.0)
    near = (stack.active & (value < NEAR * price_after(stack, stack.size)[:, None])).sum(1)
    crowded = (near > CROWDED * stack.size) | (stack.size == 0) | (stack.background() > BACKGROUND)
    crowded &= (stack.misfit > NOISE_FLOOR * stack.spare) & stack.outer[0].any(1)
    loaded = problems.is_wide & (stack.size > HEAVY_LOAD * problems.n_rows) & (near > 0)
    usual = stack.spare / (problems.n_rows * stack.noise)
    tangled = (stack.active & (alone < TANGLED * usual[:, None])).any(1)
    return Reviews(shrunk.widened(supports.gamma.shape[1]), inclusion, crowded, loaded, tangled)
