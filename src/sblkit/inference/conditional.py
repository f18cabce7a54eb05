"""What solvers may ask of the posterior at one value of gamma and the noise.

With ``S = A^H C^-1 A`` and ``Q = A^H C^-1 Z``, every derivative of the cost is a group sum:
``s = diag(S)`` is what the model expects of a column, ``q = diag(Q Q^H)`` is what the data show,
and the gradient is ``s - q``.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from sblkit.inference.covariance import Covariance
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array


class Curvature(NamedTuple):
    """Derivatives over the g groups of ``subset``. The Hessian is ``2 information - fisher``."""

    subset: Subset
    s: Array
    q: Array
    fisher: Array
    information: Array


class Conditional(ABC):
    """The posterior given ``gamma`` on ``subset``, zero elsewhere, and the ``noise`` variance.

    Attributes
    ----------
    gamma : ndarray of shape (g,)
        Positive variances, one for each group of the subset.
    cost : float
        L, as defined in `Problem`.
    mean : ndarray of shape (k, r)
        The posterior mean of the subset's coefficients, for each column of the data.
    residual : ndarray of shape (m, r)
    misfit : float
        The energy of the residual, over all of the problem's rows.
    """

    cost: float
    mean: Array
    residual: Array
    misfit: float

    def __init__(self, subset: Subset, gamma: Array, noise: float) -> None:
        self.subset, self.gamma, self.noise = subset, gamma, noise
        self.problem = subset.problem
        self.column_gamma = subset.groups.spread(gamma)
        self._shares: tuple[Array, Array] | None = None
        self._slopes: tuple[Array, Array] | None = None
        self._noise_slopes: tuple[float, float] | None = None
        self._left_out: tuple[Array, Array] | None = None
        self._all_q: Array | None = None
        self._all_s: Array | None = None

    @abstractmethod
    def shares(self) -> tuple[Array, Array]:
        """Return, per active column, the shares of its variance that the data remove and leave.

        They are ``gamma s`` and ``1 - gamma s``, each computed so that it is accurate when tiny.
        """

    @abstractmethod
    def covariance(self) -> Covariance:
        """Return the posterior covariance of the active columns."""

    @abstractmethod
    def precision(self, wider: Subset) -> Array:
        """Return S over the columns of an extension of the subset."""

    @abstractmethod
    def regress(self, targets: Array) -> Array:
        """Return the (k, c) posterior mean that the (m, c) ``targets`` would give as data."""

    @abstractmethod
    def _scan_s(self) -> Array:
        """Return s for every column of the dictionary; the active ones may be inaccurate."""

    def scores(self) -> Array:
        """Return Q for the active columns."""
        return self.mean / self.column_gamma[:, None]

    def slopes(self) -> tuple[Array, Array]:
        """Return s and q for the active groups."""
        if self._slopes is None:
            total, q = self.subset.groups.total, dense.row_energy(self.scores())
            self._slopes = total(self.shares()[0]) / self.gamma, total(q)
        return self._slopes

    def leave_out(self) -> tuple[Array, Array]:
        """Return s and q as they would be without each active group, along its principal axes.

        There is one entry per active column. A group's terms in the cost are sums over them.
        """
        if self._left_out is not None:
            return self._left_out
        groups, (removed, left), scores = self.subset.groups, self.shares(), self.scores()
        if groups.count < len(left):
            scale = self.column_gamma**-0.5
            relative = self.covariance().scaled(scale).block(np.arange(len(left)))
            left, scores = groups.diagonalize(relative, scores)
            # No share can be left that is less than the noise's share of the group's power.
            least = self.noise / (self.noise + groups.spread(self.gamma * groups.sizes))
            left = np.clip(left, least, 1.0)
            removed = 1.0 - left
        self._left_out = removed / (left * self.column_gamma), dense.row_energy(scores) / left**2
        return self._left_out

    def solve(self, targets: Array) -> Array:
        """Return ``C^-1 targets``."""
        return (targets - dense.matmul(self.subset.columns, self.regress(targets))) / self.noise

    def scan_scores(self) -> Array:
        """Return Q for every column, at the cost of one product with the dictionary."""
        scores = self.problem.dictionary.correlate(self.residual / self.noise)
        scores[self.subset.indices()] = self.scores()
        return scores

    def scan_q(self) -> Array:
        """Return q for every group."""
        if self._all_q is None:
            self._all_q = self.problem.groups.total(dense.row_energy(self.scan_scores()))
        return self._all_q

    def scan_s(self) -> Array:
        """Return s for every group, at the cost of up to min(k, m) products."""
        if self._all_s is None:
            s = self._scan_s()
            s[self.subset.indices()] = self.shares()[0] / self.column_gamma
            self._all_s = self.problem.groups.total(s)
        return self._all_s

    def noise_slopes(self) -> tuple[float, float]:
        """Return s and q for the logarithm of the noise variance.

        The first is the number of measurements that the coefficients leave unexplained.
        """
        if self._noise_slopes is None:
            spare = self.problem.n_rows - len(self.mean) + float(self.shares()[1].sum())
            self._noise_slopes = max(spare, dense.EPSILON), self.misfit / self.noise
        return self._noise_slopes

    def prospects(self, candidates: Array) -> tuple[Subset, Array, Array, Array]:
        """Return the subset with inactive ``candidates``, and their s, q and Fisher matrix."""
        wider, groups = self.subset.extend(candidates), self.problem.groups.select(candidates)
        S = self.added_precision(wider)
        Q = dense.correlate(wider.columns[:, len(self.mean) :], self.residual)
        s, q = groups.total(S.diagonal().real), groups.total(dense.row_energy(Q)) / self.noise**2
        return wider, s, q, groups.total_pairs(dense.abs2(S))

    def added_precision(self, wider: Subset) -> Array:
        """Return the block of `precision` for the added columns."""
        k = len(self.mean)
        return self.precision(wider)[k:, k:]

    def curvature(self, candidates: Array) -> Curvature:
        """Return the derivatives over the active groups followed by inactive ``candidates``."""
        wider = self.subset.extend(candidates)
        groups, k = wider.groups, len(self.mean)
        S, Q = self.precision(wider), self.scores()
        if len(candidates):
            outer = dense.correlate(wider.columns[:, k:], self.residual) / self.noise
            Q = np.concatenate([Q, outer])
        information = dense.matmul(Q.conj(), Q.T)
        information *= S
        return Curvature(
            wider,
            groups.total(S.diagonal().real),
            groups.total(dense.row_energy(Q)),
            groups.total_pairs(dense.abs2(S)),
            groups.total_pairs(information.real),
        )

    def full_gamma(self) -> Array:
        """Return the variance of every group, zeros included."""
        gamma = np.zeros(self.problem.groups.count)
        gamma[self.subset.chosen] = self.gamma
        return gamma

    def full_mean(self) -> Array:
        """Return the (n, r) mean of every coefficient, zeros included."""
        mean = np.zeros((self.problem.dictionary.shape[1], self.mean.shape[1]), self.mean.dtype)
        mean[self.subset.indices()] = self.mean
        return mean
