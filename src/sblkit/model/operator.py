"""Operators as dictionaries, and dictionaries as operators."""

from functools import cached_property

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.arrays import Space, Tensor
from sblkit.linalg.dense import Array
from sblkit.linalg.operator import Operator, matrix_operator, unit_rows
from sblkit.model.column_norms import exact_energy, probed_energy
from sblkit.model.dictionary import (
    DenseDictionary,
    Dictionary,
    ScaledDictionary,
    WhitenedDictionary,
)
from sblkit.model.noise import Whitener
from sblkit.model.sparse import SparseDictionary

# A fast transform leaves this many roundings of its largest column in one that should be zero.
ROUNDINGS = 16


class OperatorDictionary(Dictionary):
    """A dictionary whose columns are computed when they are asked for.

    Parameters
    ----------
    exact : bool
        Whether to spend ``min(m, n)`` products on the column norms, as exact solvers need.
    removed : ndarray of shape (n,), or 0
        The energy that centring took from each column, whose rounding errors remain.
    """

    def __init__(self, operator: Operator, exact: bool, removed: Array | float = 0.0) -> None:
        self.operator, self.exact, self._removed = operator, exact, removed
        self.shape = operator.shape
        self.dtype = np.dtype(complex if operator.is_complex else float)

    @cached_property
    def energy(self) -> Array:  # type: ignore[override]
        with np.errstate(over="ignore"):
            energy = (exact_energy if self.exact else probed_energy)(self.operator)
        if not np.isfinite(energy).all():
            raise ValueError("A has entries that are not finite, or whose squares overflow")
        return energy * self._above_rounding(energy)

    def _above_rounding(self, energy: Array) -> Array:
        return energy > (ROUNDINGS * self.operator.epsilon) ** 2 * (energy.max() + self._removed)

    def matrix(self) -> Array:
        """Return every column, from ``min(m, n)`` products."""
        m, n = self.shape
        if n <= m:
            matrix = self.operator.times(np.eye(n))
        else:
            matrix = dense.adjoint(self.operator.correlate(np.eye(m)))
        with np.errstate(over="ignore"):
            energy = dense.column_energy(matrix)
        return matrix * self._above_rounding(energy) if 0 < energy.max() < np.inf else matrix

    def columns(self, index: Array) -> Array:
        m, n = self.shape
        columns = np.zeros((m, len(index)), self.dtype, order="F")
        for part in self.operator.batches(len(index)) if len(index) else []:
            columns[:, part] = self.operator.times(unit_rows(n, index[part]))
        columns[:, self.energy[index] == 0] = 0.0
        return columns

    def correlate(self, vectors: Array) -> Array:
        return self.operator.correlate(vectors)

    def whitened(self, whitener: Whitener) -> Dictionary:
        removed: Array | float = 0.0
        if whitener.averager is not None:
            removed = whitener.count * dense.row_energy(self.correlate(whitener.averager))
        return OperatorDictionary(_whiten(self.operator, whitener), self.exact, removed)


def as_operator(dictionary: Dictionary) -> Operator:
    """Return the products of a dictionary, on the device where it lives."""
    match dictionary:
        case ScaledDictionary(base=base, scale=scale):
            return as_operator(base).scaled(scale * (dictionary.energy > 0))
        case WhitenedDictionary(base=base, whitener=whitener):
            return _whiten(as_operator(base), whitener)
        case DenseDictionary(matrix=matrix) | SparseDictionary(matrix=matrix):
            return matrix_operator(matrix, Space())
        case OperatorDictionary(operator=operator):
            return operator
    raise ValueError(f"solver='matrix-free' cannot use a {type(dictionary).__name__}")


def _whiten(operator: Operator, whitener: Whitener) -> Operator:
    """Return ``operator`` followed by the map that `Whitener` applies to NumPy arrays."""
    space, weights, averager = operator.space, whitener.weights, whitener.averager
    if np.iscomplexobj(weights):  # type: ignore[arg-type]
        operator = operator.complexified()
    dtype = complex if operator.is_complex else float
    if averager is not None:
        mean = space.put(averager.T.astype(dtype))

        def centre(rows: Tensor) -> Tensor:
            return rows - space.xp.vecdot(mean, rows)[:, None]

        def spread(rows: Tensor) -> Tensor:
            return rows - mean * space.xp.sum(rows, axis=1, keepdims=True)

        operator = operator.then(centre, spread)
    if weights is None:
        return operator
    if weights.ndim == 1:
        factor = space.put(weights)
        return operator.then(lambda rows: rows * factor, lambda rows: rows * factor)
    mixer = matrix_operator(space.put(weights.astype(dtype)), space)
    return operator.then(mixer.forward, mixer.backward)
