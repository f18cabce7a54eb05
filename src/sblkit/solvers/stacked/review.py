"""How far each support of a stack can be trusted, by the rules of `sparse.doubts`."""

from typing import NamedTuple

import numpy as np

from sblkit.inference.stacked.inclusion import StackDoubt
from sblkit.inference.stacked.problems import Problems, Supports
from sblkit.inference.stacked.stack import Stack
from sblkit.linalg.dense import Array
from sblkit.solvers.sparse.doubts import SURE, Signs, shrink
from sblkit.solvers.sparse.priced import NEAR
from sblkit.solvers.sparse.review import INDISPENSABLE
from sblkit.solvers.stacked.local import price_after, worth


class Reviews(NamedTuple):
    """What `Review` gives, with a row for each problem."""

    shrunk: Supports
    inclusion: Array
    doubted: Array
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
    inclusion, alone = doubt.inclusion(), stack.leave_out()[0]
    gamma = optimism[:, None] * shrink(stack.gamma, alone, doubt.needed)
    shrunk = Supports(stack.chosen, gamma, optimism * stack.noise).widened(supports.gamma.shape[1])
    # Each column was judged with the others in place. Together they may be indispensable.
    after = Stack(problems, shrunk)
    allowed = np.maximum(after.spare, stack.misfit / stack.noise).clip(1.0)
    undone = after.misfit > INDISPENSABLE * allowed * after.noise
    shrunk.put(np.flatnonzero(undone), supports.take(undone))

    value = np.where(np.take_along_axis(inclusion, stack.chosen, 1) > SURE, worth(stack), 0.0)
    near = (stack.active & (value < NEAR * price_after(stack, stack.size)[:, None])).sum(1)
    signs = Signs(
        problems.n_rows,
        problems.weight,
        problems.outside,
        problems.spectrum.rotated.shape,
        size=stack.size,
        near=np.where(stack.size, near / np.maximum(stack.size, 1), 1.0),
        least_alone=alone.min(1, initial=np.inf, where=stack.active),
        background=stack.background(),
        can_grow=stack.outer[0].any(1),
        noise=stack.noise,
        misfit=stack.misfit,
        spare=stack.spare,
    )
    return Reviews(shrunk, inclusion, signs.crowded() | signs.loaded(), signs.tangled())
