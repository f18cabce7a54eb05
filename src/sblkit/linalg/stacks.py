"""Products and factorisations of stacks of matrices, which have shape (B, m, k).

A stack of many small matrices goes to NumPy, which loops in C and starts no threads at that size.
A stack of one may be large, so it goes to `dense`, and stays on the BLAS that the solvers use.
"""

import numpy as np
from scipy.linalg import get_lapack_funcs

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# While this share of each column is outside the span of those before it, a Cholesky factor gives
# a basis that is orthonormal to rounding, several times faster than reflections do.
CLEAR = 1e-2


def adjoint(a: Array) -> Array:
    """Return the conjugate transpose of each matrix."""
    return a.conj().mT


def matmul(a: Array, b: Array) -> Array:
    """Return ``a @ b``."""
    return dense.matmul(a[0], b[0])[None] if len(a) == 1 else a @ b


def correlate(a: Array, b: Array) -> Array:
    """Return ``a^H b``."""
    return dense.correlate(a[0], b[0])[None] if len(a) == 1 else adjoint(a) @ b


def gram(a: Array) -> Array:
    """Return ``a^H a``."""
    return dense.gram(a[0])[None] if len(a) == 1 else adjoint(a) @ a


def orthonormalize(a: Array) -> tuple[Array, Array]:
    """Return the thin QR factors."""
    if len(a) > 1 or not a.size:
        return np.linalg.qr(a)
    products = dense.gram(a[0])
    factor = dense.cholesky(products)
    if factor is None or (factor.diagonal().real ** 2 < CLEAR * products.diagonal().real).any():
        basis, root = dense.orthonormalize(a[0])
    else:
        basis = dense.lower_matmul(dense.invert_lower(factor).conj(), a[0].T).T
        root = dense.adjoint(factor)
    return basis[None], root[None]


def row_products(a: Array, b: Array) -> Array:
    """Return the real part of the inner product of each row of ``a`` with that of ``b``."""
    if a.dtype.kind == "c":
        a, b = (np.ascontiguousarray(part).view(part.real.dtype) for part in (a, b))
    return np.einsum("...j,...j->...", a, b)


def row_energy(a: Array) -> Array:
    """Return the squared norm of each row."""
    if len(a) == 1 and a.ndim == 3 and a.size:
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
    return dense.abs2(a).sum((1, 2))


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
