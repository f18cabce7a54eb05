"""Carry a problem from the caller's units to the solvers' and its answer back.

Solvers see white noise, no intercept, columns of unit norm and data of unit power. That is why
no answer depends on units, and why their thresholds can be plain numbers.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sblkit.api import checks
from sblkit.api.result import Centre, Result
from sblkit.inference.conditional import Conditional
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.linalg.memory import require_memory
from sblkit.model.dictionary import Dictionary, ScaledDictionary
from sblkit.model.groups import Groups
from sblkit.model.noise import NOISE_FLOOR, Whitener
from sblkit.model.problem import Problem

# Variances are squares, and must fit in float64 with room for the noise floor.
LARGEST_SCALE = 1e140


@dataclass(frozen=True)
class Units:
    """How a `Problem` relates to what the caller passed.

    Attributes
    ----------
    coefficient : ndarray of shape (n,)
        The caller's value of a solver's coefficient of 1.
    power : float
        The caller's value of a solver's noise variance of 1.
    cost_offset : float
        The caller's cost less the solver's.
    vector_shape : tuple
        ``()`` for one measurement vector, or ``(T,)``.
    is_complex : bool
    mixing : ndarray of shape (r, T), or None
        The solver's data times this are the T vectors, over sqrt(T). None is the identity.
    given_noise : ndarray or None
        The vector or matrix that the caller gave as the noise.
    centre : Centre or None
    """

    groups: Groups
    coefficient: Array
    power: float
    cost_offset: float
    vector_shape: tuple[int, ...]
    is_complex: bool
    mixing: Array | None
    given_noise: Array | None
    centre: Centre | None

    def gamma_in(self, gamma: Array) -> Array:
        """Return the solver's variance of each group, from the caller's of each column."""
        return self.groups.total(gamma / self.coefficient**2) / self.groups.sizes

    def gamma_out(self, state: Conditional) -> Array:
        """Return the caller's variance of each column."""
        return self.groups.spread(state.full_gamma()) * self.coefficient**2

    def noise_out(self, state: Conditional) -> float | Array:
        """Return the noise variance in the form and units in which the caller would give it."""
        return state.noise * self.power if self.given_noise is None else self.given_noise

    def result(
        self, state: Conditional, support: Array, inclusion: Array, history: Any, **how: Any
    ) -> Result:
        """Return ``state`` as a result; ``support`` and ``inclusion`` refer to groups."""
        problem, n, active = state.problem, len(self.coefficient), state.subset.indices()
        scale, vectors = self.coefficient[active], math.prod(self.vector_shape)
        means = state.mean if self.mixing is None else dense.matmul(state.mean, self.mixing)
        if means.shape[1] > vectors:
            means = means[:, :vectors] + 1j * means[:, vectors:]
        mean, variance = np.zeros((n, vectors), means.dtype), np.zeros(n)
        mean[active] = means * (scale * math.sqrt(vectors))[:, None]
        gamma = self.gamma_out(state)
        variance[active] = gamma[active] * state.shares()[1]
        constant = problem.n_rows * math.log(math.pi if self.is_complex else 2 * math.pi)
        return Result(
            mean=mean.reshape(n, *self.vector_shape),
            variance=variance,
            gamma=gamma,
            noise_variance=self.noise_out(state),
            support=np.sort(self.groups.members(support)),
            inclusion=self.groups.spread(inclusion),
            log_evidence=-problem.weight * (state.cost + self.cost_offset + constant),
            n_iter=len(history) - 1,
            history=np.array(history) + self.cost_offset,
            active=active,
            active_covariance=state.covariance().scaled(scale),
            centre=self.centre,
            **how,
        )


