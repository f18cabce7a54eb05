"""Directions that were projected out of both A and y, as by centring them beforehand.

They hold no noise because they hold nothing. Counted as measurements, they would prove that there
is no noise at all, and reward whichever model can fit the rest exactly.
"""

import numpy as np

from sblkit.inference.stacked.problems import Problems
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# A direction is empty below this share of the mean power, which allows for rounded values.
EMPTY = 1e-7

# More empty directions than one, and than this share of the rows, do show that there is no noise.
MOST_PROJECTED = 0.1


def projected_out(problems: Problems) -> Array:
    """Return how many of each problem's ``n_rows`` are no measurements."""
    power, rows = problems.spectrum.power, problems.n_rows
    unreached = problems.data[:, power < EMPTY * power.mean()]
    # An intercept has left out its direction already.
    count = unreached.shape[1] - max(round(len(power) - rows), 0)
    is_few = 0 < count <= max(1.0, MOST_PROJECTED * rows) and count < rows - 1
    if not (is_few and problems.learns_noise and problems.is_wide):
        return np.zeros(len(problems), np.intp)
    return count * (dense.row_energy(unreached) < EMPTY * count)
