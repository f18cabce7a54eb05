"""The posterior from an m x m factor of the data covariance C, for many active columns."""

import math

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.inference.covariance import DowndatedCovariance
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array


class MeasurementSide(Conditional):
    """See `Conditional`."""

    def __init__(self, subset: Subset, gamma: Array, noise: float) -> None:
        super().__init__(subset, gamma, noise)
        problem, (m, k) = self.problem, subset.columns.shape
        self._deviation = np.sqrt(self.column_gamma)
        spread = self._spread = subset.columns * self._deviation
        C = dense.gram(spread.T).conj()
        dense.diagonal(C)[:] += noise
        factor = dense.accurate_cholesky(C)
        self._inverse: Array | None = None
        self._whitened: Array | None = None
        if factor is None:
            # At high SNR, forming C rounds the noise away. QR works on its square root instead.
            stack = np.vstack([dense.adjoint(spread), math.sqrt(noise) * np.eye(m)])
            basis, root = dense.orthonormalize(stack)
            self._factor, self._whitened = dense.adjoint(root), dense.adjoint(basis[:k])
            white = dense.matmul(self._whitener, problem.data)
            standardized = dense.correlate(self._reach, white)
            self.residual = noise * dense.correlate(self._whitener, white)
        else:
            self._factor, solution = factor, dense.cholesky_solve(factor, problem.data)
            standardized, self.residual = dense.correlate(spread, solution), noise * solution
        self.mean = self._deviation[:, None] * standardized
        self.misfit = dense.energy(self.residual) + problem.outside
        self.cost = (
            dense.log_determinant(self._factor)
            + (problem.n_rows - m) * math.log(noise)
            + dense.energy(standardized)
            + self.misfit / noise
        )

    @property
    def _whitener(self) -> Array:
        """``C^-1/2``, lower triangular."""
        if self._inverse is None:
            self._inverse = dense.invert_lower(self._factor)
        return self._inverse

    @property
    def _reach(self) -> Array:
        """The whitened columns, each times its prior standard deviation."""
        if self._whitened is None:
            self._whitened = dense.lower_matmul(self._whitener, self._spread)
        return self._whitened

    def shares(self) -> tuple[Array, Array]:
        if self._shares is None:
            removed = dense.column_energy(self._reach)
            self._shares = removed, self.covariance().share_left(removed)
        return self._shares

    def regress(self, targets: Array) -> Array:
        white = dense.lower_matmul(self._whitener, targets)
        return self._deviation[:, None] * dense.correlate(self._reach, white)

    def covariance(self) -> DowndatedCovariance:
        noise_reach = math.sqrt(self.noise) * self._whitener
        return DowndatedCovariance(self._deviation, self._reach, noise_reach)

    def precision(self, wider: Subset) -> Array:
        added = dense.lower_matmul(self._whitener, wider.columns[:, len(self.mean) :])
        return dense.gram(np.hstack([self._reach / self._deviation, added]))

    def _scan_s(self) -> Array:
        dictionary = self.problem.dictionary
        m, n = dictionary.shape
        s = np.zeros(n)
        if len(self.mean) < n:
            rows = dense.adjoint(self._whitener)
            for part in dense.chunks(m, n):
                s += dense.row_energy(dictionary.correlate(rows[:, part]))
        return s
