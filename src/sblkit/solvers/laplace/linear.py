"""The priors of a linear classifier: flat, a few features, or a background if labels favour it."""

import math
from functools import partial

import numpy as np
from scipy.special import expit

from sblkit.inference.labels.background import Background, BackgroundPosterior
from sblkit.inference.labels.laplace import Laplace
from sblkit.inference.labels.likelihood import Softmax
from sblkit.inference.labels.logits import LogitPosterior
from sblkit.linalg.dense import Array
from sblkit.model.features import Features
from sblkit.solvers.driver import Outcome
from sblkit.solvers.laplace.background import (
    PRICE,
    is_far_ahead,
    is_needed,
    is_unrivalled,
    objective,
    plain_background,
    with_features,
)
from sblkit.solvers.laplace.classes import (
    CHANCE_GAIN,
    LEAST_BELIEF,
    Classification,
    Joint,
    Labels,
    belief_in,
    climb,
)
from sblkit.solvers.laplace.newton import LaplaceStep
from sblkit.solvers.laplace.priced import grow, price, priced_cost, settle
from sblkit.solvers.sparse.moves import NOTHING

# The background must gain this many nats over the empty model, which labels that are pure noise do
# about once in 40 times.
LEAST_GAIN = 2.0

# It is always tried while ``m n min(m, n)`` is below this.
CHEAP = 3e7

# Otherwise it is tried if this share of the features are active, or if the inactive ones together
# show this many standard deviations more than chance.
CROWDED, SURPLUS = 0.2, 1.0

# The best few of very many features gain by chance about their price, less this many nats each.
UNEARNED = 3.0

Model = Classification[LogitPosterior | BackgroundPosterior]


def fit_flat(features: Features, labels: Labels) -> Model:
    """Maximise the evidence, and believe the share of its gain that exceeds chance."""
    joint = labels.join([climb(start, labels) for start in labels.begin(features)])
    joint = joint.refined(climb, labels)
    k, n = len(joint.column), features.shape[1] * len(joint.fit.point.intercepts)
    gain = joint.fit.likelihood.empty_cost() - joint.fit.cost
    chance = max(CHANCE_GAIN * k, price(k, n) - UNEARNED * k)
    return joint.conclude(max(belief_in(gain, chance), LEAST_BELIEF) if k else 1.0)


def fit_priced(features: Features, labels: Labels, background: bool) -> Model:
    """Minimise the cost plus the price of the features, with a ``background`` if that pays."""
    (m, n), plain = features.shape, None
    background = background and bool(np.count_nonzero(features.scale) > 1)
    if background and m > n and labels.counts.shape[1] > 2:
        # Here the contests would take many times as long as the background.
        softmax = Softmax(np.zeros((m, 0)), NOTHING, labels.counts, labels.intercept)
        plain = plain_background(features, softmax)
        if is_unrivalled(plain):
            return Classification(plain.posterior(), -plain.cost, 1, None)
    grown = [grow(start, labels, n) for start in labels.begin(features)]
    fits, rival, outcomes = [outcome.step.fit for outcome in grown], None, None
    is_finished = not any(outcome.complaint for outcome in grown)
    if background and is_finished and (plain or any(map(_hints_at_more, fits))):
        rough = labels.join(grown)
        plain = plain or plain_background(features, rough.fit.likelihood)
        rival, gamma = _rival(plain, rough)
        if gamma is not None:
            outcomes = _on_support(features, labels, gamma, grown)
        elif rival is not None and is_far_ahead(rival, rough):
            return _concluded(rival, rough)
    joint = labels.join(outcomes or [settle(fit, labels, n) for fit in fits])
    # A background must not win merely by dropping features that the softmax has made redundant.
    is_mixed = rival is not None and rival.variances.extra.any()
    joint = joint.refined(partial(settle, n=n * len(fits)) if is_mixed else climb, labels)
    if rival is not None and objective(rival) + PRICE < priced_cost(joint, n):
        return _concluded(rival, joint)
    gain = joint.fit.likelihood.empty_cost() - priced_cost(joint, n)
    return joint.conclude(float(expit(gain)) if len(joint.column) else 1.0)


def _rival(plain: Background, rough: Joint) -> tuple[Background | None, Array | None]:
    """Return the best background if it beats the empty model, and any better sparse variances.

    Contests take features that tell only their rivals apart, which do not stand out in a softmax.
    """
    rival, gamma, (n, c) = with_features(plain, rough), None, plain.variances.extra.shape
    if not is_needed(rival):
        gamma = rival.variances.extra if c > 1 and is_far_ahead(rival, rough) else None
        rival = plain
    ceiling = plain.likelihood.empty_cost() - min(LEAST_GAIN, math.log(n))
    return rival if objective(rival) <= ceiling else None, gamma


def _on_support(
    features: Features, labels: Labels, gamma: Array, outcomes: list[Outcome[LaplaceStep]]
) -> list[Outcome[LaplaceStep]]:
    """Return the ``outcomes`` of the contests with the (n, c) variances ``gamma`` instead."""
    fits = labels.begin(features, [(own.nonzero()[0], own[own > 0]) for own in gamma.T])
    return [old._replace(step=LaplaceStep(fit)) for old, fit in zip(outcomes, fits, strict=True)]


def _concluded(fit: Background, sparse: Joint) -> Model:
    return Classification(fit.posterior(), -fit.cost, sparse.n_iter, sparse.complaint)


def _hints_at_more(fit: Laplace) -> bool:
    state, chosen = fit.state, fit.point.chosen
    m, n = state.problem.dictionary.shape
    if m * n * min(m, n) < CHEAP or len(chosen) >= CROWDED * n:
        return True
    s, q = (np.delete(values, chosen).sum() for values in (state.scan_s(), state.scan_q()))
    return bool(q > s * (1 + SURPLUS * math.sqrt(2 / m + 2 / n)))
