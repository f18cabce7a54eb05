"""Learn a noise variance for each row while the variances of the coefficients are held.

In whitened rows, the gradient of the cost in the logarithm of a row's variance is ``s - q``:
s is the share of that row which the fit leaves free, and q is the energy of its residual.
"""

from typing import NamedTuple

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import DenseDictionary
from sblkit.model.groups import Singletons
from sblkit.model.noise import Whitener
from sblkit.model.problem import Problem

# More steps than this are wasted on a gamma that is about to change.
STEPS = 20


class RowNoise(NamedTuple):
    """What stays the same while the variances of the rows are learned.

    Attributes
    ----------
    data : ndarray of shape (m, r)
        Z, in the caller's units: ``Z Z^H`` is the sample covariance.
    floor : ndarray of shape (m,)
    pull : float
        Added to every q. At one over the weight of the data, it turns the most likely variance
        into its posterior mean, so that no row is taken to be quieter than the data can show.
    intercept : bool
    """

    data: Array
    floor: Array
    pull: float
    intercept: bool

    def _slopes(self, spread: Array, variances: Array) -> tuple[Array, Array]:
        m, k = spread.shape
        whitener = Whitener.from_variances(variances)
        if self.intercept:
            whitener = whitener.centering(m)
        columns, data = whitener(spread), whitener(self.data)
        kind = np.result_type(columns, data)
        dictionary, rows = DenseDictionary(columns.astype(kind)), m - self.intercept
        problem = Problem(dictionary, data.astype(kind), Singletons(k), 1.0, 1.0, rows)
        state = condition(Subset(problem, np.arange(k)), np.ones(k), 1.0)
        leverage = state.covariance().variance_of(columns) + 1.0 / (variances * whitener.count)
        return (1.0 - leverage).clip(dense.EPSILON), dense.row_energy(state.residual) + self.pull

    def refine(self, spread: Array, variances: Array, tol: float) -> tuple[Array, bool]:
        """Apply MacKay's rule, given the (m, k) active columns times their prior deviations.

        Returns the new variances, and whether the old ones were optimal to ``tol`` already.
        """
        for step in range(STEPS):
            s, q = self._slopes(spread, variances)
            following = np.maximum(variances * q / s, self.floor)
            error = float((s * np.abs(following / variances - 1.0)).max())
            if error <= tol:
                return following, step == 0
            variances = following
        return variances, False
