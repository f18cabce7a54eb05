"""The posterior from a k x k factor, for fewer active columns than rows.

The matrix factored is ``B = I + D A^H A D`` with ``D = sqrt(gamma / noise)``. Its eigenvalues are
at least 1, and its inverse is the posterior covariance in units of the prior.
"""

import math

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.inference.covariance import Covariance, RootCovariance
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# A difference that falls below this share of its terms is recomputed as a sum of squares.
CANCELLED = 1e-6

# Scores are products with the residual over the noise variance. Below this variance, the rounding
# in the residual would swamp them for columns that the active ones span.
REFINE_BELOW = 1e-9


class CoefficientSide(Conditional):
    """See `Conditional`."""

    def __init__(self, subset: Subset, gamma: Array, noise: float) -> None:
        super().__init__(subset, gamma, noise)
        problem, columns = self.problem, subset.columns
        d = self._d = np.sqrt(self.column_gamma / noise)[:, None]
        B = subset.gram() * d
        B *= d.T
        dense.diagonal(B)[:] += 1.0
        factor = dense.accurate_cholesky(B)
        self._basis: Array | None = None
        if factor is None:
            # Collinear columns at high SNR: the Gram matrix has lost what tells them apart.
            basis, root = dense.orthonormalize(np.vstack([columns * d.T, np.eye(len(d))]))
            factor, self._basis = dense.adjoint(root), basis[: len(columns)]
        self._factor = factor
        self._inverses: tuple[Array, Array] | None = None
        standardized, self.residual = self._regress(problem.data)
        if noise < REFINE_BELOW:
            standardized, self.residual = self._refined(standardized, self.residual)
        self.mean = d * standardized
        self.misfit = dense.energy(self.residual) + problem.outside
        self.cost = (
            problem.n_rows * math.log(noise)
            + dense.log_determinant(factor)
            + (self.misfit + dense.energy(standardized)) / noise
        )

    def _regress(self, targets: Array) -> tuple[Array, Array]:
        """Return ``D^-1`` times the posterior mean for ``targets``, and their residual."""
        columns, d = self.subset.columns, self._d
        if self._basis is None:
            solution = dense.cholesky_solve(self._factor, d * dense.correlate(columns, targets))
        else:
            solution = dense.correlate(self._invert()[0], dense.correlate(self._basis, targets))
        return solution, targets - dense.matmul(columns, d * solution)

    def _refined(self, solution: Array, residual: Array) -> tuple[Array, Array]:
        """Take a step of iterative refinement, on the residual as well as on the solution."""
        correction, residual = self._regress(residual)
        shrinkage = dense.cholesky_solve(self._factor, solution)
        residual += dense.matmul(self.subset.columns, self._d * shrinkage)
        return solution + correction - shrinkage, residual

    def _invert(self) -> tuple[Array, Array]:
        """Return the inverses of the factor and of B."""
        if self._inverses is None:
            inverse = dense.invert_lower(self._factor)
            self._inverses = inverse, dense.lower_gram(inverse)
        return self._inverses

    def _explained(self, added: Array, cross: Array) -> Array:
        """Return E, with ``noise S = added^H added - E^H E``, given ``cross = A^H added``."""
        if self._basis is None:
            return dense.lower_matmul(self._invert()[0], self._d * cross)
        return dense.correlate(self._basis, added)

    def _unexplained(self, added: Array) -> Array:
        """Return U, with ``noise S = U^H U``: slower than `_explained`, but it cannot cancel."""
        return np.vstack(self._regress(added))

    def shares(self) -> tuple[Array, Array]:
        if self._shares is not None:
            return self._shares
        inverse = self._invert()[1]
        left = inverse.diagonal().real
        removed = 1.0 - left
        if removed.min(initial=1.0) < CANCELLED:
            weak = np.flatnonzero(removed < CANCELLED)
            unexplained = self._unexplained(dense.take_columns(self.subset.columns, weak))
            removed[weak] = dense.column_energy(unexplained) * self._d[weak, 0] ** 2
        self._shares = removed, left
        return self._shares

    def regress(self, targets: Array) -> Array:
        return self._d * self._regress(targets)[0]

    def covariance(self) -> Covariance:
        return RootCovariance(self._invert()[0] * np.sqrt(self.column_gamma))

    def precision(self, wider: Subset) -> Array:
        inverse_factor, inverse = self._invert()
        scale = self.column_gamma**-0.5
        active = inverse * scale
        active *= -scale[:, None]
        dense.diagonal(active)[:] = self.shares()[0] / self.column_gamma
        if wider is self.subset:
            return active
        explained, outer = self._against(wider)
        cross = dense.correlate(inverse_factor, explained) / (self._d * self.noise)
        return dense.hermitian_blocks(active, cross, outer)

    def added_precision(self, wider: Subset) -> Array:
        return self._against(wider)[1]

    def _against(self, wider: Subset) -> tuple[Array, Array]:
        """Return `_explained` and S for the columns that ``wider`` adds."""
        k = len(self.mean)
        gram, added = wider.gram(), wider.columns[:, k:]
        explained = self._explained(added, gram[:k, k:])
        outer = gram[k:, k:] - dense.gram(explained)
        if (outer.diagonal().real < CANCELLED * gram.diagonal()[k:].real).any():
            outer = dense.gram(self._unexplained(added))
        return explained, outer / self.noise

    def _scan_s(self) -> Array:
        dictionary, basis = self.problem.dictionary, self._basis
        m, n = dictionary.shape
        if basis is None:
            whitened = self._invert()[0] * self._d.T
            basis = dense.lower_matmul(whitened.conj(), self.subset.columns.T).T
        s = dictionary.energy.copy()
        for part in dense.chunks(basis.shape[1], n):
            s -= dense.row_energy(dictionary.correlate(basis[:, part]))
        cancelled = s < CANCELLED * dictionary.energy
        cancelled[self.subset.indices()] = False
        if cancelled.any():
            index = np.flatnonzero(cancelled)
            for part in dense.chunks(len(index), m):
                added = dictionary.columns(index[part])
                s[index[part]] = dense.column_energy(self._unexplained(added))
        return s / self.noise
