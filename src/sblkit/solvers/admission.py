"""Choose the columns that are worth a place in the working set."""

import math

import numpy as np

from sblkit.inference.conditional import Conditional, Curvature
from sblkit.linalg.dense import Array
from sblkit.model.problem import Problem

# Of two candidates whose whitened columns correlate above 0.6, only the better one enters.
RIVALRY = 0.6**2

# Bounds on the length of the shortlist, which grows when its members crowd each other out.
SHORTEST, LONGEST = 16, 256

# They do if there are more than this many for each that can enter.
CROWD = 4

# An exact scan of s is made at every step while it takes fewer multiplications than this.
CHEAP_SCAN = 5e5

# An estimated s may be this much too large, so the shortlist reaches that far below the bar.
SCREEN_MARGIN = 0.95


def entry_gain(theta: Array) -> Array:
    """Return the fall in cost when one column with ``q / s = theta`` enters alone."""
    theta = np.maximum(theta, 1.0)
    return theta - 1.0 - np.log(theta)


def entry_bar(gain: float) -> float:
    """Return the theta whose `entry_gain` is ``gain``."""
    theta = 1.0 + math.sqrt(2.0 * gain) + gain
    for _ in range(3):
        theta = 1.0 + gain + math.log(theta)
    return theta if gain > 1.0 else 1.0 + math.sqrt(2.0 * gain)


def unrivalled(affinity: Array, rivalry: float = RIVALRY) -> Array:
    """Mark the items, given best first with their squared inner products, that lead their kind."""
    size = np.sqrt(affinity.diagonal())
    rivals = affinity >= (rivalry * size)[:, None] * size
    return rivals.argmax(1) == np.arange(len(size))


def ratio(q: Array, s: Array) -> Array:
    """Return ``q / s``, and 0 for columns of zeros."""
    return q / np.where(s > 0, s, np.inf)


class Scout:
    """Ranks the inactive groups by ``q / s``.

    A scan of q takes one product with the dictionary and a scan of s takes k. So between exact
    scans, s is estimated: each group keeps its last known share of ``trace(C^-1)``.

    Attributes
    ----------
    exact : bool
        Whether the last shortlist came from an exact s.
    """

    def __init__(self, problem: Problem, length: int = SHORTEST, rivalry: float = RIVALRY) -> None:
        self._share = problem.groups.total(problem.dictionary.energy) / problem.n_rows
        self._length, self._rivalry = length, rivalry
        self.exact = False

    def shortlist(self, state: Conditional, bar: float, exact: bool = False) -> Curvature:
        """Return the derivatives over the active groups and the `candidates`."""
        candidates = self.candidates(state, bar, exact)
        curvature = state.curvature(candidates)
        self.correct(state, candidates, curvature.s[len(state.gamma) :])
        return curvature

    def candidates(self, state: Conditional, bar: float, exact: bool = False) -> Array:
        """Return the best of the inactive groups with ``q / s > bar``, best first."""
        problem, (k, r) = state.problem, state.mean.shape
        m, n = problem.dictionary.shape
        trace = state.noise_slopes()[0] / state.noise
        self.exact = exact or k <= 2 * r or min(k, m) * m * n < CHEAP_SCAN
        if self.exact:
            self._share = state.scan_s() / trace
        theta = ratio(state.scan_q(), self._share * trace)
        theta[state.subset.chosen] = 0.0
        candidates = (theta > (bar if self.exact else bar * SCREEN_MARGIN)).nonzero()[0]
        length = max(1, max(self._length, k) * problem.groups.count // n)
        if len(candidates) > length:
            candidates = candidates[np.argpartition(-theta[candidates], length)[:length]]
        return candidates[np.argsort(-theta[candidates], kind="stable")]

    def correct(self, state: Conditional, candidates: Array, s: Array) -> None:
        """Replace the estimates for ``candidates`` by their exact ``s``."""
        if not self.exact:
            self._share[candidates] = s * state.noise / state.noise_slopes()[0]

    def entrants(self, fisher: Array, eligible: Array) -> Array:
        """Return the ``eligible`` candidates without a better rival in their Fisher matrix."""
        positions = eligible.nonzero()[0]
        if len(positions) < 2:
            return positions
        winners = positions[unrivalled(fisher[positions][:, positions], self._rivalry)]
        if len(positions) >= self._length > CROWD * len(winners):
            self._length = min(2 * self._length, LONGEST)
        return winners
