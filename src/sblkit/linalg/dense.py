"""Dense products and factorisations, all on SciPy's BLAS.

The NumPy and SciPy wheels each bundle a BLAS with its own spinning thread pool, and a loop that
alternates between the two runs many times slower than on either alone. So hot loops use these
functions, never ``@`` or ``numpy.linalg``. They take C- or Fortran-ordered arrays without copying.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs, get_lapack_funcs, qr

Array = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)

# Temporaries are built in pieces of this many entries (32 MB), so memory does not follow n.
CHUNK_ENTRIES = 2**22

# Ctrl-C waits for the BLAS to return, so a Gram matrix whose m n^2 exceeds this (about a second)
# is summed in pieces.
LONGEST_CALL = 2**35

# Routines that fill one triangle halve the arithmetic, which pays for mirroring from these sizes.
HALVED_GRAM, HALVED_LOWER_GRAM = 64, 96

# A Cholesky pivot this far below its diagonal entry has lost half of its digits.
LOST_PIVOT = 1e-8


@cache
def _blas(name: str, dtype: np.dtype[Any]) -> Any:
    return get_blas_funcs(name, dtype=dtype)


@cache
def _lapack(name: str, dtype: np.dtype[Any]) -> Any:
    return get_lapack_funcs(name, dtype=dtype)


def chunks(count: int, entries_each: int) -> list[slice]:
    """Split ``range(count)`` into slices whose temporaries stay within `CHUNK_ENTRIES`."""
    step = max(1, CHUNK_ENTRIES // max(1, entries_each))
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]


def adjoint(a: Array) -> Array:
    """Return the conjugate transpose; a view when ``a`` is real."""
    return a.conj().T


def abs2(a: Array) -> Array:
    """Return the squared modulus of each entry."""
    return a.real**2 + a.imag**2 if a.dtype.kind == "c" else a * a


def column_energy(a: Array) -> Array:
    """Return the squared norm of each column, without a temporary the size of ``a``."""
    if a.dtype.kind != "c":
        return np.einsum("ij,ij->j", a, a)
    if a.flags.f_contiguous:
        return column_energy(a.T.view(a.real.dtype).T)
    parts = column_energy(np.ascontiguousarray(a).view(a.real.dtype))
    return parts[::2] + parts[1::2]


def row_energy(a: Array) -> Array:
    """Return the squared norm of each row."""
    return abs2(a[:, 0]) if a.shape[1] == 1 else column_energy(a.T)


def energy(a: Array) -> float:
    """Return the squared Frobenius norm."""
    return inner(a, a)


def inner(a: Array, b: Array) -> float:
    """Return the real part of the inner product of two arrays of one shape and type."""
    return float(_blas("dotc", a.dtype)(a.ravel(), b.ravel()).real) if a.size else 0.0


def matmul(a: Array, b: Array) -> Array:
    """Return ``a @ b`` for matrices."""
    if not (a.size and b.size):
        return np.zeros((a.shape[0], b.shape[1]), np.result_type(a, b))
    dtype = a.dtype if a.dtype == b.dtype else np.result_type(a, b)
    flip_a, flip_b = not a.flags.f_contiguous, not b.flags.f_contiguous
    if b.shape[1] == 1:
        # Keywords would double the cost of a small call.
        gemv = _blas("gemv", dtype)
        return gemv(1.0, a.T if flip_a else a, b[:, 0], 0.0, None, 0, 1, 0, 1, flip_a)[:, None]
    gemm = _blas("gemm", dtype)
    return gemm(1.0, a.T if flip_a else a, b.T if flip_b else b, 0.0, None, flip_a, flip_b)


def matvec(a: Array, v: Array) -> Array:
    """Return ``a @ v`` for a vector ``v``."""
    if a.dtype != v.dtype or not a.size:
        return matmul(a, v[:, None])[:, 0]
    flip = not a.flags.f_contiguous
    return _blas("gemv", a.dtype)(1.0, a.T if flip else a, v, 0.0, None, 0, 1, 0, 1, flip)


def correlate(a: Array, b: Array) -> Array:
    """Return ``a^H b``, conjugating a copy of the smaller operand only."""
    if a.dtype.kind != "c" or a.size <= b.size:
        return matmul(a.conj().T, b)
    product = matmul(a.T, b.conj())
    return np.conjugate(product, out=product)


def _mirror(lower: Array) -> Array:
    """Complete a Hermitian matrix from its lower triangle, given zeros above it."""
    full = lower + lower.conj().T
    diagonal(full)[:] *= 0.5
    return full


def diagonal(a: Array) -> Array:
    """Return a writable view of the diagonal of a contiguous square matrix."""
    return a.ravel("K")[:: a.shape[0] + 1]


def gram(a: Array) -> Array:
    """Return ``a^H a``."""
    if a.shape[1] < HALVED_GRAM or not a.size:
        return correlate(a, a)
    update = _blas("herk" if a.dtype.kind == "c" else "syrk", a.dtype)
    flip, lower = not a.flags.f_contiguous, None
    for part in chunks(*a.shape) if a.size * a.shape[1] > LONGEST_CALL else [slice(None)]:
        rows = a[part].T if flip else a[part]
        lower = update(1.0, rows, 1.0, lower, trans=0 if flip else 2, lower=1, overwrite_c=1)
    assert lower is not None
    return _mirror(lower).conj() if flip else _mirror(lower)


def cholesky(a: Array) -> Array | None:
    """Return the lower Cholesky factor, or None unless ``a`` is positive definite."""
    if not a.size:
        return a
    factor, info = _lapack("potrf", a.dtype)(a if a.flags.f_contiguous else a.conj().T, 1)
    return None if info else factor


def accurate_cholesky(a: Array) -> Array | None:
    """Return the lower Cholesky factor, or None if rounding has spoilt it."""
    factor = cholesky(a)
    if factor is None or not a.size:
        return factor
    kept = factor.diagonal().real ** 2 / a.diagonal().real
    return factor if kept.min() > LOST_PIVOT else None


def cholesky_solve(factor: Array, b: Array) -> Array:
    """Solve ``factor factor^H x = b``."""
    return _lapack("potrs", factor.dtype)(factor, b, 1)[0] if b.size else b


def triangular_root(a: Array) -> Array:
    """Return an upper triangular R with ``R^H R = a^H a``, without squaring the condition."""
    return qr(a, mode="raw", check_finite=False)[1]


def orthonormalize(a: Array) -> tuple[Array, Array]:
    """Return the thin QR factors of ``a``."""
    return qr(a, mode="economic", check_finite=False)


def invert_lower(factor: Array) -> Array:
    """Return the inverse of a lower triangular matrix."""
    return _lapack("trtri", factor.dtype)(factor, 1)[0] if factor.size else factor


def lower_gram(lower: Array) -> Array:
    """Return ``lower^H lower`` for a lower triangular matrix."""
    if len(lower) < HALVED_LOWER_GRAM:
        return correlate(lower, lower)
    return _mirror(_lapack("lauum", lower.dtype)(lower, 1)[0])


def lower_matmul(lower: Array, b: Array) -> Array:
    """Return ``lower @ b`` at half the cost of a full product."""
    if not b.size or lower.dtype != b.dtype:
        return matmul(lower, b)
    trmm = _blas("trmm", b.dtype)
    if b.flags.f_contiguous:
        return trmm(1.0, lower, b, lower=1)
    return trmm(1.0, lower, b.T, side=1, lower=1, trans_a=1).T


def log_determinant(factor: Array) -> float:
    """Return the log determinant of ``factor factor^H`` for a triangular factor."""
    return 2.0 * float(np.log(np.abs(factor.diagonal())).sum())


def submatrix(a: Array, index: Array) -> Array:
    """Return the rows and columns ``index`` of a square matrix."""
    if a.flags.c_contiguous:
        return a.take(index, 0).take(index, 1)
    return a.T.take(index, 0).take(index, 1).T


def take_columns(a: Array, index: Array) -> Array:
    """Return the columns ``index`` as a new array, gathering along memory order."""
    return a.T.take(index, 0).T if a.flags.f_contiguous else a.take(index, 1)


def hermitian_blocks(first: Array, cross: Array, second: Array) -> Array:
    """Return ``[[first, cross], [cross^H, second]]``."""
    k, c = cross.shape
    if not c:
        return first
    full = np.empty((k + c, k + c), cross.dtype, order="F")
    full[:k, :k], full[:k, k:], full[k:, :k], full[k:, k:] = first, cross, cross.conj().T, second
    return full


def unit_columns(n: int, index: Array) -> Array:
    """Return the columns ``index`` of the n x n identity."""
    units = np.zeros((n, len(index)))
    units[index, np.arange(len(index))] = 1.0
    return units
