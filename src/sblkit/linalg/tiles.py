"""Products in pieces that are too small for the BLAS to share among threads.

Threads gain nothing in a long run of small products, and if anything else wants a core, waiting
for them makes the run several times slower. This avoids them without changing any setting. The
pieces go to NumPy, which loops in C and releases the interpreter's lock.
"""

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# OpenBLAS keeps a real product on one thread up to this many multiplications, and a complex one up
# to an eighth of that.
LARGEST, LARGEST_COMPLEX = 2**18, 2**15

# A piece with fewer rows would spend its time reading the other operand, so none is cut.
FEWEST_ROWS = 4

# OpenBLAS factors a matrix of this order on one thread.
PANEL = 32


def _largest(dtype: np.dtype) -> int:
    return LARGEST_COMPLEX if dtype.kind == "c" else LARGEST


def times(rows: Array, matrix: Array) -> Array:
    """Return ``rows @ matrix``. One row or a large matrix stays on the BLAS that solvers use."""
    if len(rows) > 1 and FEWEST_ROWS * matrix.size <= _largest(np.result_type(rows, matrix)):
        return matmul(rows, matrix)
    return dense.matmul(matrix.T, rows.T).T


def matmul(a: Array, b: Array) -> Array:
    """Return ``a @ b``, where ``a`` is a matrix or a stack and ``b`` is the same or a matrix."""
    dtype, rows = np.result_type(a, b), a.shape[-2]
    step = _largest(dtype) // max(b.shape[-2] * b.shape[-1], 1)
    if not FEWEST_ROWS <= step < rows:
        return a @ b
    product = np.empty((*a.shape[:-1], b.shape[-1]), dtype)
    for top in range(0, rows, step):
        np.matmul(a[..., top : top + step, :], b, out=product[..., top : top + step, :])
    return product


def gram(a: Array) -> Array:
    """Return ``a^H a`` for a tall matrix, from cubes of the largest size."""
    (m, n), largest = a.shape, _largest(a.dtype)
    count = -(-n // round(largest ** (1 / 3)))
    width = -(-n // count)
    height = largest // width**2
    whole, total = m - m % height, np.zeros((n, n), a.dtype)
    for layers in a[:whole].reshape(-1, height, n), a[None, whole:]:
        for i in range(0, n, width):
            left = layers[:, :, i : i + width].conj().mT
            for j in range(0, i + 1, width):
                total[i : i + width, j : j + width] += (left @ layers[:, :, j : j + width]).sum(0)
    return np.tril(total) + np.tril(total, -1).conj().T


def cholesky(a: Array) -> Array | None:
    """Return what `dense.accurate_cholesky` does, a few columns at a time."""
    factor = np.zeros_like(a)
    for start in range(0, len(a), PANEL):
        done, part = factor[start:, :start], slice(start, start + PANEL)
        panel = a[start:, part] - matmul(done, dense.adjoint(done[:PANEL]))
        corner = dense.cholesky(panel[:PANEL])
        if corner is None:
            return None
        factor[start:, part] = matmul(panel, dense.adjoint(dense.invert_lower(corner)))
        factor[part, part] = corner
    kept = factor.diagonal().real ** 2 / a.diagonal().real
    return factor if kept.min() > dense.LOST_PIVOT else None
