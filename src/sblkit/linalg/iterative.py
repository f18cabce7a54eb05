"""Solves and determinants of a positive definite matrix, from its products with rows."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eig_banded

from sblkit.linalg.arrays import Space, Tensor
from sblkit.linalg.operator import Product

# Added to divisors, so that a row that is solved exactly stays as it is.
TINY = 1e-300

# Once a squared residual has shrunk by this factor, further steps hold nothing but rounding.
SOLVED = 1e-20


class Solution(NamedTuple):
    """Where `conjugate_gradients` ended.

    Attributes
    ----------
    correction, residual : arrays of shape (r, n)
    reached : bool
        Whether the target was met.
    fall : float
        How far the quadratic form fell, summed over the rows.
    lengths, turns : lists of arrays of shape (r, 1)
        The method's two coefficients at each step.
    """

    correction: Tensor
    residual: Tensor
    reached: bool
    fall: float
    lengths: list[Tensor]
    turns: list[Tensor]


def conjugate_gradients(
    space: Space,
    product: Product,
    residual: Tensor,
    preconditioner: Tensor,
    target: float,
    max_steps: int,
) -> Solution:
    """Solve one system for each row of ``residual``, which is overwritten.

    It stops when the squared residuals, weighted by the diagonal ``preconditioner``, sum to
    ``target``. Unknowns whose preconditioner is zero stay at zero.
    """
    correction, direction = space.xp.zeros_like(residual), residual * preconditioner
    size = space.inner(residual, direction)
    lengths: list[Tensor] = []
    turns: list[Tensor] = []
    fall = 0.0
    while space.total(size) > target and len(lengths) < max_steps:
        image = product(direction)
        length = size / (space.inner(direction, image) + TINY)
        fall += space.total(length * size)
        correction += length * direction
        image *= length
        residual -= image
        image = residual * preconditioner
        size, previous = space.inner(residual, image), size
        lengths.append(length)
        turns.append(size / (previous + TINY))
        direction *= turns[-1]
        direction += image
    return Solution(correction, residual, space.total(size) <= target, fall, lengths, turns)


def mean_log_eigenvalue(space: Space, solution: Solution) -> float:
    """Estimate the mean log eigenvalue of the preconditioned matrix, by Lanczos quadrature.

    The right-hand sides must have been white once preconditioned. See Ubaru, Chen and Saad (2017).
    """
    lengths, turns = (
        space.get(space.xp.concat(steps, axis=1)) for steps in (solution.lengths, solution.turns)
    )
    estimates = []
    for length, turn in zip(lengths, turns, strict=True):
        steps = 1 + np.count_nonzero(np.minimum.accumulate(np.cumprod(turn[:-1])) > SOLVED)
        length, turn = length[:steps], turn[: steps - 1]
        diagonal = 1.0 / length + np.append(0.0, turn / length[:-1])
        # Not eigh_tridiagonal, whose default in SciPy 1.15 fails on clustered eigenvalues.
        band = np.array([diagonal, np.append(np.sqrt(turn) / length[:-1], 0.0)])
        nodes, vectors = eig_banded(band[:steps], lower=True)
        estimates.append((vectors[0] ** 2 * np.log(np.maximum(nodes, TINY))).sum())
    return float(np.mean(estimates))
