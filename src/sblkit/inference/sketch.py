"""Signal that no single column can claim: spread over all of them, or between two that are alike.

Both kinds are found from a few columns of S, at the cost of one thin product with the dictionary.
The columns are chosen by the data, so the answers do not depend on the order of rows or columns.
"""

import math
from typing import Any

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# How many columns of S are computed.
WIDTH = 10

# Columns are twins when their sketches correlate above this.
TWINS = 0.99

# Columns are sorted by their sketch, and compared with those up to this many places on.
REACH = 48

# At most this many pairs are examined in full; a dictionary with more is coherent throughout.
MOST_PAIRS = 512

# An estimate of the information in a background keeps at least this share when noise is learned.
LEAST_INFORMATION = 0.01


def beyond_noise(fisher: Any, s: Any, spare: Any) -> Any:
    """Return the part of a background's information that white noise could not imitate."""
    return np.maximum(fisher - s * s / spare, LEAST_INFORMATION * fisher)


class Sketch:
    """The columns of S for the inactive columns that the residual favours least.

    They are blind to the residual, so twins whose difference makes it up look the same to them.
    """

    def __init__(self, state: Conditional) -> None:
        self.state, problem = state, state.problem
        self._s, self._q = state.scan_s(), state.scan_q()
        outside = self._s > 0
        outside[state.subset.chosen] = False
        self._outside = outside.nonzero()[0]
        theta = self._q[self._outside] / self._s[self._outside]
        least = np.argpartition(theta, min(WIDTH, len(theta)) - 1)[:WIDTH]
        least = self._outside[least][np.argsort(theta[least], kind="stable")]
        probes = problem.groups.members(least)[:WIDTH]
        self._rows = np.zeros((len(self._outside), 0))
        self._own = 0.0
        if len(probes):
            rows = problem.dictionary.correlate(state.solve(problem.dictionary.columns(probes)))
            self._own = float(rows[probes, np.arange(len(probes))].real.sum())
            self._rows = rows[problem.groups.members(self._outside)]

    def background(self) -> float:
        """Return the evidence, in standard deviations, for one small variance on every column."""
        if self._own <= 0:
            return 0.0
        s, q = float(self._s[self._outside].sum()), float(self._q[self._outside].sum())
        fisher = s * dense.energy(self._rows) / self._own
        if self.state.problem.noise is None:
            fisher = beyond_noise(fisher, s, self.state.noise_slopes()[0])
        return (q - s) * math.sqrt(self.state.problem.weight / fisher)

    def differences(self) -> tuple[Array, Array, Array]:
        """Return (p, 2) pairs of twins, and s and q of what tells the two of each pair apart."""
        state, dictionary = self.state, self.state.problem.dictionary
        pairs = self._twins()
        if not len(pairs):
            return pairs, np.zeros(0), np.zeros(0)
        first, second = dictionary.columns(pairs[:, 0]), dictionary.columns(pairs[:, 1])
        overlap = np.einsum("ij,ij->j", state.solve(second).conj(), first)
        difference = first - second * (overlap / self._s[pairs[:, 1]])
        s = np.einsum("ij,ij->j", difference.conj(), state.solve(difference)).real
        q = dense.row_energy(dense.correlate(difference, state.residual)) / state.noise**2
        distinct = s > dense.EPSILON * self._s[pairs[:, 0]]
        return pairs[distinct], s[distinct], q[distinct]

    def _twins(self) -> Array:
        problem = self.state.problem
        if problem.groups.largest > 1 or len(self._outside) < 2:
            return np.zeros((0, 2), np.intp)
        length = np.sqrt(dense.row_energy(self._rows))
        rows = self._rows / np.where(length > 0, length, np.inf)[:, None]
        order = np.argsort(np.abs(rows[:, 0]))
        rows = rows[order]
        found, likeness = [], []
        for start in range(0, len(rows) - 1, REACH):
            near = rows[start : start + 2 * REACH]
            alike = np.abs(dense.matmul(near, dense.adjoint(near[:REACH])))
            np.fill_diagonal(alike, 0.0)
            best = alike.max(0)
            i = (best > TWINS).nonzero()[0]
            found.append(start + np.stack([i, alike[:, i].argmax(0)], 1))
            likeness.append(best[i])
        closest = np.argsort(-np.concatenate(likeness), kind="stable")[:MOST_PAIRS]
        return self._outside[order[np.concatenate(found)[closest]]]
