"""Correlation within groups. With ``x = L u`` in each group, it is the plain model for ``A L``."""

from dataclasses import replace

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.correlated.block_covariance import ChainedCovariance, by_size, within_groups
from sblkit.inference.correlated.prior import CorrelatedPrior, Derivatives, Moments, Point, Undone
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model import autoregression
from sblkit.model.dictionary import DenseDictionary, ScaledDictionary
from sblkit.model.groups import Groups
from sblkit.model.problem import Problem


class BlockPrior(CorrelatedPrior):
    """The columns of each group, in their order in A, form an AR(1) series."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.lengths = problem, problem.groups.sizes
        self._longest = int(self.lengths.max())
        columns = problem.dictionary.columns(np.arange(problem.dictionary.shape[1]))
        self._rows = np.ascontiguousarray(columns.T)
        self._last: tuple[float, Problem] = 0.0, problem

    def _mixed(self, correlation: float) -> Problem:
        if not correlation:
            return self.problem
        if correlation != self._last[0]:
            root = autoregression.root(correlation, self._longest)
            matrix = within_groups(root.T, self._rows, self.problem.groups).T
            self._last = correlation, replace(self.problem, dictionary=DenseDictionary(matrix))
        return self._last[1]

    def at(self, chosen: Array, gamma: Array, noise: float, correlation: float) -> Point:
        return Point(condition(Subset(self._mixed(correlation), chosen), gamma, noise), correlation)

    def _derivatives(self, point: Point, candidates: Array) -> Derivatives:
        """The metric is the core's ``information``: the mean of the Hessian and the Fisher matrix.

        A change of correlation moves the prior covariance of u by ``gamma * slope`` in each group.
        """
        state, wider = point.state, point.state.subset.extend(candidates)
        groups, own, k = wider.groups, state.subset.groups, len(state.mean)
        S, Q = state.precision(wider), state.scores()
        Q = np.concatenate([Q, dense.correlate(wider.columns[:, k:], state.residual) / state.noise])
        slope = autoregression.relative_derivative(point.correlation, self._longest, 1)
        products, pushed = dense.matmul(Q.conj(), Q.T), within_groups(slope, state.mean, own)
        felt, traces = dense.matmul(S[:, :k], pushed), _traces(S, slope, own)
        noise_s, noise_q = state.noise_slopes()
        s = np.append(groups.total(S.diagonal().real), [noise_s, dense.inner(state.gamma, traces)])
        q = np.append(groups.total(dense.row_energy(Q)), [noise_q, dense.inner(Q[:k], pushed)])
        information = _bordered(
            groups.total_pairs((products * S).real),
            groups.total(np.einsum("ij,ij->i", Q.conj(), felt).real),
            dense.inner(pushed, felt[:k]),
            q,
            state.gamma,
        )
        # As in the core, the information is rescaled to what it would be if q = s.
        balance = np.append(np.sqrt(s[:-1] / np.maximum(q[:-1], dense.EPSILON * s[:-1])), 1.0)
        information *= balance * balance[:, None]

        def hessian() -> Array:
            turned = within_groups(slope, S[:k], own) * state.column_gamma[:, None]
            fisher = _bordered(
                groups.total_pairs(dense.abs2(S)),
                groups.total(np.einsum("ij,ji->j", turned, S[:, :k]).real),
                np.einsum("ij,ji", turned[:, :k], turned[:, :k]).real,
                s,
                state.gamma,
            )
            # The covariance is linear in the variances, but not in the correlation.
            bend = autoregression.relative_derivative(point.correlation, self._longest, 2)
            cross = traces - _traces(products, slope, own)
            fisher[-1, : own.count] -= cross
            fisher[: own.count, -1] -= cross
            fisher[-1, -1] -= dense.inner(state.gamma, _traces(S - products, bend, own))
            return 2.0 * information - fisher

        return Derivatives(wider, s, q, information, hessian)

    def undone(self, point: Point) -> Undone:
        problem, groups = self._mixed(point.correlation), self.problem.groups
        energy = groups.total(problem.dictionary.energy) / groups.sizes
        energy[energy == 0] = 1.0
        unit = ScaledDictionary(problem.dictionary, groups.spread(energy**-0.5))
        return Undone(replace(problem, dictionary=unit), 1.0 / energy, 1.0)

    def neighbours(self, rows: Array, groups: Groups) -> tuple[Array, Array]:
        labels = groups.spread(np.arange(groups.count))
        linked = labels[1:] == labels[:-1]
        return rows[:-1][linked], rows[1:][linked]

    def moments(self, point: Point, mean: Array, scale: Array) -> Moments:
        groups = point.state.subset.groups
        root = autoregression.root(point.correlation, self._longest)
        covariance = ChainedCovariance(point.state.covariance(), root, groups.sizes, scale)
        return Moments(within_groups(root, mean, groups), covariance.diagonal(), covariance)


def _traces(matrix: Array, pattern: Array, groups: Groups) -> Array:
    """Return, per group, the trace of its block of ``matrix`` times a symmetric ``pattern``."""
    traces = np.empty(groups.count)
    for members in by_size(groups):
        blocks, size = matrix[members[:, :, None], members[:, None, :]].real, members.shape[1]
        traces[groups.labels[members[:, 0]]] = np.einsum("gij,ij->g", blocks, pattern[:size, :size])
    return traces


def _bordered(pairs: Array, edge: Array, corner: float, slopes: Array, gamma: Array) -> Array:
    """Add the noise's row, and the correlation's ``edge`` and ``corner``, to the ``pairs``.

    Scaling the noise and every variance together scales C, which gives the noise's row.
    """
    full, k = np.zeros((len(slopes), len(slopes))), len(gamma)
    full[:-2, :-2], full[-1, :-2], full[:-2, -1], full[-1, -1] = pairs, edge, edge, corner
    full[-2] = full[:, -2] = slopes - dense.matvec(full[:, :k], gamma)
    full[-2, -2] = max(slopes[-2] - dense.inner(gamma, full[-2, :k]), dense.EPSILON * slopes[-2])
    return full
