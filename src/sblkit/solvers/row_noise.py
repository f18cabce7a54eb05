"""Learn a noise variance for each row while the variances of the coefficients are held.

In whitened rows, the gradient of the cost in the logarithm of a row's variance is ``s - q``:
s is the share of that row which the fit leaves free, and q is the energy of its residual.

Few vectors say little about one row, so the variances have a common inverse-gamma prior, whose
level and strength are learned too. Rows that are alike then share what they know.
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

# Later steps go half way, since with few rows the prior and the variances can chase each other.
WHOLE_STEPS = 4

# The prior is learned in this many updates, from no strength. By then it has either settled, or is
# so strong that the variances are as good as equal.
PRIOR_UPDATES = 12

# A trend needs the logarithms of the rows' signals to have a sum of squares well above this.
FLAT_TREND = 1.0


class RowNoise(NamedTuple):
    """What stays the same while the variances of the rows are learned.

    Attributes
    ----------
    data : ndarray of shape (m, r)
        Z, in the caller's units: ``Z Z^H`` is the sample covariance.
    floor : ndarray of shape (m,)
    weight : float
        As in `Problem`.
    intercept : bool
    tol : float
        The relative change in a variance, times the share of its row that is free, that is small.
    """

    data: Array
    floor: Array
    weight: float
    intercept: bool
    tol: float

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
        return (1.0 - leverage).clip(dense.EPSILON), dense.row_energy(state.residual)

    def refine(self, spread: Array, variances: Array) -> tuple[Array, bool]:
        """Apply MacKay's rule, given the (m, k) active columns times their prior deviations.

        Returns the new variances, and whether the old ones were optimal to ``tol`` already.
        """
        signal, given = dense.row_energy(spread), variances
        for step in range(STEPS):
            s, q = self._slopes(spread, variances)
            own = np.maximum(variances * q / s, self.floor)
            unit = _trend(own, signal, s)
            following = np.maximum(unit * _pooled(own / unit, s, self.weight), self.floor)
            if self._is_near(following, variances, s):
                break
            variances = following if step < WHOLE_STEPS else np.sqrt(variances * following)
        else:
            following = variances
        return following, self._is_near(following, given, s)

    def _is_near(self, new: Array, old: Array, free: Array) -> bool:
        return bool((free * np.abs(new / old - 1.0)).max() <= self.tol)


def _trend(own: Array, signal: Array, free: Array) -> Array:
    """Return the power of each row's ``signal``, from 0 to 1, that its noise follows best.

    It is 1 where the rows differ only in their units.
    """
    reached = signal > 0
    if not reached.any():
        return np.ones(len(own))
    say, size = free * reached, np.log(np.where(reached, signal, 1.0))
    size = reached * (size - np.average(size, weights=say))
    slope = dense.inner(say * size, np.log(own)) / (dense.inner(say * size, size) + FLAT_TREND)
    return np.exp(min(max(slope, 0.0), 1.0) * size)


def _pooled(own: Array, free: Array, weight: float) -> Array:
    """Return the posterior means of the variances, given each row's ``own`` estimate.

    A mean, unlike a mode, takes no row to be quieter than the data can show.
    """
    evidence, strength, modes = weight * free, 0.0, own
    for _ in range(PRIOR_UPDATES):
        say = evidence / (evidence + strength)
        level = np.sum(say * own / modes) / np.sum(say / modes)
        modes = say * own + (1.0 - say) * level
        # MacKay's rule again: the prior's variance is the scatter over the degrees of freedom.
        scatter = 2.0 * np.sum(level / modes - 1.0 - np.log(level / modes))
        strength = say.sum() / max(scatter, dense.EPSILON)
    return modes / (1.0 - say / weight)
