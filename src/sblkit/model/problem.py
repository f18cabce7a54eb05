"""The one form in which solvers see every problem."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.linalg.memory import IN_PIECES, require_memory
from sblkit.model.dictionary import DenseDictionary, Dictionary, ScaledDictionary
from sblkit.model.groups import Groups

# A dictionary that is not stored is never gathered into more entries than this (0.5 GB).
MOST_GATHERED = 2**26

# The Cholesky factor of each living dictionary's Gram matrix, for problems that share it.
_FACTORS: WeakKeyDictionary[Dictionary, Array | None] = WeakKeyDictionary()


@dataclass(frozen=True)
class Problem:
    """Minimise ``L = log det C + trace(Z^H C^-1 Z)``, where ``C = A diag(gamma) A^H + noise I``.

    Real or complex data, and one vector or many, differ only in ``data`` and ``weight``.

    Attributes
    ----------
    dictionary : Dictionary
        A, with the columns of each group scaled to a mean squared norm of 1.
    data : ndarray of shape (m, r)
        Z, of the dictionary's type: ``Z Z^H`` is the sample covariance, of mean diagonal 1.
    groups : Groups
    weight : float
        Nats of evidence per unit of L: the number of vectors, halved for real data.
    noise : float or None
        The variance of the white noise; None when it is to be learned.
    n_rows : float
        The number of measurements: less than m after centring, more after `compress`.
    outside : float
        The energy of the data in the ``n_rows - m`` dimensions that no column reaches.
    """

    dictionary: Dictionary
    data: Array
    groups: Groups
    weight: float
    noise: float | None
    n_rows: float
    outside: float = 0.0

    def compress(self) -> "Problem":
        """Return the same problem on n rows if it is tall, so that later work is free of m.

        What is left ``outside`` also shows the noise alone, however few the extra rows.
        """
        m, n = self.dictionary.shape
        matrix, scale = _stored(self.dictionary)
        if m <= n or (m * n > MOST_GATHERED and matrix is None):
            return self
        size = self.dictionary.dtype.itemsize * 2.0 * n * (m + n)
        require_memory(size, f"reducing {m} rows to {n}", IN_PIECES)
        if matrix is None:
            matrix, scale = self.dictionary.columns(np.arange(n)), 1.0
        if self.dictionary not in _FACTORS:
            _FACTORS[self.dictionary] = dense.accurate_cholesky(dense.gram(matrix))
        factor = _FACTORS[self.dictionary]
        if factor is None:
            joint = dense.triangular_root(np.hstack([matrix, self.data]))
            root, data, rest = joint[:n, :n], joint[:n, n:], joint[n:, n:]
        else:
            # The residual is formed, because a difference of energies cancels at high SNR.
            solution, rest = np.zeros((n, 1)), self.data
            for _ in range(2):
                solution = solution + dense.cholesky_solve(factor, dense.correlate(matrix, rest))
                rest = self.data - dense.matmul(matrix, solution)
            root = dense.adjoint(factor)
            data = dense.matmul(root, solution)
        return replace(
            self,
            dictionary=DenseDictionary(np.asfortranarray(root * scale)),
            data=data,
            outside=self.outside + dense.energy(rest),
        )


def _stored(dictionary: Dictionary) -> tuple[Array | None, Array | float]:
    """Return the matrix that holds the dictionary, if one does, and the scale of its columns."""
    # Whitening a dense dictionary gives a dense one, so only scaling can hide it.
    if isinstance(dictionary, ScaledDictionary):
        matrix, scale = _stored(dictionary.base)
        return matrix, scale * dictionary.scale
    return dictionary.matrix if isinstance(dictionary, DenseDictionary) else None, 1.0
