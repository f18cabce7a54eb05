"""Correlation across the measurement vectors: each row of x is an AR(1) series."""

import math
from dataclasses import replace

import numpy as np

from sblkit.inference.correlated.prior import CorrelatedPrior, Derivatives, Moments, Point, Undone
from sblkit.inference.correlated.temporal_side import TemporalSide
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model import autoregression
from sblkit.model.groups import Groups
from sblkit.model.noise import NOISE_FLOOR
from sblkit.model.problem import Problem

# In the Fisher matrix of the variances, eigenvalues of B within this factor are taken as equal.
BAND = 3.0

# The cuts that `undone` tries, as shares of the largest eigenvalue. Below the last, vectors that
# are copies of each other would count as independent.
CUTS = np.geomspace(10.0, 1e-4, 11)

# What a support has missed counts as noise, so its sources are taken to be this much stronger.
HOPE = 2.0

# With a smaller share of the vectors left, the damped ones have shown the noise, and it is held.
MOSTLY_DAMPED = 0.55


class TemporalPrior(CorrelatedPrior):
    """A ``problem`` whose data are ``times`` vectors in order, or the two parts of each."""

    def __init__(self, problem: Problem, times: int) -> None:
        self.problem, self._times = problem, times
        self.lengths = np.full(problem.groups.count, times)
        self._series = problem.data.reshape(len(problem.data), -1, times)

    def at(self, chosen: Array, gamma: Array, noise: float, correlation: float) -> Point:
        state = TemporalSide(Subset(self.problem, chosen), gamma, noise, correlation, self._times)
        return Point(state, correlation)

    def _derivatives(self, point: Point, candidates: Array) -> Derivatives:
        """The metric is the Fisher matrix, leaving out how the eigenvectors of B turn."""
        state = point.state
        assert isinstance(state, TemporalSide)
        wider, k, noise = state.subset.extend(candidates), len(state.mean), state.noise
        groups, (seen, unseen) = wider.groups, state.split(wider)
        squares, outer = dense.abs2(seen).T, np.zeros(seen.shape[1])
        outer[k:] = dense.column_energy(unseen) / noise
        added = dense.correlate(wider.columns[:, k:], state.residual) / noise
        # How the logarithms of the covariance's eigenvalues move with the noise and correlation.
        gains = state.values / state.totals
        moves = np.stack([noise / state.totals, state.power[:, None] * gains * state.value_slopes])
        noise_s, noise_q = state.noise_slopes()
        signal = np.sqrt(state.power)[:, None, None] * state.smoothed
        s = np.append(
            groups.total(dense.matvec(squares, state.gain) + outer),
            [noise_s, moves[1].sum() / self._times],
        )
        q = np.append(
            groups.total(dense.row_energy(np.concatenate([state.scores(), added]))),
            [noise_q, -autoregression.energy_slope(signal, point.correlation)],
        )

        metric = np.empty((len(s), len(s)))
        metric[:-2, :-2] = groups.total_pairs(self._fisher(state, seen, unseen))
        cross = dense.matmul(squares, np.einsum("pt,vpt->pv", gains, moves) / self._times)
        metric[-2, :-2] = metric[:-2, -2] = groups.total(cross[:, 0] + outer)
        metric[-1, :-2] = metric[:-2, -1] = groups.total(cross[:, 1])
        metric[-2:, -2:] = np.einsum("upt,vpt->uv", moves, moves) / self._times
        metric[-2, -2] += max(self.problem.n_rows - len(state.power), 0.0)
        return Derivatives(wider, s, q, metric)

    def _fisher(self, state: TemporalSide, seen: Array, unseen: Array) -> Array:
        """Return the mean of ``|S|^2`` over the eigenvectors of B."""
        bands = (np.log(state.values[0] / state.values) / math.log(BAND)).astype(int)
        outer, k = dense.gram(unseen) / state.noise, len(state.mean)
        fisher = np.zeros((seen.shape[1], seen.shape[1]))
        for band in np.unique(bands):
            inside = bands == band
            value = math.sqrt(np.mean(state.values[inside] ** 2))
            S = dense.gram(seen / np.sqrt(state.power + state.noise / value)[:, None])
            S[k:, k:] += value * outer
            fisher += inside.mean() * dense.abs2(S)
        return fisher

    def undone(self, point: Point) -> Undone:
        """The data are smoothed and then whitened, and their noise is taken to be white still.

        That evens out the strong eigenvectors of B and damps the weak ones. Evening out more of
        them gives more independent vectors but more noise, so the most informative cut is taken.
        """
        problem, state, rho = self.problem, point.state, point.correlation
        values = autoregression.spectrum(rho, self._times)[0]
        cuts = values[0] * CUTS[:, None]
        gains = values / (1.0 + values / cuts) ** 2
        noise_gain, signal_gain = gains.mean(1), (gains * values).mean(1)
        independent = signal_gain**2 / np.mean((gains * values) ** 2, 1)
        strength = HOPE * state.gamma.mean() / state.noise if len(state.gamma) else 1.0
        best = (independent * np.log1p(strength * signal_gain / noise_gain)).argmax()

        smoother = autoregression.precisions(rho, self._times, 1.0 / cuts[best])
        smoothed = smoother.solve(self._series.reshape(1, -1, self._times))
        data: Array = autoregression.whiten(smoothed, rho).reshape(problem.data.shape)
        if data.shape[1] > len(data):
            data = dense.adjoint(dense.triangular_root(dense.adjoint(data)))
        power = dense.energy(data) / problem.n_rows or noise_gain[best]
        noise_unit = float(power / noise_gain[best])
        noise = problem.noise
        if noise is None and independent[best] < MOSTLY_DAMPED:
            innovations = dense.energy(autoregression.whiten(self._series, rho))
            noise = min(state.noise, innovations / (problem.n_rows * np.mean(1.0 / values)))
        plain = replace(
            problem,
            data=data / math.sqrt(power),
            weight=problem.weight * float(independent[best]),
            noise=None if noise is None else max(noise / noise_unit, NOISE_FLOOR),
        )
        return Undone(plain, np.full(problem.groups.count, power / signal_gain[best]), noise_unit)

    def neighbours(self, rows: Array, groups: Groups) -> tuple[Array, Array]:
        series = rows.reshape(-1, self._times)
        return series[:, :-1], series[:, 1:]

    def moments(self, point: Point, mean: Array, scale: Array) -> Moments:
        assert isinstance(point.state, TemporalSide)
        covariance = point.state.covariance()
        mean = autoregression.color(mean, point.correlation)
        return Moments(mean, covariance.diagonal() * scale**2, covariance.scaled(scale))
