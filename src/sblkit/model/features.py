"""Standardised real columns, whose rows are weighted anew at each step of a Laplace fit."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import Dictionary
from sblkit.model.noise import CONSTANT

# A smaller mean square is too near the bottom of float64 to be accurate.
LEAST_POWER = 1e-280


class Features:
    """The columns ``(X - shift) * scale``, of unit variance unless they are constant.

    Attributes
    ----------
    shape : (m, n)
    shift, scale : ndarray of shape (n,)
        The scale of a constant column is 0.
    """

    def __init__(self, matrix: Any, shift: Array, scale: Array) -> None:
        self.matrix, self.shift, self.scale = matrix, shift, scale
        self.shape: tuple[int, int] = matrix.shape

    @abstractmethod
    def columns(self, index: Array) -> Array:
        """Return the columns ``index`` as a new (m, k) array."""

    @abstractmethod
    def correlate(self, vectors: Array) -> Array:
        """Return ``A^T vectors``."""

    @abstractmethod
    def weighted_energy(self, weights: Array) -> Array:
        """Return ``sum_i weights_i A_ij^2`` for each column j."""

    @abstractmethod
    def row_energy(self) -> Array:
        """Return the squared norm of each row."""

    @abstractmethod
    def kurtosis(self, share: Array, centred: bool) -> Array:
        """Return the fourth moment of each column, with the arguments of ``standardizing``."""

    @abstractmethod
    def rescale(self, factor: Array) -> None:
        """Multiply each column by its ``factor``, in place."""

    def times(self, vectors: Array) -> Array:
        """Return ``A vectors``."""
        return self.matrix @ vectors


class DenseFeatures(Features):
    """Features held as an array."""

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def standardizing(cls, matrix: Array, share: Array, centred: bool) -> "DenseFeatures":
        """Standardise ``matrix`` in place. ``share`` is each row's weight, and sums to 1."""
        shift = np.zeros(matrix.shape[1])
        if centred:
            shift = dense.matvec(matrix.T, share)
            matrix -= shift
        features = cls(matrix, shift, np.ones(len(shift)))
        power = features.weighted_energy(share)
        if centred:
            # What rounding left of a large offset is harmless, unless it is all that is left.
            power -= dense.matvec(matrix.T, share) ** 2
        features.rescale(_unit_scale(matrix, power, shift))
        return features

    def kurtosis(self, share: Array, centred: bool) -> Array:
        total = np.zeros(self.shape[1])
        for rows in dense.chunks(*self.shape):
            powers = self.matrix[rows] ** 2
            powers *= powers
            total += dense.matvec(powers.T, share[rows])
        return total

    def rescale(self, factor: Array) -> None:
        self.matrix *= factor
        self.scale = self.scale * factor

    def columns(self, index: Array) -> Array:
        return np.asfortranarray(dense.take_columns(self.matrix, index))

    def correlate(self, vectors: Array) -> Array:
        return dense.correlate(self.matrix, vectors)

    def weighted_energy(self, weights: Array) -> Array:
        return np.einsum("i,ij,ij->j", weights, self.matrix, self.matrix)

    def row_energy(self) -> Array:
        return dense.row_energy(self.matrix)

    def times(self, vectors: Array) -> Array:
        return dense.matmul(self.matrix, vectors)


class SparseFeatures(Features):
    """Features held as a CSC array. Only full columns are shifted, so the zeros stay zeros."""

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def standardizing(cls, matrix: Any, share: Array, centred: bool) -> "SparseFeatures":
        """Standardise a canonical CSC ``matrix`` in place. See `DenseFeatures.standardizing`."""
        stored, shift = np.diff(matrix.indptr), np.zeros(matrix.shape[1])
        if centred:
            shift = np.where(stored == len(share), matrix.T @ share, 0.0)
            matrix.data -= np.repeat(shift, stored)
        power = matrix.power(2).T @ share
        if centred:
            power -= (matrix.T @ share) ** 2
        features = cls(matrix, shift, np.ones(len(shift)))
        features.rescale(_unit_scale(matrix, power, shift))
        return features

    def kurtosis(self, share: Array, centred: bool) -> Array:
        mean, excess = centred * self.correlate(share), self.matrix.copy()
        # Each stored entry takes the place of a zero.
        means = np.repeat(mean, np.diff(excess.indptr))
        excess.data = (excess.data - means) ** 4 - means**4
        return mean**4 + excess.T @ share

    def rescale(self, factor: Array) -> None:
        self.matrix.data *= np.repeat(factor, np.diff(self.matrix.indptr))
        self.scale = self.scale * factor

    @cached_property
    def _squares(self) -> Any:
        return self.matrix.power(2).T

    def columns(self, index: Array) -> Array:
        return self.matrix[:, index].toarray(order="F")

    def correlate(self, vectors: Array) -> Array:
        return self.matrix.T @ vectors

    def weighted_energy(self, weights: Array) -> Array:
        return self._squares @ weights

    def row_energy(self) -> Array:
        return self._squares.sum(0)


def _unit_scale(matrix: Any, power: Array, shift: Array) -> Array:
    """Return what brings each column's ``power`` to 1, or 0 if the column is constant."""
    if not np.isfinite(power).all():
        raise ValueError("X, or its kernel, has values whose squares overflow; rescale X")
    lost = np.flatnonzero(np.abs(power) < LEAST_POWER)
    if len(lost) and 0 < abs(matrix[:, lost]).sum(0).max() < LEAST_POWER**0.25:
        raise ValueError("X, or its kernel, has values whose squares underflow; rescale X")
    return (
        np.where(np.sqrt(np.maximum(power, 0.0)) > CONSTANT * np.abs(shift), power, np.inf) ** -0.5
    )


class Reweighted(Dictionary):
    """Features as a Laplace step sees them: whitened, and centred if there is an intercept.

    Most steps need only a few columns, so the column norms are found at the first request.
    """

    dtype = np.dtype(float)

    def __init__(self, features: Features, precision: Array, centred: bool) -> None:
        self.features, self.precision, self.shape = features, precision, features.shape
        self.total = float(precision.sum())
        self.root = np.sqrt(precision)[:, None]
        self.averager = precision[:, None] * (centred / self.total)

    @cached_property
    def energy(self) -> Array:  # type: ignore[override]
        mean = self.features.correlate(self.averager)[:, 0]
        energy = self.features.weighted_energy(self.precision) - self.total * mean * mean
        return np.maximum(energy, 0.0)

    def whiten(self, columns: Array) -> tuple[Array, Array]:
        """Return new whitened ``columns``, and the (1, k) means that were taken from them."""
        mean = dense.correlate(self.averager, columns)
        white = columns - mean
        white *= self.root
        return white, mean

    def columns(self, index: Array) -> Array:
        return self.whiten(self.features.columns(index))[0]

    def correlate(self, vectors: Array) -> Array:
        vectors = vectors * self.root
        vectors -= self.averager * vectors.sum(0)
        return self.features.correlate(vectors)
