"""Real updates that overwrite their target, for loops in which a copy would cost as much."""

from scipy.linalg.blas import dgemv, dsyrk, dtrsm

from sblkit.linalg.dense import Array


def solve_lower(factor: Array, rows: Array) -> None:
    """Replace the C-ordered ``rows`` by ``factor^-1 rows``."""
    dtrsm(1.0, factor, rows.T, 1, 1, 1, 0, 1)


def subtract_combination(target: Array, weights: Array, rows: Array) -> None:
    """Subtract ``weights @ rows`` from the contiguous vector ``target``."""
    if len(weights):
        dgemv(-1.0, rows.T, weights, 1.0, target, overwrite_y=1)


def add_lower_gram(total: Array, a: Array, weight: float = 1.0) -> None:
    """Add ``weight a^T a`` to the lower triangle of the Fortran-ordered ``total``."""
    flip = not a.flags.f_contiguous
    dsyrk(weight, a.T if flip else a, 1.0, total, trans=not flip, lower=1, overwrite_c=1)
