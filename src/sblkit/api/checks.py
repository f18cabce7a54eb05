"""Turn what callers pass into clean arrays, or into an error that names the argument and cause."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.linalg.memory import IN_PIECES, require_memory
from sblkit.model.groups import Groups, Singletons
from sblkit.model.noise import Whitener

# A covariance may miss symmetry by this share of its diagonal: float32 rounding passes.
ASYMMETRY = 1e-6


def numbers(name: str, value: Any, dimensions: tuple[int, ...]) -> Array:
    """Return ``value`` as a contiguous float64 or complex128 array, copied only if need be."""
    unmasked(name, value)
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O":
            array = np.array(array.tolist())
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biufc":
        raise ValueError(f"{name} must hold numbers only, but its type is {array.dtype}")
    if array.ndim not in dimensions:
        allowed = " or ".join(map(str, dimensions))
        raise ValueError(f"{name} must have {allowed} dimensions, but has shape {array.shape}")
    if not array.size:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    dtype = np.dtype(complex if array.dtype.kind == "c" else float)
    require_memory(array.size * dtype.itemsize, f"{name} in double precision", IN_PIECES)
    array = array.astype(dtype, copy=False)
    return array if array.flags.forc else np.ascontiguousarray(array)


def unmasked(name: str, value: Any) -> None:
    """Refuse masked entries, which any conversion would turn into the values behind the mask."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries; remove or fill them")


def require(name: str, array: Array, good: Array, rule: str) -> None:
    """Raise an error that points at the first entry where ``good`` is False."""
    if not good.all():
        place = tuple(int(i) for i in np.unravel_index(good.argmin(), good.shape))
        entry = f"{name}[{', '.join(map(str, place))}]" if place else "it"
        raise ValueError(f"{name} must be {rule}, but {entry} is {array[place]}")


def finite(name: str, value: Any, dimensions: tuple[int, ...]) -> Array:
    """Return `numbers` that hold no NaN or infinity."""
    array = numbers(name, value, dimensions)
    # A sum of squares is quicker to take than a mask, and is finite only if every entry is.
    if not math.isfinite(dense.energy(array.ravel("K"))):
        require(name, array, np.isfinite(array), "finite (no NaN or infinity)")
    return array


def measurements(y: ArrayLike, m: int) -> Array:
    """Return ``y``, of shape (m,) or (m, T)."""
    array = finite("y", y, (1, 2))
    if len(array) != m:
        hint = "; pass its transpose" if array.ndim == 2 and array.shape[1] == m else ""
        raise ValueError(f"y has shape {array.shape}, but A has {m} rows{hint}")
    return array


def variances(name: str, value: Any, length: int | None, per: str) -> Array:
    """Return non-negative numbers: ``length`` of them, one ``per`` something, or one if None."""
    array = finite(name, value, (0,) if length is None else (1,))
    if length is not None and len(array) != length:
        raise ValueError(f"{name} needs one entry per {per} ({length}), but has {len(array)}")
    require(name, array, array.imag == 0, "real")
    require(name, array.real, array.real >= 0, "non-negative")
    return array.real


def known_noise(value: Any, m: int) -> tuple[Whitener, float]:
    """Return the map that makes the noise white, and the variance that is left."""
    name = "noise_variance"
    array = finite(name, value, (0, 1, 2))
    if array.ndim == 0:
        return Whitener(), float(variances(name, array, None, ""))
    if array.ndim == 1:
        array = variances(name, array, m, "row of A")
        require(name, array, array > 0, "positive in every row")
        return Whitener.from_variances(array), 1.0
    if array.shape != (m, m):
        raise ValueError(f"{name} as a covariance must have shape {(m, m)}, not {array.shape}")
    spread = np.sqrt(np.abs(array.diagonal()))
    symmetric = np.abs(array - dense.adjoint(array)) <= ASYMMETRY * spread * spread[:, None]
    require(name, array, symmetric, "symmetric (Hermitian, if complex)")
    factor = dense.cholesky((array + dense.adjoint(array)) / 2)
    if factor is None or (factor.diagonal().real <= spread * (m * dense.EPSILON) ** 0.5).any():
        raise ValueError(f"{name} is not positive definite, so it is not a usable covariance")
    return Whitener.from_cholesky(factor), 1.0


def partition(groups: Any, n: int) -> Groups:
    """Return the groups that a block size or a label per column describes."""
    if groups is None:
        return Singletons(n)
    try:
        labels = np.asarray(groups)
    except ValueError:
        raise ValueError("groups needs one label per column of A, not lists of columns") from None
    if labels.ndim == 0:
        size = count("groups", groups)
        if n % size:
            raise ValueError(
                f"groups={size} does not divide the {n} columns of A; "
                "pass one label per column for unequal groups"
            )
        return Singletons(n) if size == 1 else Groups(np.arange(n) // size)
    if labels.shape != (n,):
        raise ValueError(f"groups needs one label per column of A ({n}), not shape {labels.shape}")
    require("groups", labels, labels == labels, "free of missing labels")
    try:
        return Groups(np.unique(labels, return_inverse=True)[1])
    except TypeError:
        raise ValueError("groups must hold labels of one kind, numbers or strings") from None


def columns(value: Any, n: int) -> Array:
    """Return the positions among ``n`` columns that one index, several or a mask selects."""
    index = np.atleast_1d(value)
    try:
        return np.arange(n)[index if index.size else []].ravel()
    except IndexError as error:
        raise ValueError(f"columns must be indices or a mask of the {n} columns: {error}") from None


def count(name: str, value: Any, least: int = 1) -> int:
    """Return a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """Return a parameter that must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, allowed: tuple[str | None, ...]) -> None:
    """Require ``value`` to be one of ``allowed``."""
    if not isinstance(value, str | None) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
