"""How far a support can be trusted under a correlated prior, and error bars that allow for it."""

import math

import numpy as np
from scipy.special import expit

from sblkit.inference.correlated.prior import CorrelatedPrior, Point
from sblkit.inference.inclusion import evidence_gain, slab_variance
from sblkit.linalg.dense import Array
from sblkit.model.autoregression import independent_share
from sblkit.solvers.admission import ratio
from sblkit.solvers.correlated.descent import worth
from sblkit.solvers.correlated.step import determined
from sblkit.solvers.sparse.moves import NOTHING

# Groups that barely stand out are chosen, and their variances fitted, on the same few measurements
# that set the noise. On held-out rows of simulated, ECG and image data, each cost about this many.
OVERFIT = 8.0


def reviewed(prior: CorrelatedPrior, point: Point, priced: bool) -> Point:
    """Return ``point`` with its inclusion, and with error bars that allow for its doubts."""
    if point.inclusion is not None:
        return point
    state, inclusion = point.state, _inclusion(prior, point)
    factor = max(_optimism(prior, point), point.inflation)
    if not priced or prior.problem.noise is not None:
        return point._replace(inclusion=inclusion, inflation=factor)
    # Raising every variance together keeps the mean, and widens all the error bars.
    gamma, noise = factor * state.gamma, factor * state.noise
    wider = prior.at(state.subset.chosen, gamma, noise, point.correlation)
    return wider._replace(converged=point.converged, inclusion=inclusion)


def _optimism(prior: CorrelatedPrior, point: Point) -> float:
    """Return the factor by which the learned variances understate the error.

    A group counts by its posterior std over its prior std, so a clear support costs nothing.
    """
    own = prior.derivatives(point, NOTHING)
    doubt = np.sqrt((1.0 - determined(point, own)).clip(0.0, 1.0)).sum()
    # The number of measurements that only the noise and the weakest groups explain.
    quiet = 2 * prior.problem.weight * ratio(own.s**2, own.metric.diagonal())[-2]
    return 1.0 + OVERFIT * float(doubt / max(quiet, OVERFIT))


def _inclusion(prior: CorrelatedPrior, point: Point) -> Array:
    """Return the probability that each group is non-zero, given the others.

    A group that entered would have the mean variance of the active ones.
    """
    state, problem = point.state, prior.problem
    k, count = len(state.gamma), problem.groups.count
    gain: Array = np.zeros(count)
    if k < count:
        s = state.scan_s()
        directions = problem.groups.sizes * independent_share(point.correlation, prior.lengths)
        slab = slab_variance(state.gamma.sum(), k, state.noise, problem.weight)
        gain = directions * evidence_gain(slab, s / directions, state.scan_q() / directions)
        gain[s <= 0] = -np.inf
    gain[state.subset.chosen] = worth(point, prior.derivatives(point, NOTHING))
    return expit(math.log((k + 0.5) / (count - k + 0.5)) + problem.weight * gain)
