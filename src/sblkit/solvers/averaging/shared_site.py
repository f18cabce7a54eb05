"""Propagation with one site variance for all columns, for each problem of a stack.

This is vector approximate message passing (Rangan, Schniter and Fletcher, 2019). In the basis of
the spectrum an iteration is two products and no factorisation. The price is that it `suits` only
some dictionaries.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sblkit.inference.inclusion import optimism
from sblkit.inference.stacked.problems import Problems
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.mixture import CREDIT, NEGLIGIBLE, VARIANCE_STEP
from sblkit.solvers.averaging.run import (
    MOST_ITERATIONS,
    NOISE_STEP,
    Average,
    Start,
    mixture_freedom,
)

# Sites take whole steps at first. Steps shorten by this factor, to this least length, so that an
# oscillation dies down.
SLOWDOWN, LEAST_DAMPING = 0.98, 0.3

# A site is at most this many times as wide as its cavity.
WIDEST = 1e3

# A run ends when three values of the log evidence in a row agree to this many nats a measurement.
# A slab gets the smaller, since a hard problem lingers on a plateau before it finds its support.
SLAB_SETTLED, TAIL_SETTLED = 4e-4, 3e-3

# One site variance matches one for each column within these limits: on the correlation of two
# columns, and on the standard deviations of the log precision of their cavities and of the log
# power of A's directions. A square Gaussian matrix fails the last, and would lose 0.5 dB.
MOST_COHERENCE, MOST_COLUMN_SPREAD, MOST_POWER_SPREAD = 0.85, 0.4, 1.0

# The spreads are judged with this ratio of the noise to a site's variance.
TYPICAL_NOISE = 0.01


class Averages(NamedTuple):
    """What `Average` holds, with a row for each problem.

    Attributes
    ----------
    mean, gamma, probability : ndarray of shape (P, n)
        ``probability`` is that of not coming from the first part of the mixture.
    noise, log_evidence, surprise, spread, converged : ndarray of shape (P,)
    """

    mean: Array
    gamma: Array
    probability: Array
    noise: Array
    log_evidence: Array
    surprise: Array
    spread: Array
    converged: Array

    def single(self, row: int) -> Average:
        """Return the outcome for one problem."""
        return Average(*(field[row] for field in self[1:]))

    def improve(self, rows: Array, other: "Averages", bar: Array) -> Array:
        """Overwrite the ``rows`` where the ``other`` evidence is above ``bar``, and return them."""
        won = other.converged & (other.log_evidence > bar)
        for ours, theirs in zip(self, other, strict=True):
            ours[rows[won]] = theirs[won]
        return rows[won]


def suits(problems: Problems) -> bool:
    """Whether the data see all columns and directions about alike. Columns must be distinct too."""
    rotated, power = problems.spectrum.rotated, problems.spectrum.power
    removed = dense.column_energy(rotated * ((power + TYPICAL_NOISE) ** -0.5)[:, None])
    removed = np.maximum(removed, dense.EPSILON)
    return bool(
        np.log(removed / (1.0 - removed)).std() <= MOST_COLUMN_SPREAD
        and np.log(power[: round(problems.n_rows)] + TYPICAL_NOISE).std() <= MOST_POWER_SPREAD
    )


def propagate(everyone: Problems, starts: Sequence[Start]) -> Averages:
    """Iterate from ``starts``, which are all spikes and slabs or all heavy-tailed."""
    problems, count, n = everyone, len(everyone), everyone.spectrum.rotated.shape[1]
    mixtures, noises, floors = zip(*starts, strict=True)
    weights = np.array([mixture.weights for mixture in mixtures])
    variances = np.array([mixture.variances for mixture in mixtures])
    width, noise, floor = (weights * variances).sum(1), np.array(noises), np.array(floors)
    centre = np.zeros((count, n), problems.data.dtype)
    found = Averages._make(
        [centre.copy(), *np.zeros((2, count, n)), *np.ones((4, count)), np.zeros(count, bool)]
    )
    rows, evidence = np.arange(count), np.full((count, 3), np.nan)
    tolerance = TAIL_SETTLED if variances[0, 0] else SLAB_SETTLED
    for iteration in range(MOST_ITERATIONS):
        s, scores, cost, spare, misfit = _cavities(problems, centre, width, noise)
        q, left = dense.abs2(scores), 1.0 / (1.0 + variances * s[:, None])
        gains = variances * left
        membership, log_evidence = _membership(problems.weight, weights, gains, left, q)
        gain = (gains[:, None, :] @ membership)[:, 0]
        counts, shown = membership.sum(2), (membership @ q[:, :, None])[:, :, 0]
        mean = gain * scores
        # Within the parts and between them. The second is a difference, so it may round below 0.
        between = (gains**2 * shown).sum(1) - dense.row_energy(mean)
        spread = (gains * counts).sum(1) + np.maximum(between, 0.0)

        evidence[:, iteration % 3] = log_evidence - problems.weight * cost
        settled = np.ptp(evidence, 1) < tolerance * problems.weight * problems.n_rows
        done = settled | (iteration == MOST_ITERATIONS - 1)
        if done.any():
            ended, membership = rows[done], membership[done]
            found.gamma[ended] = gain[done] / (left[done, None, :] @ membership)[:, 0]
            found.mean[ended], found.probability[ended] = mean[done], 1.0 - membership[:, 0]
            hidden = optimism(mixture_freedom(problems.weight, problems.learns_noise), spare)
            surprise = noise * problems.n_rows / spare * hidden**2
            outcome = noise, evidence.min(1), surprise, spread, settled
            for field, values in zip(found[3:], outcome, strict=True):
                field[ended] = values[done]
        if done.all():
            break

        damping = max(SLOWDOWN**iteration, LEAST_DAMPING)
        precision = np.maximum(n / spread - s, s / WIDEST)[:, None]
        centre += damping * (mean - centre + (s[:, None] * mean - scores) / precision)
        width = ((1.0 - damping) * width**0.5 + damping * precision[:, 0] ** -0.5) ** 2
        factor = misfit / (spare * noise) if problems.learns_noise else 0.0
        noise = np.maximum(noise * np.clip(factor, 1.0 / NOISE_STEP, NOISE_STEP), floor)
        change = left * shown / (s[:, None] * counts)
        variances = variances * np.clip(change, 1.0 / VARIANCE_STEP, VARIANCE_STEP)
        weights = (counts + CREDIT) / (counts + CREDIT).sum(1, keepdims=True)
        if done.any():
            problems, rows, evidence = problems[~done], rows[~done], evidence[~done]
            centre, width, weights, variances, noise, floor = (
                values[~done] for values in (centre, width, weights, variances, noise, floor)
            )
    return found._replace(noise=everyone.allowed_noise(found.noise))


def _cavities(problems: Problems, centre: Array, width: Array, noise: Array) -> tuple[Array, ...]:
    """Return what the data and the other sites say of each coefficient: a precision and a score.

    With them come the Gaussian model's cost, less the terms that the cavities count again, the
    number of measurements that it leaves spare, and its misfit.
    """
    power, n = problems.spectrum.power, centre.shape[1]
    variance, beyond = width[:, None] * power + noise[:, None], problems.n_rows - len(power)
    white = problems.residual(centre) / variance
    spare = np.maximum(beyond + noise * (1.0 / variance).sum(1), dense.EPSILON)
    left = (n - len(power) + noise * (1.0 / variance).sum(1)) / n
    s = (power / variance).sum(1) / (n * left)
    scores = problems.correlate(white / left[:, None]) + s[:, None] * centre
    cost = (np.log(variance) + dense.abs2(white) * variance).sum(1) + n * np.log(left)
    cost += beyond * np.log(noise) + problems.outside / noise
    overlap = np.einsum("pi,pi->p", scores.conj(), centre).real
    cost += left * (width * dense.row_energy(scores) - s * dense.row_energy(centre) + 2 * overlap)
    return s, scores, cost, spare, noise**2 * dense.row_energy(white) + problems.outside


def _membership(
    weight: float, weights: Array, gains: Array, left: Array, q: Array
) -> tuple[Array, Array]:
    """Return the (P, c, n) probability of each part, and the log evidence against all zeros."""
    joint = (weight * gains)[:, :, None] * q[:, None, :]
    joint += (np.log(weights) + weight * np.log(left))[:, :, None]
    peak = joint.max(1)
    joint -= peak[:, None, :]
    np.exp(np.maximum(joint, NEGLIGIBLE, out=joint), out=joint)
    total = joint.sum(1)
    joint /= total[:, None, :]
    return joint, (peak + np.log(total)).sum(1)
