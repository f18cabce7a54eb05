"""Correlation within groups. With ``x = L u`` in each group, it is the plain model for ``A L``."""

from dataclasses import replace

import numpy as np

from sblkit.inference.block_covariance import ChainedCovariance, by_size, within_groups
from sblkit.inference.condition import condition
from sblkit.inference.correlated import CorrelatedPrior, Derivatives, Moments, Point, Search
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model import autoregression
from sblkit.model.dictionary import DenseDictionary, ScaledDictionary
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
        if correlation != self._last[0]:
            root = autoregression.root(correlation, self._longest)
            matrix = within_groups(root.T, self._rows, self.problem.groups).T
            self._last = correlation, replace(self.problem, dictionary=DenseDictionary(matrix))
        return self._last[1]

    def at(self, chosen: Array, gamma: Array, noise: float, correlation: float) -> Point:
        return Point(condition(Subset(self._mixed(correlation), chosen), gamma, noise), correlation)

    def derivatives(self, point: Point, candidates: Array) -> Derivatives:
        """The metric is the average of the Hessian and its expectation, which needs no more of S
        than its products with the scores. As in the core, it is rescaled as if ``q = s``.
        """
        state, wider = point.state, point.state.subset.extend(candidates)
        groups, k, active = wider.groups, len(state.mean), len(state.gamma)
        S, Q = state.precision(wider), state.scores()
        Q = np.concatenate([Q, dense.correlate(wider.columns[:, k:], state.residual) / state.noise])
        slope = autoregression.relative_slope(point.correlation, self._longest)
        pushed = np.zeros_like(Q)
        pushed[:k] = within_groups(slope, state.mean, state.subset.groups)
        felt = dense.matmul(S, pushed)
        trace = 0.0
        for index in by_size(state.subset.groups):
            blocks = S[index[:, :, None], index[:, None, :]].real
            size = index.shape[1]
            trace += np.einsum("g,gij,ij", state.column_gamma[index[:, 0]], blocks, slope[:size, :size])
        noise_s, noise_q = state.noise_slopes()
        s = np.append(groups.total(S.diagonal().real), [noise_s, trace])
        q = np.append(groups.total(dense.row_energy(Q)), [noise_q, dense.inner(Q, pushed)])

        metric = np.empty((len(s), len(s)))
        products = dense.matmul(Q.conj(), Q.T)
        products *= S
        metric[:-2, :-2] = groups.total_pairs(products.real)
        metric[-1, :-2] = metric[:-2, -1] = groups.total((Q.conj() * felt).real.sum(1))
        metric[-1, -1] = dense.inner(pushed, felt)
        # Scaling the noise and every variance together scales C, which gives the noise's row.
        metric[-2] = metric[:, -2] = 0.0
        metric[-2] = metric[:, -2] = q - dense.matvec(metric[:, :active], state.gamma)
        metric[-2, -2] = max(
            noise_q - dense.inner(state.gamma, metric[-2, :active]), dense.EPSILON * noise_q
        )
        balance = np.append(np.sqrt(s[:-1] / np.maximum(q[:-1], dense.EPSILON * s[:-1])), 1.0)
        return Derivatives(wider, s, q, metric * balance * balance[:, None])

    def searched(self, search: Search, correlation: float) -> Point:
        problem, groups = self._mixed(correlation), self.problem.groups
        energy = groups.total(problem.dictionary.energy) / groups.sizes
        energy[energy == 0] = 1.0
        unit = ScaledDictionary(problem.dictionary, groups.spread(energy**-0.5))
        found = search(replace(problem, dictionary=unit))
        chosen = found.subset.chosen
        return self.at(chosen, found.gamma / energy[chosen], found.noise, correlation)

    def correlation_to_undo(self, point: Point) -> float:
        return point.correlation

    def moments(self, point: Point, mean: Array, scale: Array) -> Moments:
        groups = point.state.subset.groups
        root = autoregression.root(point.correlation, self._longest)
        covariance = ChainedCovariance(point.state.covariance(), root, groups.sizes, scale)
        return Moments(within_groups(root, mean, groups), covariance.diagonal(), covariance)
