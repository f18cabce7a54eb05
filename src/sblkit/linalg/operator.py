"""A matrix known only by its products."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.arrays import Space, Tensor
from sblkit.linalg.dense import Array

Product = Callable[[Tensor], Tensor]

# A product makes temporaries that we cannot see, so each vector counts as this many.
TEMPORARIES = 16


@dataclass(frozen=True)
class Operator:
    """An m x n matrix A whose products take and return vectors as rows, in double precision.

    Attributes
    ----------
    forward : callable
        Takes (r, n) and returns a new (r, m) array: A times each row.
    backward : callable
        The same for the adjoint of A.
    epsilon : float
        The precision in which the products are computed.
    """

    shape: tuple[int, int]
    is_complex: bool
    forward: Product
    backward: Product
    space: Space
    epsilon: float

    def times(self, vectors: Array) -> Array:
        """Return ``A vectors`` for an (n, r) NumPy array."""
        return self._on_host(self.forward, vectors)

    def correlate(self, vectors: Array) -> Array:
        """Return ``A^H vectors`` for an (m, r) NumPy array."""
        return self._on_host(self.backward, vectors)

    def batches(self, count: int) -> list[slice]:
        """Split ``count`` vectors into batches whose products take little memory."""
        return dense.chunks(count, TEMPORARIES * max(self.shape))

    def _on_host(self, product: Product, vectors: Array) -> Array:
        if vectors.dtype.kind == "c" and not self.is_complex:
            # Many real operators drop the imaginary part of what they are given.
            return self._on_host(product, vectors.real) + 1j * self._on_host(product, vectors.imag)
        rows = vectors.T.astype(complex if self.is_complex else float, copy=False)
        return self.space.get(product(self.space.put(rows))).T

    def then(self, forward: Product, backward: Product) -> "Operator":
        """Return this operator followed by a square map, given with its adjoint."""
        return replace(
            self,
            forward=lambda rows: forward(self.forward(rows)),
            backward=lambda rows: self.backward(backward(rows)),
        )

    def scaled(self, scale: Array) -> "Operator":
        """Return the operator with each column multiplied by a real number."""
        factor = self.space.put(scale)
        return replace(
            self,
            forward=lambda rows: self.forward(rows * factor),
            backward=lambda rows: self.backward(rows) * factor,
        )

    def complexified(self) -> "Operator":
        """Return the operator in a form that takes complex vectors."""
        if self.is_complex:
            return self
        xp = self.space.xp

        def by_parts(product: Product) -> Product:
            def joined(rows: Tensor) -> Tensor:
                real, imaginary = (product(part(rows)) for part in (xp.real, xp.imag))
                return real + 1j * xp.astype(imaginary, xp.complex128)

            return joined

        return replace(
            self, is_complex=True, forward=by_parts(self.forward), backward=by_parts(self.backward)
        )


def matrix_operator(matrix: Tensor, space: Space) -> Operator:
    """Return the operator of a dense or sparse matrix of floating type, which is not copied."""
    xp, is_complex, transpose = space.xp, space.is_complex(matrix), matrix.T

    def product(factor: Tensor, rows: Tensor) -> Tensor:
        columns = factor @ xp.astype(rows, matrix.dtype, copy=False).T
        # Flattening lays the transpose out row by row.
        flat = xp.astype(xp.reshape(columns.T, (-1,)), rows.dtype, copy=False)
        return xp.reshape(flat, (rows.shape[0], factor.shape[0]))

    def backward(rows: Tensor) -> Tensor:
        if is_complex:
            return xp.conj(product(transpose, xp.conj(rows)))
        return product(transpose, rows)

    shape, epsilon = (matrix.shape[0], matrix.shape[1]), float(xp.finfo(matrix.dtype).eps)
    return Operator(shape, is_complex, lambda rows: product(matrix, rows), backward, space, epsilon)


def unit_rows(n: int, index: Array | list[int]) -> Array:
    """Return the columns ``index`` of the n x n identity, laid out for `Operator.times`."""
    units = np.zeros((len(index), n))
    units[np.arange(len(index)), index] = 1.0
    return units.T
