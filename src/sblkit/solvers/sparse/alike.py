"""Measurement vectors that repeat one signal.

The model takes each vector for fresh evidence of which columns matter. If they all show the same
signal, any support that fits one fits the rest, and seems to be confirmed many times over.
"""

import math
from dataclasses import replace

import numpy as np

from sblkit.inference.condition import condition_on
from sblkit.inference.conditional import Conditional
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# An answer that uses up the first share of the rows is suspect if what it leaves is alike in all
# vectors too. Beyond the second share it could fit that as well, and is suspect in any case.
SUSPECT_LOADS = 0.15, 0.5

# Vectors are counted anew if they are worth less than this share of their number, and less than so
# many. More than that tell the true columns from the rest, whatever they are taken for.
ALIKE, PLENTY = 0.7, 10.0


def recounted(state: Conditional) -> Conditional | None:
    """Return an empty start that counts the vectors at their worth, or None if there is no need."""
    problem, mean, spare = state.problem, state.mean, state.noise_slopes()[0]
    used, (some, most) = problem.n_rows - spare, SUSPECT_LOADS
    if mean.shape[1] == 1 or used <= max(some * problem.n_rows, 2.0):
        return None
    one = 1.0 if mean.dtype.kind == "c" else 0.5
    bar = max(one / (ALIKE * problem.weight), 1.0 / PLENTY)
    # The weaker half of the coefficients may be fitted to the noise, which does differ.
    strong = np.argsort(-dense.row_energy(mean), kind="stable")[: math.ceil(used / 2)]
    signal = _likeness(mean[strong]) - (1.0 / used - 1.0 / len(mean))
    free = max(min(len(state.residual), problem.n_rows) - used, 1.0)
    left = _likeness(state.residual) - (1.0 / free - 1.0 / len(state.residual))
    if signal <= bar or (left <= bar and used <= most * problem.n_rows):
        return None
    fewer = replace(problem, weight=one / signal)
    return condition_on(fewer, np.zeros(problem.groups.count), problem.noise or 1.0)


def _likeness(rows: Array) -> float:
    """Return the mean squared correlation of two rows: 1 / T for T independent columns.

    It is higher by ``1 / d - 1 / len(rows)`` if the rows are mixtures of only d.
    """
    size = np.sqrt(dense.row_energy(rows))
    rows = rows[size > 0] / size[size > 0, None]
    return (dense.energy(dense.gram(rows)) - len(rows)) / max(len(rows) * (len(rows) - 1), 1)
