"""What the cost would be if an inactive column took the place of a similar active one."""

from typing import NamedTuple

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# A column can stand in for another only if they share this much of their whitened energy.
ALIKE = 0.35


class Exchanges(NamedTuple):
    """Pairs of an active column, by its position in the subset, and an inactive ``column``.

    ``s`` and ``q`` are the inactive column's, once the active one has left.
    """

    position: Array
    column: Array
    s: Array
    q: Array


def exchanges(state: Conditional) -> Exchanges:
    """Return every pair of columns alike enough to matter. Groups have none."""
    problem, dictionary = state.problem, state.problem.dictionary
    m, n = dictionary.shape
    s = state.scan_s()
    found = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0), np.zeros(0))]
    if problem.groups.count == n and len(state.gamma):
        explained = s * state.noise < (1.0 - ALIKE) * dictionary.energy
        explained[state.subset.chosen] = False
        near = explained.nonzero()[0]
        variance = state.gamma * state.shares()[1]
        for part in dense.chunks(len(near), m) if len(near) else ():
            index = near[part]
            columns = dictionary.columns(index)
            overlap = state.regress(columns)
            regained = dense.abs2(overlap) / variance[:, None]
            i, j = (regained > s[index] * (ALIKE / (1.0 - ALIKE))).nonzero()
            scores = dense.correlate(columns, state.residual)[j] / state.noise
            scores += (overlap[i, j].conj() / variance[i])[:, None] * state.mean[i]
            found.append((i, index[j], s[index[j]] + regained[i, j], dense.row_energy(scores)))
    return Exchanges(*map(np.concatenate, zip(*found, strict=True)))
