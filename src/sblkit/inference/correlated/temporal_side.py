"""The exact posterior when each row of x is an AR(1) series and the noise is white.

The data then have covariance ``(A G A^H) ⊗ B + noise I``. In the singular vectors of ``A G^1/2``
they fall apart into p series, each AR(1) of variance d plus white noise, and smoothing one is a
tridiagonal solve. Traces need only the eigenvalues of B. So all the work is linear in T.
"""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import svd

from sblkit.inference.conditional import Conditional
from sblkit.inference.correlated.temporal_covariance import TemporalCovariance, share_left
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model import autoregression

# The rounding error in the energy of a column's projection, as a share of its own.
ROUNDING = 1e-13

# Divided by a noise below this, what rounding leaves of the data in the basis spoils the scores.
FAINT_NOISE = 1e-8


class TemporalSide(Conditional):
    """See `Conditional`. The problem's data hold the T vectors in order, or their two parts.

    ``mean`` is that of the innovations of x, and ``residual`` is filtered to match, so that the
    scores and slopes keep their meaning.

    Attributes
    ----------
    basis : ndarray of shape (m, p)
    power : ndarray of shape (p,)
        d, the prior variance of the signal along each column of the basis.
    smoothed : ndarray of shape (p, 1 or 2, T)
        The posterior mean of that signal, over d.
    values, value_slopes : ndarray of shape (T,)
        As `autoregression.spectrum` returns them.
    totals : ndarray of shape (p, T)
        The eigenvalues of the data's covariance.
    """

    def __init__(
        self, subset: Subset, gamma: Array, noise: float, correlation: float, times: int
    ) -> None:
        super().__init__(subset, gamma, noise)
        self.correlation, self.times, data = correlation, times, self.problem.data
        self._deviation = np.sqrt(self.column_gamma)
        spread = subset.columns * self._deviation
        self.basis, singular, adjoint = svd(spread, full_matrices=False, check_finite=False)
        self._modes, self.power = dense.adjoint(adjoint), singular**2
        seen = dense.correlate(self.basis, data)
        self._unseen = data - dense.matmul(self.basis, seen)
        if noise < FAINT_NOISE:
            self._unseen -= dense.matmul(self.basis, dense.correlate(self.basis, self._unseen))

        precisions = autoregression.precisions(correlation, times, self.power / noise)
        self.smoothed = precisions.solve(self._series(seen)) / noise
        innovations = autoregression.whiten(self.smoothed, correlation)
        self._innovations = innovations.reshape(seen.shape)
        standardized = singular[:, None] * self._innovations
        self.mean = self._deviation[:, None] * dense.matmul(self._modes, standardized)
        errors = noise * autoregression.whiten_adjoint(innovations, correlation)
        self.misfit = dense.energy(self._unseen) + dense.energy(errors)
        self.values, self.value_slopes = autoregression.spectrum(correlation, times)
        self.totals = self.power[:, None] * self.values + noise
        self.cost = (
            (self.problem.n_rows - len(singular)) * math.log(noise)
            + float(np.log(self.totals).sum()) / times
            + dense.energy(standardized)
            + self.misfit / noise
        )

    def _series(self, rows: Array) -> Array:
        return rows.reshape(len(rows), rows.shape[1] // self.times, self.times)

    @cached_property
    def residual(self) -> Array:  # type: ignore[override]
        unseen = autoregression.color_adjoint(self._series(self._unseen), self.correlation)
        seen = dense.matmul(self.basis, self.noise * self._innovations)
        return seen + unseen.reshape(seen.shape)

    @cached_property
    def gain(self) -> Array:
        """What a unit column along each of the basis adds to s."""
        return (self.values / self.totals).mean(1)

    def shares(self) -> tuple[Array, Array]:
        if self._shares is None:
            removed = dense.matvec(dense.abs2(self._modes), self.power * self.gain)
            self._shares = removed, share_left(self._modes, (self.noise / self.totals).mean(1))
        return self._shares

    def covariance(self) -> TemporalCovariance:
        return TemporalCovariance(
            self._deviation,
            self._modes,
            self.power / self.noise,
            self.noise * self.gain,
            self.correlation,
            self.times,
        )

    def split(self, wider: Subset) -> tuple[Array, Array]:
        """Return an extension's coordinates in the basis, and what the added columns leave."""
        added = wider.columns[:, len(self.mean) :]
        seen = dense.correlate(self.basis, added)
        active = np.sqrt(self.power)[:, None] * dense.adjoint(self._modes) / self._deviation
        return np.hstack([active, seen]), added - dense.matmul(self.basis, seen)

    def precision(self, wider: Subset) -> Array:
        (seen, unseen), k = self.split(wider), len(self.mean)
        S = dense.gram(seen * np.sqrt(self.gain)[:, None])
        S[k:, k:] += dense.gram(unseen) / self.noise
        return S

    def regress(self, targets: Array) -> Array:
        seen = (np.sqrt(self.power) * self.gain)[:, None] * dense.correlate(self.basis, targets)
        return self._deviation[:, None] * dense.matmul(self._modes, seen)

    def _scan_s(self) -> Array:
        dictionary = self.problem.dictionary
        seen, s = np.zeros((2, dictionary.shape[1]))
        for part in dense.chunks(len(self.power), len(s)) if len(self.power) else ():
            squares = dense.abs2(dictionary.correlate(self.basis[:, part]))
            seen += squares.sum(1)
            s += dense.matvec(squares, self.gain[part])
        # Where this difference cancels, s comes out too small, which only makes a candidate.
        unseen = dictionary.energy * (1.0 - ROUNDING) - seen
        return s + unseen.clip(0.0) / self.noise
