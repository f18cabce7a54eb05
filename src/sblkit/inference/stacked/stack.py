"""The formulas of `CoefficientSide` for one vector and no groups, over a stack of problems.

A problem that needs that class's care for rounding is marked unsound, to be solved alone.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sblkit.inference.coefficient_side import CANCELLED
from sblkit.inference.exchange import ALIKE
from sblkit.inference.sketch import beyond_noise
from sblkit.inference.stacked.problems import Problems, Supports
from sblkit.linalg import dense
from sblkit.linalg.dense import Array


class StackExchanges(NamedTuple):
    """`Exchanges`, with the ``row`` of the problem that each pair belongs to."""

    row: Array
    position: Array
    column: Array
    s: Array
    q: Array


class Stack:
    """The posterior of each problem, with the names that `Conditional` uses.

    Attributes
    ----------
    chosen, gamma, active, mean, left : ndarray of shape (P, K)
        ``left`` is the share of the prior variance that the data leave.
    size, noise, cost, misfit, spare : ndarray of shape (P,)
        ``size`` counts active columns, and ``spare`` the measurements that they leave.
    root : ndarray of shape (P, K, K)
        The posterior covariance is ``noise root^H root``.
    sound : ndarray of shape (P,)
        False where rounding has spoilt the rest.
    """

    def __init__(self, problems: Problems, supports: Supports) -> None:
        self.problems = problems
        chosen, gamma, noise = self.chosen, self.gamma, self.noise = supports.packed()
        self.active = gamma > 0
        self.size = self.active.sum(1)
        d = np.sqrt(gamma / noise[:, None])
        B = problems.spectrum.gram[chosen[:, :, None], chosen[:, None, :]] * d[:, :, None]
        B *= d[:, None, :]
        inverse, log_determinant, self.sound = _inverse_factor_of_identity_plus(B)
        self.left = _energy(inverse)
        self.root = inverse * d[:, None, :]

        correlation = np.take_along_axis(problems.correlate(problems.data), chosen, 1)
        white = np.einsum("pij,pj->pi", self.root, correlation)
        standardized = np.einsum("pij,pi->pj", inverse.conj(), white)
        self.mean = d * standardized
        self.residual = problems.residual(self.spread(self.mean))
        self.misfit = _energy(self.residual) + problems.outside
        self.spare = problems.n_rows - (1.0 - self.left).sum(1)
        self.cost = (
            problems.n_rows * np.log(noise)
            + log_determinant
            + (self.misfit + _energy(standardized)) / noise
        )

    def place(self, values: Array, full: Array) -> Array:
        """Write the (P, K) ``values`` of the active columns into the (P, n) array ``full``."""
        full[self.active.nonzero()[0], self.chosen[self.active]] = values[self.active]
        return full

    def spread(self, values: Array) -> Array:
        """Return the (P, K) ``values`` of the active columns as (P, n), with zeros elsewhere."""
        shape = len(values), len(self.problems.spectrum.gram)
        return self.place(values, np.zeros(shape, values.dtype))

    @cached_property
    def variance(self) -> Array:
        """The posterior variance in each slot, and infinity in the empty ones."""
        return np.where(self.active, self.gamma * self.left, np.inf)

    def leave_out(self) -> tuple[Array, Array]:
        """Return s and q as they would be without each active column, and 0 in empty slots."""
        return (1.0 - self.left) / self.variance, dense.abs2(self.mean / self.variance)

    @cached_property
    def _explained(self) -> Array:
        """E, of shape (P, K, n), with ``noise S = gram - E^H E``."""
        return self.root @ self.problems.spectrum.gram[self.chosen]

    @cached_property
    def _scores(self) -> Array:
        return self.problems.correlate(self.residual / self.noise[:, None])

    @cached_property
    def outer(self) -> tuple[Array, Array]:
        """The s and q of every inactive column, as (P, n), and 0 for the active ones."""
        energy = self.problems.spectrum.gram.diagonal().real
        inactive = ~self.spread(self.active)
        unexplained = energy - _energy(self._explained)
        self.sound &= ~(inactive & (unexplained < CANCELLED * energy)).any(1)
        s = np.maximum(unexplained, 0.0) * inactive / self.noise[:, None]
        return s, dense.abs2(self._scores) * inactive

    @cached_property
    def exchanges(self) -> StackExchanges:
        """Every pair of an active and an inactive column that are alike enough to matter."""
        s = self.outer[0]
        scaled = self.root.conj().swapaxes(1, 2) / np.sqrt(self.variance)[:, :, None]
        overlap = scaled @ self._explained
        bar = np.where(s > 0, s * (ALIKE / (1.0 - ALIKE)), np.inf)
        found = np.flatnonzero(dense.abs2(overlap) > bar[:, None, :])
        row, i, j = np.unravel_index(found, overlap.shape)
        overlap = overlap[row, i, j]
        score = overlap.conj() * self.mean[row, i] / np.sqrt(self.variance[row, i])
        return StackExchanges(
            row, i, j, s[row, j] + dense.abs2(overlap), dense.abs2(self._scores[row, j] + score)
        )

    def background(self) -> Array:
        """Return the evidence, in standard deviations, for one small variance on every column."""
        problems, explained = self.problems, self._explained
        s, q = (values.sum(1) for values in self.outer)
        # The squared norm of S, expanded so that no n x n matrix is formed for any problem.
        flat = explained.reshape(-1, explained.shape[2])
        seen = dense.matmul(problems.spectrum.rotated.conj(), flat.T).T
        overlaps = explained @ explained.conj().swapaxes(1, 2)
        fisher = (problems.spectrum.power**2).sum() - 2 * _energy(seen.reshape(len(s), -1))
        fisher = (fisher + _energy(overlaps).sum(1)) / self.noise**2
        if problems.learns_noise:
            fisher = beyond_noise(fisher, s, self.spare)
        return (q - s) * np.sqrt(problems.weight / np.where(fisher > 0, fisher, np.inf))


def _energy(a: Array) -> Array:
    """Return the squared norms along the second axis."""
    if a.dtype.kind == "c":
        return _energy(a.real) + _energy(a.imag)
    return np.einsum("pi...,pi...->p...", a, a)


def _inverse_factor_of_identity_plus(B: Array) -> tuple[Array, Array, Array]:
    """Return the inverse Cholesky factor of each ``I + B``, log det, and whether it is accurate.

    The factor is bordered a row at a time, since LAPACK would give up on a whole stack for one
    failure, and takes longer to call than to run at this size.
    """
    diagonal = 1.0 + B.diagonal(0, 1, 2).real
    inverse, pivots, sound = np.zeros_like(B), np.empty_like(diagonal), np.ones(len(B), bool)
    for j in range(B.shape[1]):
        done = inverse[:, :j, :j]
        edge = np.einsum("pij,pj->pi", done, B[:, j, :j].conj())
        pivot = diagonal[:, j] - _energy(edge)
        sound &= pivot > dense.LOST_PIVOT * diagonal[:, j]
        pivots[:, j] = np.where(sound, pivot, diagonal[:, j])
        inverse[:, j, j] = scale = pivots[:, j] ** -0.5
        inverse[:, j, :j] = np.einsum("pi,pij->pj", edge.conj() * -(scale * sound)[:, None], done)
    return inverse, np.log(pivots).sum(1), sound
