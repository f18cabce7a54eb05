"""The prior that gives every column one variance, for each problem of a stack.

Its evidence is exact and has a single parameter to search, so unlike propagation it cannot be
stuck. That makes it the check on every sparser answer.
"""

import math
from typing import NamedTuple

import numpy as np

from sblkit.inference.inclusion import optimism
from sblkit.inference.stacked.problems import Problems
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.solvers.averaging.run import mixture_freedom

# The logarithms of gamma over the noise variance that are tried. The top leaves room for no noise
# and for a group whose columns differ in size by many orders of magnitude.
LOG_RATIOS, STEP = np.linspace(-14.0, 70.0, 169, retstep=True)

# More columns than rows can imitate noise almost exactly, so the evidence is often highest without
# any. A factor of e in the noise variance is credited with this many nats, to keep it plausible.
NOISE_PULL = 0.4


class Ridge(NamedTuple):
    """The best such prior. Each field is as in `Average`, with an entry for each problem."""

    gamma: Array
    noise: Array
    log_evidence: Array
    surprise: Array


def ridge(problems: Problems) -> Ridge:
    """Maximise the evidence on a grid, and then along a parabola through its peak."""
    power, energy, rows = problems.spectrum.power, dense.abs2(problems.data), problems.n_rows

    def cost(log_determinant: Array, fit: Array) -> tuple[Array, Array]:
        noise = problems.allowed_noise((fit + problems.outside) / rows)
        return rows * np.log(noise) + log_determinant + (fit + problems.outside) / noise, noise

    left = 1.0 / (1.0 + np.exp(LOG_RATIOS)[:, None] * power)
    grid, noise = cost(-np.log(left).sum(1, keepdims=True), dense.matmul(left, energy.T))
    if problems.is_wide:
        grid -= NOISE_PULL / problems.weight * np.log(noise)
    peak = grid.argmin(0).clip(1, len(grid) - 2)
    below, at, above = np.take_along_axis(grid, peak + np.arange(-1, 2)[:, None], 0)
    shift = (below - above) / np.maximum(2.0 * (below + above - 2.0 * at), dense.EPSILON)
    ratio = np.exp(LOG_RATIOS[peak] + STEP * shift.clip(-1.0, 1.0))

    left = 1.0 / (1.0 + ratio[:, None] * power)
    least, noise = cost(-np.log(left).sum(1), (left * energy).sum(1))
    # Centring leaves one direction empty. It is the weakest, and is no measurement.
    spare = left[:, : math.ceil(rows)].sum(1) + max(rows - len(power), 0.0)
    hidden = optimism(mixture_freedom(problems.weight, problems.learns_noise), rows)
    surprise = noise * rows / spare * hidden
    return Ridge(ratio * noise, noise, -problems.weight * least, surprise)
