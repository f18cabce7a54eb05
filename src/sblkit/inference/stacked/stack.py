"""The formulas of `CoefficientSide` for one vector and no groups, over a stack of problems.

A problem that needs that class's care for rounding is marked unsound, to be solved alone.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sblkit.inference.coefficient_side import CANCELLED
from sblkit.inference.exchange import ALIKE
from sblkit.inference.sketch import beyond_noise
from sblkit.inference.stacked.problems import Problems, Supports
from sblkit.linalg import dense, stacks, tiles
from sblkit.linalg.dense import Array
from sblkit.linalg.stacks import column_energy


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
        B = problems.spectrum.block(chosen, chosen) * d[:, :, None]
        B *= d[:, None, :]
        stacks.diagonal(B)[:] += 1.0
        inverse, log_determinant, self.sound = stacks.inverse_factor(B)
        self.left = column_energy(inverse)
        self.root = inverse * d[:, None, :]

        correlation = np.take_along_axis(problems.correlate(problems.data), chosen, 1)
        white = np.einsum("pij,pj->pi", self.root, correlation)
        standardized = np.einsum("pij,pi->pj", inverse.conj(), white)
        self.mean = d * standardized
        self.residual = problems.residual(self.spread(self.mean))
        self.misfit = column_energy(self.residual) + problems.outside
        self.spare = problems.n_rows - (1.0 - self.left).sum(1)
        self.cost = (
            problems.n_rows * np.log(noise)
            + log_determinant
            + (self.misfit + column_energy(standardized)) / noise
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
        return tiles.matmul(self.root, self.problems.spectrum.gram[self.chosen])

    @cached_property
    def scan(self) -> tuple[Array, Array]:
        """The s and the score of every column, as (P, n). A small s is inaccurate."""
        problems, noise = self.problems, self.noise[:, None]
        unexplained = problems.spectrum.gram.diagonal().real - column_energy(self._explained)
        return np.maximum(unexplained, 0.0) / noise, problems.correlate(self.residual / noise)

    def precision(self, added: Array) -> Array:
        """Return S over the slots and then the (P, c) ``added`` columns."""
        columns = np.hstack([self.chosen, added])
        S = self.problems.spectrum.block(columns, columns)
        explained = tiles.matmul(self.root, S[:, : self.chosen.shape[1]])
        S -= tiles.matmul(stacks.adjoint(explained), explained.copy())
        S *= 1.0 / self.noise[:, None, None]
        return S

    @cached_property
    def regression(self) -> Array:
        """The (P, K, n) posterior mean that each column would give as data."""
        return tiles.matmul(stacks.adjoint(self.root), self._explained)

    @cached_property
    def _accurate_scan(self) -> tuple[Array, Array]:
        """`scan`, redone as sums of squares where the active columns nearly span another."""
        spectrum, (s, scores) = self.problems.spectrum, self.scan
        cancelled = s * self.noise[:, None] < CANCELLED * spectrum.gram.diagonal().real
        rows: Any = self.place(np.zeros_like(self.active), cancelled).any(1)
        if rows.any():
            s, scores, rows = s.copy(), scores.copy(), slice(None) if rows.all() else rows
            fitted, noise = self.regression[rows], self.noise[rows, None]
            rest = tiles.matmul(spectrum.columns[self.chosen[rows]].mT, fitted)
            rest -= spectrum.rotated
            prior = (1.0 / np.where(self.active, self.gamma, np.inf))[rows]
            s[rows] = column_energy(rest) / noise + stacks.matvec(dense.abs2(fitted).mT, prior)
            scores[rows] = stacks.matvec(stacks.adjoint(fitted), prior * self.mean[rows])
            scores[rows] -= stacks.matvec(stacks.adjoint(rest), self.residual[rows] / noise)
        return s, scores

    @cached_property
    def outer(self) -> tuple[Array, Array]:
        """The s and q of every inactive column, as (P, n), and 0 for the active ones."""
        inactive, (s, scores) = ~self.spread(self.active), self._accurate_scan
        return s * inactive, dense.abs2(scores) * inactive

    @cached_property
    def exchanges(self) -> StackExchanges:
        """Every pair of an active and an inactive column that are alike enough to matter."""
        s = self.outer[0]
        scaled = stacks.adjoint(self.root) / np.sqrt(self.variance)[:, :, None]
        overlap = tiles.matmul(scaled, self._explained)
        bar = np.where(s > 0, s * (ALIKE / (1.0 - ALIKE)), np.inf)
        found = np.flatnonzero(dense.abs2(overlap) > bar[:, None, :])
        row, i, j = np.unravel_index(found, overlap.shape)
        overlap = overlap[row, i, j]
        score = overlap.conj() * self.mean[row, i] / np.sqrt(self.variance[row, i])
        score += self._accurate_scan[1][row, j]
        return StackExchanges(row, i, j, s[row, j] + dense.abs2(overlap), dense.abs2(score))

    def background(self) -> Array:
        """Return the evidence, in standard deviations, for one small variance on every column."""
        problems, explained = self.problems, self._explained
        s, q = (values.sum(1) for values in self.outer)
        # The squared norm of S, expanded so that no n x n matrix is formed for any problem.
        flat = explained.reshape(-1, explained.shape[2])
        seen = tiles.times(flat, dense.adjoint(problems.spectrum.rotated))
        overlaps = tiles.matmul(explained, stacks.adjoint(explained))
        fisher = (problems.spectrum.power**2).sum() - 2 * column_energy(seen.reshape(len(s), -1))
        fisher = (fisher + column_energy(overlaps).sum(1)) / self.noise**2
        if problems.learns_noise:
            fisher = beyond_noise(fisher, s, self.spare)
        return (q - s) * np.sqrt(problems.weight / np.where(fisher > 0, fisher, np.inf))