@dataclass(frozen=True)
class Design:
    """The part of a standardised problem that does not depend on y, so many can share it.

    Attributes
    ----------
    dictionary : ScaledDictionary
        A, whitened and scaled.
    whitener : Whitener
    groups : Groups
    n_rows : float
    noise : float or None
        The variance that is left after whitening, if it is known.
    given_noise : ndarray or None
        The vector or matrix that the caller gave as the noise.
    mean_row : ndarray of shape (n,), or None
        Present when there is an intercept.
    """

    dictionary: ScaledDictionary
    whitener: Whitener
    groups: Groups
    n_rows: float
    noise: float | None
    given_noise: Array | None
    mean_row: Array | None

    def standardize(self, y: Array, floor: float = NOISE_FLOOR) -> tuple[Problem, Units]:
        """Return the solvers' form of the problem with data ``y``, and the way back."""
        dictionary, whitener, n_rows = self.dictionary, self.whitener, self.n_rows
        Y, centre = y.reshape(len(y), -1), None
        held = 3.0 * dictionary.shape[1] * Y.shape[1] * y.itemsize
        require_memory(held, "the result", "Fit fewer columns of y at a time.")
        if whitener.averager is not None and self.mean_row is not None:
            level = dense.correlate(whitener.averager, Y)[0].reshape(y.shape[1:])
            centre = Centre(self.mean_row, level, whitener.count)
        Y = whitener(Y)
        size = max(_root_mean_square(Y, n_rows), math.sqrt(self.noise or 0.0))
        size = size or float(np.abs(y).max()) or 1.0
        coefficient = dictionary.scale * size
        for values in (size, coefficient.min(), coefficient.max()):
            if not 1 / LARGEST_SCALE < values < LARGEST_SCALE:
                raise ValueError("y, or its ratio to a column of A, is beyond 1e±140; rescale them")

        is_complex = "c" in (Y.dtype.kind, dictionary.dtype.kind)
        data, mixing = _condense(Y / (size * math.sqrt(Y.shape[1])), dictionary.dtype)
        problem = Problem(
            dictionary,
            data,
            self.groups,
            weight=Y.shape[1] * (1.0 if is_complex else 0.5),
            noise=None if self.noise is None else max(self.noise / size**2, floor),
            n_rows=n_rows,
        )
        cost_offset = 2 * n_rows * math.log(size) + whitener.log_determinant
        return problem, Units(
            self.groups,
            coefficient,
            size**2,
            cost_offset,
            y.shape[1:],
            is_complex,
            mixing,
            self.given_noise,
            centre,
        )


def design(
    dictionary: Dictionary,
    noise_variance: Any = None,
    groups: Any = None,
    intercept: bool = False,
    repeats: Array | None = None,
) -> Design:
    """Whiten, centre and scale a dictionary.

    ``repeats`` counts each row as that many equal rows; the noise must then be white.
    """
    m, n = dictionary.shape
    n_rows, whitener, noise, mean_row = float(m), Whitener(), None, None
    if noise_variance is not None:
        whitener, noise = checks.known_noise(noise_variance, m)
    given_noise = None if whitener.is_identity else np.array(noise_variance) * 1.0
    if repeats is not None:
        n_rows, whitener = float(repeats.sum()), Whitener(np.sqrt(repeats))
    if intercept:
        if n_rows <= 1:
            raise ValueError("an intercept needs more than one row: 1 sample leaves nothing to fit")
        n_rows, whitener = n_rows - 1, whitener.centering(m)
        assert whitener.averager is not None
        mean_row = dictionary.correlate(whitener.averager)[:, 0].conj()
    if not whitener.is_identity:
        dictionary = dictionary.whitened(whitener)
    partition = checks.partition(groups, n)
    energy = partition.total(dictionary.energy) / partition.sizes
    scaled = ScaledDictionary(dictionary, partition.spread(np.where(energy > 0, energy, 1) ** -0.5))
    return Design(scaled, whitener, partition, n_rows, noise, given_noise, mean_row)


def standardize(
    dictionary: Dictionary,
    y: Array,
    noise_variance: Any = None,
    groups: Any = None,
    intercept: bool = False,
    repeats: Array | None = None,
    floor: float = NOISE_FLOOR,
) -> tuple[Problem, Units]:
    """Return the solvers' form of a problem, and the way back. See `design`."""
    return design(dictionary, noise_variance, groups, intercept, repeats).standardize(y, floor)


def _root_mean_square(Y: Array, n_rows: float) -> float:
    peak = float(np.abs(Y).max())
    return peak and peak * math.sqrt(dense.energy(Y / peak) / (n_rows * Y.shape[1]))


def _condense(Z: Array, dtype: np.dtype[Any]) -> tuple[Array, Array | None]:
    """Return at most m columns of type ``dtype`` with the same cost as Z, and their mixing."""
    if Z.dtype.kind == "c" and dtype.kind != "c":
        # A real dictionary treats the two parts alike, so the work can stay real.
        Z = np.hstack([Z.real, Z.imag])
    Z = Z.astype(dtype, copy=False)
    if Z.shape[1] <= Z.shape[0]:
        return Z, None
    basis, root = dense.orthonormalize(dense.adjoint(Z))
    return dense.adjoint(root), dense.adjoint(basis)
