"""Products and factorisations of stacks of matrices, which have shape (B, m, k).

Small matrices go to NumPy, which loops in C and starts no threads at that size. Products of middle
size are cut into such pieces. One large matrix goes to `dense`, on the BLAS that the solvers use.
"""

import math
from functools import reduce

import numpy as np
from scipy.linalg import get_lapack_funcs

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# While this share of each column is outside the span of those before it, a Cholesky factor gives
# a basis that is orthonormal to rounding, several times faster than reflections do.
CLEAR = 1e-2

# OpenBLAS starts no thread for fewer multiplications than these, with a vector and with a matrix.
SMALL, SMALL_PRODUCT = 2**12, 2**16

# Below this many (about half a millisecond), threads gain little. And when another program wants a
# core, each product waits for it, which makes a search ten times slower.
WORTH_THREADS = 2**22


def adjoint(a: Array) -> Array:
    """Return the conjugate transpose of each matrix."""
    return a.conj().mT


def matmul(a: Array, b: Array) -> Array:
    """Return ``a @ b``."""
    (_, m, k), n = a.shape, b.shape[2]
    work, limit = m * k * n, SMALL if m == 1 or n == 1 else SMALL_PRODUCT
    if work < limit:
        return a @ b
    if work > WORTH_THREADS:
        return dense.matmul(a[0], b[0])[None] if len(a) == 1 else a @ b
    longest = max(m, k, n)
    count = math.ceil(longest / max(1, (limit - 1) * longest // work))
    parts = [slice(i * longest // count, (i + 1) * longest // count) for i in range(count)]
    if longest == m:
        return np.concatenate([a[:, part] @ b for part in parts], 1)
    if longest == n:
        return np.concatenate([a @ b[:, :, part] for part in parts], 2)
    return reduce(np.add, (a[:, :, part] @ b[:, part] for part in parts))


def correlate(a: Array, b: Array) -> Array:
    """Return ``a^H b``, conjugating a copy of the smaller operand only."""
    if a.size <= b.size or a.size < SMALL:
        return matmul(a.conj().mT, b)
    return matmul(a.mT, b.conj()).conj()


def gram(a: Array) -> Array:
    """Return ``a^H a``."""
    if len(a) == 1 and a.size * a.shape[2] > WORTH_THREADS:
        return dense.gram(a[0])[None]
    return matmul(a.conj().mT, a)


def orthonormalize(a: Array) -> tuple[Array, Array]:
    """Return the thin QR factors."""
    if not a.size:
        return a, a[:, :0]
    if len(a) > 1:
        return np.linalg.qr(a)
    products = gram(a)[0]
    factor = dense.cholesky(products)
    if factor is None or (factor.diagonal().real ** 2 < CLEAR * products.diagonal().real).any():
        basis, root = dense.orthonormalize(a[0])
        return basis[None], root[None]
    return matmul(a, adjoint(dense.invert_lower(factor)[None])), adjoint(factor[None])


def row_products(a: Array, b: Array) -> Array:
    """Return the real part of the inner product of each row of ``a`` with that of ``b``."""
    if a.size < SMALL:
        return np.vecdot(a, b).real
    if a.dtype.kind == "c":
        a, b = (np.ascontiguousarray(part).view(part.real.dtype) for part in (a, b))
    return np.einsum("...j,...j->...", a, b)


def row_energy(a: Array) -> Array:
    """Return the squared norm of each row."""
    if a.size < SMALL:
        return np.vecdot(a, a).real
    if len(a) == 1 and a.ndim == 3:
        return dense.row_energy(a[0])[None]
    a = np.ascontiguousarray(a)
    return row_products(a, a)


def column_energy(a: Array) -> Array:
    """Return the squared norms along the second axis."""
    if a.dtype.kind == "c":
        return column_energy(a.real) + column_energy(a.imag)
    return np.einsum("pi...,pi...->p...", a, a)


def energy(a: Array) -> Array:
    """Return the squared Frobenius norm of each matrix."""
    return row_energy(a.reshape(len(a), 1, -1))[:, 0]


def inverse_factor(a: Array) -> tuple[Array, Array, Array]:
    """Return the inverse of each lower Cholesky factor, log det, and whether they are accurate.

    An inaccurate one is replaced by the identity. NumPy would give up on the stack for one failure.
    """
    potrf, trtri = get_lapack_funcs(("potrf", "trtri"), dtype=a.dtype)
    # LAPACK sees each transpose, and overwrites it in place.
    factors = np.array(a.conj(), order="C").mT
    sound = np.array([not potrf(each, 1, 1, 1)[1] for each in factors], bool)
    pivots = factors.diagonal(0, 1, 2).real ** 2
    sound &= (pivots > dense.LOST_PIVOT * a.diagonal(0, 1, 2).real).all(1)
    factors[~sound], pivots[~sound] = np.eye(a.shape[1]), 1.0
    for each in factors:
        trtri(each, 1, 0, 1)
    return factors, np.log(pivots).sum(1), sound


def matvec(a: Array, v: Array) -> Array:
    """Return the product of each matrix with its row of ``v``."""
    return (a @ v[:, :, None])[:, :, 0]


def diagonal(a: Array) -> Array:
    """Return a writable view of the diagonals."""
    return np.einsum("pii->pi", a)
