"""Arrays of any library that follows the array API standard, on any device.

Code that uses these keeps its vectors in the rows of a matrix, so that each is contiguous.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sblkit.linalg.dense import Array

# An array of the caller's library, on the caller's device.
Tensor = Any


def is_foreign(value: Any) -> bool:
    """Return whether ``value`` is an array of a library other than NumPy."""
    is_array = hasattr(value, "__dlpack__") and hasattr(value, "ndim")
    # JAX's arrays, which have `at`, cannot be updated in place. NumPy converts those.
    return is_array and not isinstance(value, np.ndarray) and not hasattr(value, "at")


@dataclass(frozen=True)
class Space:
    """An array library and a device.

    Attributes
    ----------
    xp : module
        The library's array API namespace.
    """

    xp: Any = np
    device: Any = "cpu"

    def put(self, array: Array) -> Tensor:
        """Return a NumPy array on this device."""
        return self.xp.asarray(np.require(array, requirements=("C", "W")), device=self.device)

    def get(self, tensor: Tensor) -> Array:
        """Return an array of this device as a NumPy array."""
        if self.xp is np:
            return np.asarray(tensor)
        # What comes through DLPack is read-only unless both libraries are recent.
        return np.require(np.from_dlpack(tensor, device="cpu"), requirements="W")

    def full(self, shape: int | tuple[int, ...], value: float) -> Tensor:
        """Return a float64 array of one value."""
        return self.xp.full(shape, value, dtype=self.xp.float64, device=self.device)

    def is_complex(self, tensor: Tensor) -> bool:
        """Return whether the type of ``tensor`` is complex."""
        return tensor.dtype in (self.xp.complex128, self.xp.complex64)

    def abs2(self, tensor: Tensor) -> Tensor:
        """Return the squared modulus of each entry."""
        if self.is_complex(tensor):
            return self.xp.real(tensor) ** 2 + self.xp.imag(tensor) ** 2
        return tensor * tensor

    def power(self, rows: Tensor) -> Tensor:
        """Return the squared moduli summed over the rows: one number for each column."""
        return self.abs2(rows[0, :]) if rows.shape[0] == 1 else self.xp.sum(self.abs2(rows), axis=0)

    def inner(self, a: Tensor, b: Tensor) -> Tensor:
        """Return the real part of the inner product of each pair of rows, with shape (r, 1)."""
        product = self.xp.vecdot(a, b)[:, None]
        return self.xp.real(product) if self.is_complex(product) else product

    def dot(self, a: Tensor, b: Tensor) -> float:
        """Return the real part of the inner product of two matrices."""
        return self.total(self.inner(a, b))

    def total(self, tensor: Tensor) -> float:
        """Return the sum of a real array, or the count of a boolean one."""
        if tensor.dtype == self.xp.bool:
            return float(self.xp.count_nonzero(tensor))
        return float(self.xp.sum(tensor))

    def mask(self, condition: Tensor) -> Tensor:
        """Return 1.0 where ``condition`` holds, and 0.0 elsewhere."""
        return self.xp.astype(condition, self.xp.float64)


def random_signs(rng: np.random.Generator, shape: tuple[int, int], is_complex: bool) -> Array:
    """Draw probes: independent entries of mean 0 and modulus 1."""
    values = np.array([1, -1, 1j, -1j] if is_complex else [1.0, -1.0])
    return values[rng.integers(len(values), size=shape, dtype=np.uint8)]
