"""The squared column norms of an operator: exact if that takes few products, else estimated."""

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.arrays import random_signs
from sblkit.linalg.dense import Array
from sblkit.linalg.operator import Operator, unit_rows

# Each half of the estimate takes this many products, which alone find a norm to 25%. It takes only
# the first few if they show no difference between the columns.
PROBES, FIRST_PROBES = 16, 4

# Norms are taken to be equal if their estimates lie within this factor.
EQUAL = 1.3

# Neighbouring columns are pooled in runs of this length, which fit in the bands of a transform.
RUN = 32

# A column whose estimate is this many standard errors from the pooled value keeps its own.
OUTLIER = 6.0


def exact_energy(operator: Operator) -> Array:
    """Return the squared column norms, from ``min(m, n)`` products."""
    m, n = operator.shape
    side = min(m, n)
    units = (unit_rows(side, np.arange(side)[part]) for part in operator.batches(side))
    if n <= m:
        return np.concatenate([dense.column_energy(operator.times(block)) for block in units])
    return np.asarray(sum(dense.row_energy(operator.correlate(block)) for block in units))


def probed_energy(operator: Operator) -> Array:
    """Estimate the squared column norms, pooling them as far as they prove to be alike."""
    (m, n), rng = operator.shape, np.random.default_rng(0)
    halves, done = np.zeros((2, n)), 0
    for count in FIRST_PROBES, PROBES:
        for half in halves:
            for part in dense.chunks(count - done, 4 * max(m, n)):
                shape = len(range(count - done)[part]), m
                probes = random_signs(rng, shape, operator.is_complex)
                half += dense.row_energy(operator.correlate(probes.T))
        energy, done = halves.mean(0) / count, count
        seen = (halves > 0).all(0) & np.isfinite(energy)
        if not seen.any():
            continue
        pooled = np.exp(_pool(*np.log(halves[:, seen])))
        if equal := pooled.max() < EQUAL * pooled.min():
            pooled[:] = pooled[0]
        # The mean of logarithms falls short of the logarithm of the mean.
        energy[seen] = pooled * np.mean(energy[seen] / pooled)
        if equal and seen.all():
            break
    return energy


def _pool(first: Array, second: Array) -> Array:
    """Denoise the mean of two independent estimates, whose difference shows the noise."""
    mean, noise = (first + second) / 2, (first - second) / 2
    run = np.arange(len(mean)) // RUN
    run_mean, run_noise = ((np.bincount(run, v) / np.bincount(run))[run] for v in (mean, noise))
    between, within = run_mean - mean.mean(), mean - run_mean
    pooled = mean.mean() + _trust(between, run_noise) * between
    pooled += _trust(within, noise - run_noise) * within
    return np.where((pooled - mean) ** 2 > OUTLIER**2 * np.mean(noise**2), mean, pooled)


def _trust(values: Array, noise: Array) -> float:
    """Return the share of the variance of ``values`` that is not noise."""
    variance = dense.energy(values)
    return max(0.0, 1.0 - dense.energy(noise) / variance) if variance else 0.0
