"""What a solver may ask of the matrix A: products, chosen columns and column norms."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.linalg.memory import IN_PIECES, require_memory
from sblkit.model.noise import Whitener


class Dictionary(ABC):
    """An m x n matrix that need not be stored.

    Attributes
    ----------
    shape : (m, n)
    dtype : float64 or complex128
    energy : ndarray of shape (n,)
        The squared norm of each column.
    """

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    energy: Array

    @abstractmethod
    def columns(self, index: Array) -> Array:
        """Return the columns ``index`` as a new (m, k) array."""

    @abstractmethod
    def correlate(self, vectors: Array) -> Array:
        """Return ``A^H vectors``, of shape (n, r)."""

    def whitened(self, whitener: Whitener) -> "Dictionary":
        """Return the dictionary with ``whitener`` applied to each column."""
        m, n = self.shape
        blocks = (whitener(self.columns(np.arange(n)[part])) for part in dense.chunks(n, m))
        energy = np.concatenate([dense.column_energy(block) for block in blocks])
        return WhitenedDictionary(self, whitener, energy)


class DenseDictionary(Dictionary):
    """A matrix held in memory. It is neither copied nor modified."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.shape = (matrix.shape[0], matrix.shape[1])
        self.dtype = matrix.dtype
        self.energy = dense.column_energy(matrix)

    def columns(self, index: Array) -> Array:
        return dense.take_columns(self.matrix, index)

    def correlate(self, vectors: Array) -> Array:
        return dense.correlate(self.matrix, vectors)

    def whitened(self, whitener: Whitener) -> Dictionary:
        require_memory(2.0 * self.matrix.nbytes, "A with its centred or weighted copy", IN_PIECES)
        return DenseDictionary(whitener(self.matrix))


class WhitenedDictionary(Dictionary):
    """Another dictionary seen through a whitener, given the ``energy`` that results."""

    def __init__(self, base: Dictionary, whitener: Whitener, energy: Array) -> None:
        self.base, self.whitener, self.energy = base, whitener, energy
        self.shape = base.shape
        self.dtype = whitener(base.columns(np.arange(1))).dtype

    def columns(self, index: Array) -> Array:
        return self.whitener(self.base.columns(index))

    def correlate(self, vectors: Array) -> Array:
        return self.base.correlate(self.whitener.adjoint(vectors))


class ScaledDictionary(Dictionary):
    """Another dictionary with each column multiplied by a positive number."""

    def __init__(self, base: Dictionary, scale: Array) -> None:
        self.base, self.scale = base, scale
        self.shape, self.dtype = base.shape, base.dtype
        self.energy = base.energy * scale * scale

    def columns(self, index: Array) -> Array:
        columns = self.base.columns(index)
        columns *= self.scale[index]
        return columns

    def correlate(self, vectors: Array) -> Array:
        product = self.base.correlate(vectors)
        product *= self.scale[:, None]
        return product
