"""Average over all supports at once, by expectation propagation (Minka, 2001).

The prior is a `ScaleMixture`, whose parameters are learned on the way. Each coefficient's prior is
replaced by a Gaussian "site", chosen so that the coefficient's posterior mean and variance are
those that the mixture would give it. An iteration is one factorisation with every column active.
"""

from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.groups import Singletons
from sblkit.model.mixture import ScaleMixture

T = TypeVar("T")

# The share of the way that sites move in an iteration: at first, and after repeated overshoots.
DAMPING, LEAST_DAMPING = 0.7, 0.1

# A doubtful coefficient asks for a site of infinite or negative variance. It gets at most this
# multiple of the variance that would explain its mean; more makes coherent dictionaries diverge.
WIDEST = 4.0

# A site keeps this share of its measurement's variance, from which it can widen again in time.
NARROWEST = 1e-4

# The noise variance changes by at most this factor in an iteration.
NOISE_STEP = 5.0

# The run ends when three values of the log evidence in a row agree to this many nats, plus a
# little for each measurement.
SETTLED, SETTLED_PER_MEASUREMENT = 0.1, 1e-3

MOST_ITERATIONS = 100


class Average(NamedTuple):
    """The outcome, for the groups of the subset.

    Attributes
    ----------
    gamma : ndarray of shape (g,)
        The variances whose Gaussian posterior has the averaged mean.
    noise : float
    membership : ndarray of shape (c, g)
        The probability that each group comes from each part of the mixture.
    log_evidence : float
        Of the mixture, on the scale of ``-weight * cost``.
    surprise : float
        The variance of a measurement given all the others.
    spread : float
        The total posterior variance of the coefficients.
    mixture : ScaleMixture
    converged : bool
    """

    gamma: Array
    noise: float
    membership: Array
    log_evidence: float
    surprise: float
    spread: float
    mixture: ScaleMixture
    converged: bool


def propagate(
    subset: Subset, mixture: ScaleMixture, noise: float, floor: float, beat: T
) -> Generator[T, None, Average]:
    """Iterate from ``mixture`` and ``noise``, yielding ``beat`` at each iteration.

    The noise variance stays above ``floor``; a known one is approached from above.
    """
    problem, groups, columns = subset.problem, subset.groups, subset.columns
    (m, k), weight = columns.shape, problem.weight
    plain = replace(problem, groups=Singletons(problem.dictionary.shape[1]))
    index, gram = subset.indices(), subset.gram() if k <= m else None
    tolerance = SETTLED + SETTLED_PER_MEASUREMENT * weight * problem.n_rows
    floor = max(floor, problem.noise or 0.0)
    noise = max(noise, floor)
    width = np.full(k, mixture.variance)
    centre = np.zeros((k, problem.data.shape[1]), columns.dtype)
    damping, last_change, evidence = DAMPING, centre, []
    for _ in range(MOST_ITERATIONS):
        shifted = replace(plain, data=problem.data - dense.matmul(columns, centre))
        state = condition(Subset(shifted, index, columns, gram), width, noise)
        yield beat
        # What the data and the other sites say of each coefficient: a precision and a score.
        removed, left = state.shares()
        s = removed / (left * width)
        scores = state.scores() / left[:, None] + s[:, None] * centre
        q = dense.row_energy(scores)
        tilt = mixture.tilt(groups, weight, s, q)
        offered = width * q - s * dense.row_energy(centre)
        site_gain = dense.inner(left, offered) + 2 * dense.inner(scores * left[:, None], centre)
        site_gain += float(np.log(left).sum())
        evidence.append(tilt.log_evidence - weight * (state.cost + site_gain))
        spare, misfit = state.noise_slopes()
        settled = len(evidence) > 4 and bool(np.ptp(evidence[-3:]) < tolerance)
        if settled:
            break

        change = (tilt.gain[:, None] * scores - centre - state.mean) / np.sqrt(width * left)[
            :, None
        ]
        if dense.inner(change, last_change) < -0.5 * dense.energy(last_change):
            damping = max(0.7 * damping, LEAST_DAMPING)
        last_change = change
        narrowest = NARROWEST * np.minimum(mixture.variance, 1.0 / np.maximum(s, dense.EPSILON))
        secant, variance = tilt.gamma + narrowest, tilt.variance + narrowest * tilt.left
        precision = np.maximum(1.0 / variance - s, 1.0 / (WIDEST * secant))
        pull = (tilt.gain * (precision - 1.0 / secant))[:, None] * scores
        kept = (1.0 - damping) / width
        width = 1.0 / (kept + damping * precision)
        centre = (kept[:, None] * centre + damping * pull) * width[:, None]
        mixture = tilt.learned
        wanted = 0.0 if problem.noise else misfit / spare
        noise = max(noise * min(max(wanted, 1.0 / NOISE_STEP), NOISE_STEP), floor)
    return Average(
        groups.total(tilt.gamma) / groups.sizes,
        state.noise,
        tilt.membership,
        min(evidence[-3:]),
        state.noise * problem.n_rows / spare,
        float(tilt.variance.sum()),
        mixture,
        settled,
    )
