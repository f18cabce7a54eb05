"""What a run of propagation starts from and ends with, whichever sites it uses."""

from typing import Any, NamedTuple

import numpy as np

from sblkit.linalg.dense import Array
from sblkit.model.mixture import ScaleMixture
from sblkit.model.noise import NOISE_FLOOR

# A run starts with at most this share of the data's power as noise.
START_NOISE = 0.1

# It keeps the noise above this share of what the first support left unexplained.
DEEPEST_FALL = 1e-6

# Below this share of what is unresolved, rounding would hide the rows that the noise accounts for.
VISIBLE = 1e-10

# The noise variance changes by at most this factor in an iteration.
NOISE_STEP = 5.0

MOST_ITERATIONS = 100

# Columns beyond this share of the rows may have been fitted to what no support could resolve.
RESOLVED = 0.3

# A slab that leaves this share of the data to the noise has found no support. If it also counts
# this share of the rows as non-zeros it may have drowned; with fewer, the data are simply noisy.
DROWNED, DROWNED_LOAD = 0.15, 0.35

# Many equal coefficients can pass for noise, so a drowned slab starts again from this share of it.
QUIET_START = 1e-3


def mixture_freedom(weight: float, learns_noise: bool) -> float:
    """Return the degrees of freedom, for each real vector, of a sparsity, a scale and a noise."""
    return (2 + learns_noise) / (2 * weight)


def has_drowned(noise: Any, probability: Array, n_rows: float) -> Any:
    """Whether a slab, or each of a stack, should start again from `QUIET_START`."""
    return (noise > DROWNED) & (probability.sum(-1) > DROWNED_LOAD * n_rows)


class Start(NamedTuple):
    """The first prior and noise variance, and the least that the noise variance may become."""

    mixture: ScaleMixture
    noise: float
    floor: float


class Found(NamedTuple):
    """What a search for one support has shown of a problem.

    Attributes
    ----------
    gamma : ndarray of shape (k,)
        The variances of the active columns.
    unexplained : float
        The variance of what they leave.
    known_noise : float
        0 if the noise is learned.
    n_rows, outside : float
        As in `Problem`.
    shape : (m, n)
        Of the dictionary.
    """

    gamma: Array
    unexplained: float
    known_noise: float
    n_rows: float
    outside: float
    shape: tuple[int, int]

    def start(self, heavy_tailed: bool, noise: float = START_NOISE) -> Start:
        """Return a start with the power of the data, or that of the support if it is more."""
        (m, n), rows, unexplained = self.shape, self.n_rows, max(self.unexplained, NOISE_FLOOR)
        variance = max(rows, float(self.gamma.sum())) / n
        weak = np.sort(self.gamma)[::-1][round(RESOLVED * rows) :]
        unresolved = unexplained + float(weak.sum()) / rows
        if heavy_tailed:
            largest = float(self.gamma.max(initial=0.0))
            mixture = ScaleMixture.heavy_tailed(variance, unresolved * rows / n, largest)
        else:
            mixture = ScaleMixture.spike_and_slab(variance, rows / n)
        floor = max(DEEPEST_FALL * unexplained, VISIBLE * unresolved)
        if self.outside and rows > m:
            # What no column can reach shows the noise alone.
            noise = min(noise, self.outside / (rows - m))
            floor = min(floor, max(noise, DEEPEST_FALL**2))
        floor = max(floor, NOISE_FLOOR, self.known_noise)
        return Start(mixture, max(min(noise, unexplained), floor), floor)


class Average(NamedTuple):
    """The outcome of a run.

    Attributes
    ----------
    gamma : ndarray of shape (g,)
        The variances of the Gaussian prior that has the averaged mean.
    probability : ndarray of shape (g,)
        That of not coming from the first part of the mixture.
    noise : float
    log_evidence : float
        Of the mixture, on the scale of ``-weight * cost``.
    surprise : float
        The variance of a measurement given all the others.
    spread : float
        The total posterior variance of the coefficients.
    converged : bool
    tail_gain : float
        A cheap and low estimate of the nats that heavy tails would gain; infinite if none was made.
    """

    gamma: Array
    probability: Array
    noise: float
    log_evidence: float
    surprise: float
    spread: float
    converged: bool
    tail_gain: float = float("inf")
