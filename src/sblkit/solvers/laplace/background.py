"""Let many small coefficients explain labels, where a few large ones cannot.

The background gives every coefficient of every class one shared variance. Features of the sparse
model add a variance of their own if they stand out from it by their price.
"""

import numpy as np

from sblkit.inference.labels.background import Background, Weights
from sblkit.inference.labels.likelihood import Likelihood
from sblkit.inference.labels.spread import Basis, Variances, logit_share
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.features import Features
from sblkit.solvers.admission import entry_gain
from sblkit.solvers.laplace.classes import Joint
from sblkit.solvers.laplace.priced import DISCOUNT, price, priced_cost

# The search starts where the logits have this variance, and scales it by this factor.
FIRST_VARIANCE, STRIDE = 2.0, 4.0

# A step must gain this many nats. Where classes separate, the evidence goes on rising by less, to
# variances at which the approximation no longer holds and predictions are worse.
LEAST_GAIN = 1.0

# The features that stand out are revised at most this many times; they seldom change after two.
REVISIONS = 3

# The background must gain this many nats over a model without it, or with this share of it.
PRICE, VANISHED = 1.0, 1e-4

# Settling a support that has only grown gains less than this many nats for each of its features.
SETTLING = 1.0

# No sparse model is sought if it seems to trail by this many nats for each coefficient.
CLEAR_LEAD = 0.1


def objective(fit: Background) -> float:
    """Return the cost, plus the price of the coefficients that stand out."""
    extra = fit.variances.extra
    return fit.cost + price(int(np.count_nonzero(extra)), extra.size)


def plain_background(features: Features, likelihood: Likelihood) -> Background:
    """Return the background from which no feature stands out."""
    (m, n), rates = features.shape, likelihood.base_rates()
    none = np.zeros((n, len(rates)), order="F")
    start = Weights(none, rates, np.tile(rates[:, None], m).T)
    variances = Variances(FIRST_VARIANCE / features.row_energy().mean(), none)
    return _tuned(Background.near(start, Basis.leading(features), likelihood, variances), STRIDE)


def with_features(plain: Background, sparse: Joint) -> Background:
    """Return the better of ``plain`` and a background from which features of ``sparse`` stand out.

    The plain one comes first because features that had taken over from their like keep it weak.
    """
    best, fit, gamma = plain, plain, np.zeros_like(plain.variances.extra)
    gamma[sparse.column, sparse.owner] = sparse.fit.state.gamma
    # Features hide each other in a background that they have raised. So they enter at a discount,
    # and all at once if they do nearly as well without it.
    variances = _standing_out(plain, gamma > 0, DISCOUNT)
    if not is_far_ahead(plain, sparse):
        variances = Variances(plain.variances.shared / STRIDE, gamma)
    for _ in range(REVISIONS):
        standing = variances.extra > 0
        if not standing.any() or np.array_equal(standing, fit.variances.extra > 0):
            break
        fit = _tuned(fit.moved_to(variances), 1 / STRIDE)
        best, variances = min(best, fit, key=objective), _standing_out(fit, standing, 1.0)
    return best


def is_needed(fit: Background) -> bool:
    """Return whether the background gains its price, given the features that stand out."""
    bare = fit.variances._replace(shared=VANISHED * fit.variances.shared)
    return not bare.extra.any() or fit.cost + PRICE < fit.moved_to(bare).cost


def is_unrivalled(plain: Background) -> bool:
    """Return whether the labels measure so many coefficients that no sparse model need be sought.

    The measurements are taken as independent. Features that are alike look weak, and prove nothing.
    """
    estimate, noise = _measured(plain, np.arange(len(plain.variances.extra)))
    total, squares = noise + plain.variances.shared, estimate**2
    gain = (squares / noise - squares / total - np.log(total / noise)).sum() / 2
    lead = gain - _selected(squares / noise, squares.size, 1.0)[1]
    is_even = not _selected(squares / total, squares.size, DISCOUNT)[0].any()
    return is_even and bool(lead > CLEAR_LEAD * squares.size + PRICE)


def is_far_ahead(fit: Background, sparse: Joint) -> bool:
    """Return whether further search cannot make the ``sparse`` model the better."""
    n = len(fit.variances.extra)
    return objective(fit) + PRICE < priced_cost(sparse, n) - SETTLING * len(sparse.column)


def _tuned(best: Background, factor: float) -> Background:
    """Scale the shared variance by ``factor`` while that pays, or else by its inverse.

    Only values of the evidence are used. Its slope at a fixed curvature, which MacKay's rule
    follows, misses that larger coefficients flatten the likelihood, and so ends far too low.
    """

    def scaled(by: float) -> Background:
        return best.moved_to(best.variances._replace(shared=best.variances.shared * by))

    behind = None
    while True:
        ahead = scaled(factor)
        if ahead.cost < best.cost - LEAST_GAIN:
            behind, best = best.cost, ahead
        elif behind is None:
            behind, factor = ahead.cost, 1.0 / factor
        else:
            break
    # The vertex of the parabola through the last three values.
    fall, bend = (behind - ahead.cost) / 2, behind + ahead.cost - 2 * best.cost
    if abs(fall) < bend and fall * fall > 2 * LEAST_GAIN * bend:
        return min(best, scaled(factor ** (fall / bend)), key=objective)
    return best


def _standing_out(fit: Background, eligible: Array, charge: float) -> Variances:
    """Return the best variances for the (n, c) ``eligible`` weights, at a share of the price."""
    features, shared = np.flatnonzero(eligible.any(1)), fit.variances.shared
    estimate, noise = _measured(fit, features)
    theta = eligible[features] * estimate**2 / (noise + shared)
    extra = np.zeros_like(fit.variances.extra)
    taken = _selected(theta, eligible.size, charge)[0]
    extra[features] = np.where(taken, (theta - 1.0) * (noise + shared), 0.0)
    return Variances(shared, extra)


def _measured(fit: Background, features: Array) -> tuple[Array, Array]:
    """Return the (p, c) coefficients as the labels alone would give them, and their variances."""
    shared, share = fit.variances.shared, logit_share(len(fit.weights.intercepts))
    prior = fit.variances.extra[features] + shared
    left = np.minimum(fit.spread.of_coefficients(features) / prior, 1.0 - dense.EPSILON)
    noise = (prior * left / (1.0 - left) + (1.0 - share) * shared) / share
    return fit.weights.coefficients[features] * (1.0 + noise / prior), noise


def _selected(theta: Array, n: int, charge: float) -> tuple[Array, float]:
    """Mark the ``q / s`` that pay a share of the price among n, and return their net gain."""
    gain = entry_gain(theta) / 2
    ranked = -np.sort(-gain[theta > 1.0])
    net = np.append(0.0, ranked.cumsum()) - [charge * price(k, n) for k in range(len(ranked) + 1)]
    return gain >= np.append(np.inf, ranked)[net.argmax()], float(net.max())
