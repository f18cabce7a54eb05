"""A dictionary stored as a SciPy sparse matrix."""

from typing import Any

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import Dictionary, WhitenedDictionary
from sblkit.model.noise import CONSTANT, Whitener


class SparseDictionary(Dictionary):
    """A CSC array without duplicate entries. It is neither copied nor modified."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype
        self._transpose = matrix.T
        with np.errstate(over="ignore"):
            self.energy = self._column_sums(dense.abs2(matrix.data))

    def columns(self, index: Array) -> Array:
        return self.matrix[:, index].toarray(order="F")

    def correlate(self, vectors: Array) -> Array:
        return (self._transpose @ vectors.conj()).conj()

    def whitened(self, whitener: Whitener) -> Dictionary:
        """Find the new column norms from the stored entries alone: centring fills in the zeros."""
        weights, (m, n), matrix = whitener.weights, self.shape, self.matrix
        if weights is not None and weights.ndim == 2:
            return super().whitened(whitener)
        precision = np.ones(m) if weights is None else weights * weights
        stored, counts = precision[matrix.indices], np.diff(matrix.indptr)
        mean, deviation = np.zeros(n), matrix.data
        if whitener.averager is not None:
            mean = self.correlate(whitener.averager)[:, 0].conj()
            deviation = deviation - np.repeat(mean, counts)
            # In a full column, a second pass removes what rounding left of a large offset.
            rest = np.where(counts == m, self._column_sums(deviation * stored), 0.0)
            deviation -= np.repeat(rest / precision.sum(), counts)
        absent = np.where(counts == m, 0.0, precision.sum() - self._column_sums(stored))
        energy = self._column_sums(dense.abs2(deviation) * stored) + absent * dense.abs2(mean)
        energy[energy <= precision.sum() * dense.abs2(CONSTANT * mean)] = 0.0
        return WhitenedDictionary(self, whitener, energy)

    def _column_sums(self, entries: Array) -> Array:
        """Sum, within each column, one value per stored entry."""
        starts = self.matrix.indptr
        filled = np.flatnonzero(np.diff(starts))
        sums = np.zeros(self.shape[1], entries.dtype)
        sums[filled] = np.add.reduceat(entries, starts[filled])
        return sums
