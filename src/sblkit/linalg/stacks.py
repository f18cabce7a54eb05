"""Products and factorisations of stacks of matrices, which have shape (B, m, k).

A stack of many small matrices goes to NumPy, which loops in C and starts no threads at that size.
A stack of one large matrix goes to `dense`, and stays on the BLAS that the solvers use.
"""

import numpy as np
from scipy.linalg import get_lapack_funcs

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# While this share of each column is outside the span of those before it, a Cholesky factor gives
# a basis that is orthonormal to rounding, several times faster than reflections do.
CLEAR = 1e-2

# OpenBLAS starts no thread for a product of fewer multiplications, and NumPy calls it quickest.
SMALL = 4096


def adjoint(a: Array) -> Array:
    """Return the conjugate transpose of each matrix."""
    return a.conj().mT


def _suits_numpy(a: Array, b: Array) -> bool:
    return a.size * b.shape[2] < SMALL or len(a) > 1


def matmul(a: Array, b: Array) -> Array:
    """Return ``a @ b``."""
    return a @ b if _suits_numpy(a, b) else dense.matmul(a[0], b[0])[None]


def correlate(a: Array, b: Array) -> Array:
    """Return ``a^H b``."""
    return a.conj().mT @ b if _suits_numpy(a, b) else dense.correlate(a[0], b[0])[None]


def gram(a: Array) -> Array:
    """Return ``a^H a``."""
    return a.conj().mT @ a if _suits_numpy(a, a) else dense.gram(a[0])[None]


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
