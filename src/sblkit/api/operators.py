"""Accept a SciPy or PyLops operator, or a matrix on a device, and test it before it is trusted."""

import math
from typing import Any

import numpy as np

from sblkit.api import checks
from sblkit.api.extras import require
from sblkit.linalg import dense
from sblkit.linalg.arrays import Space, Tensor, is_foreign
from sblkit.linalg.dense import Array
from sblkit.linalg.memory import SPLIT, require_memory
from sblkit.linalg.operator import Operator, Product, matrix_operator

# The two sides of the dot test may differ by this share of their typical size. Single precision
# passes with room to spare, and an adjoint that is wrong by less does no harm.
DOT_TOLERANCE = 1e-3

# No fit holds fewer vectors than this on each side of the operator.
FEWEST_VECTORS = 16


def is_operator(A: Any) -> bool:
    """Return whether ``A`` is to be used through its products."""
    return hasattr(A, "matvec") or is_foreign(A)


def space_of(*values: Any) -> Space:
    """Return the library and device of the first of ``values`` that is not NumPy's, if any."""
    for value in filter(is_foreign, values):
        compat = require("array_api_compat", "arrays", f"an array of type {type(value).__name__}")
        return Space(compat.array_namespace(value), compat.device(value))
    return Space()


def to_host(value: Any) -> Any:
    """Return an array of another library as a NumPy array, and anything else as it is."""
    return space_of(value).get(value) if is_foreign(value) else value


def checked_operator(A: Any, y: Any = None) -> Operator:
    """Return ``A``, working on the device of ``A`` or ``y``, once it has passed the dot test."""
    operator = wrap("A", A, space_of(A, y))
    (m, n), rng = operator.shape, np.random.default_rng(0)
    x: Array
    u: Array
    x, u = (rng.standard_normal((size, 2)) for size in (n, m))
    if operator.is_complex:
        x, u = x + 1j * x[:, ::-1] * [1, -1], u + 1j * u[:, ::-1] * [1, -1]
    try:
        mismatch = _dot_test(operator, x, u)
    except (NotImplementedError, AttributeError) as error:
        raise ValueError(f"A needs both matvec and rmatvec, its adjoint: {error!r}") from error
    if mismatch is None:
        return operator
    if operator.is_complex and _dot_test(operator, x.real, u, real_part=True) is None:
        raise ValueError(
            "A fails the dot test, because it is linear only in a real x: it drops an imaginary "
            "part. Give every factor of A a complex dtype, or make A real by stacking the real and "
            "imaginary parts of its output, and of y."
        )
    raise ValueError(
        f"A fails the dot test: <A x, u> is {mismatch[0]:.6g}, but <x, A^H u> is "
        f"{mismatch[1]:.6g}. rmatvec must apply the conjugate transpose of matvec; check its "
        "scaling, its conjugation and its handling of the edges."
    )


def _dot_test(
    operator: Operator, x: Array, u: Array, real_part: bool = False
) -> tuple[complex, complex] | None:
    """Return the two sides for the first pair of columns on which they disagree."""
    image, back = operator.times(x), operator.correlate(u)
    if not (np.isfinite(image).all() and np.isfinite(back).all()):
        raise ValueError("A must be finite (no NaN or infinity), but its products are not")
    peak = max(np.abs(image).max(), np.abs(back).max()) or 1.0
    typical = peak * math.sqrt(max(dense.energy(image / peak), dense.energy(back / peak)))
    for left, right in zip((image.conj() * u).sum(0), (x.conj() * back).sum(0), strict=True):
        difference = (left - right).real if real_part else left - right
        if abs(difference) > DOT_TOLERANCE * typical:
            return left, right
    return None


def wrap(name: str, A: Any, space: Space) -> Operator:
    """Return the products of ``A``, untested."""
    shape = tuple(getattr(A, "shape", ()))
    if len(shape) != 2:
        raise ValueError(f"{name} must have 2 dimensions, but has shape {shape}")
    m, n = (checks.count(f"each dimension of {name}", size) for size in shape)
    xp = space.xp
    if is_foreign(A):
        floating = A.dtype in (xp.float32, xp.float64, xp.complex64, xp.complex128)
        return matrix_operator(A if floating else xp.astype(A, xp.float64), space)
    require_memory(8.0 * FEWEST_VECTORS * (m + n), f"work with {name}", SPLIT)
    # NumPy, CuPy and PyTorch each have their own type objects, but agree on the names.
    declared = getattr(A, "dtype", None)
    kind = str(np.dtype(declared) if isinstance(declared, type) else declared).split(".")[-1]
    given = getattr(xp, kind if kind in ("float32", "complex64", "complex128") else "float64")
    is_complex = kind.startswith("complex")

    def product(method: str, length: int) -> Product:
        def apply(rows: Tensor) -> Tensor:
            out = xp.empty((rows.shape[0], length), dtype=rows.dtype, device=space.device)
            # One flat vector at a time is the only call that every operator gets right. It is a
            # copy, because some work in place.
            for i in range(rows.shape[0]):
                vector = getattr(A, method)(xp.astype(rows[i, :], given, copy=True))
                vector = xp.reshape(xp.asarray(vector), (-1,))
                if vector.shape[0] != length:
                    raise ValueError(
                        f"{name}.{method} must return {length} entries, not {vector.shape[0]}"
                    )
                if space.is_complex(vector) and not is_complex:
                    vector = _real_part(name, vector, space)
                out[i, :] = xp.astype(vector, rows.dtype, copy=False)
            return out

        return apply

    epsilon = float(xp.finfo(given).eps)
    return Operator((m, n), is_complex, product("matvec", m), product("rmatvec", n), space, epsilon)


def _real_part(name: str, vector: Tensor, space: Space) -> Tensor:
    """Drop an imaginary part that is only rounding, such as a convolution by FFT leaves."""
    xp = space.xp
    if xp.max(xp.abs(xp.imag(vector))) > DOT_TOLERANCE * xp.max(xp.abs(vector)):
        raise ValueError(f"{name} returns complex numbers, so give it a complex dtype")
    return xp.real(vector)
