"""The evidence from inner products alone, with the noise variance maximised out.

For real data and one measurement vector, the Gram matrix of ``[A, y]`` holds all that matters,
however many rows there are. With ``snr = gamma / noise`` and ``C = I + A diag(snr) A^T``, the best
noise variance is ``y^T C^-1 y / m``, and the cost is ``log det C + m log(y^T C^-1 y)``.
"""

import math
from typing import NamedTuple

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# A Gram matrix is rounded at 1e-16, so up to this snr every s keeps about four digits.
LARGEST_SNR = 1e11

# Added to the energy of y, so that a perfect fit leaves a positive pivot.
LEAST_MISFIT = 1e-13


class GramState(NamedTuple):
    """The columns ``chosen`` with their ``snr``, and all other variances zero.

    Attributes
    ----------
    gram : ndarray of shape (n + 1, n + 1)
        Of ``[A, y]``, C-ordered, with no diagonal entry above 1.
    n_rows : float
    chosen, snr : ndarray of shape (k,)
    rows : ndarray of shape (k + 1, n + 1)
        The rows of ``gram`` that belong to the chosen columns and y.
    factor : ndarray of shape (k + 1, k + 1)
        The Cholesky factor of their Gram matrix, with ``1 / snr`` added to its diagonal.
    cost : float
    """

    gram: Array
    n_rows: float
    chosen: Array
    snr: Array
    rows: Array
    factor: Array
    cost: float

    def posterior(self) -> tuple[Array, Array]:
        """Return the mean, and a lower triangular R whose ``R^T R`` is covariance over noise."""
        root = dense.invert_lower(self.factor[:-1, :-1])
        return dense.matvec(root.T, self.factor[-1, :-1]), root

    def fitted(self) -> float:
        """Return the number of measurements that the coefficients use up."""
        left = dense.column_energy(dense.invert_lower(self.factor[:-1, :-1]))
        return len(self.snr) - float((left / self.snr).sum())

    def log_determinant(self) -> float:
        """Return ``log det C``."""
        return float(np.log(self.factor.diagonal()[:-1] ** 2 * self.snr).sum())


def condition_gram(gram: Array, n_rows: float, chosen: Array, snr: Array) -> GramState | None:
    """Return the state at these variances, or None if rounding prevents it."""
    index = np.concatenate((chosen, (len(gram) - 1,)))
    rows = gram.take(index, 0)
    block = rows.take(index, 1)
    dense.diagonal(block)[:-1] += 1 / snr
    block[-1, -1] += LEAST_MISFIT
    factor = dense.cholesky(block)
    if factor is None:
        return None
    pivots = factor.diagonal() ** 2
    cost = float(np.log(pivots[:-1] * snr).sum()) + n_rows * math.log(pivots[-1])
    return GramState(gram, n_rows, chosen, snr, rows, factor, cost)
