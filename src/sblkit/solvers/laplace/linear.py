"""The priors of a linear classifier: flat, a few features, or a background if labels favour it."""

import math
from functools import partial

import numpy as np
from scipy.special import expit

from sblkit.inference.labels.background import Background, BackgroundPosterior
from sblkit.inference.labels.laplace import Laplace
from sblkit.inference.labels.logits import LogitPosterior
from sblkit.model.features import Features
from sblkit.solvers.laplace.background import PRICE, fit_background, is_far_ahead, objective
from sblkit.solvers.laplace.classes import (
    CHANCE_GAIN,
    LEAST_BELIEF,
    Classification,
    Joint,
    Labels,
    belief_in,
    climb,
)
from sblkit.solvers.laplace.priced import grow, price, priced_cost, settle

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
    n = features.shape[1]
    grown = [grow(start, labels, n) for start in labels.begin(features)]
    fits, refine, rival = [outcome.step.fit for outcome in grown], climb, None
    if np.count_nonzero(features.scale) < 2 or any(outcome.complaint for outcome in grown):
        background = False
    if background and any(map(_hints_at_more, fits)):
        rough = labels.join(grown)
        rival = fit_background(features, rough)
        if objective(rival) > rough.fit.likelihood.empty_cost() - min(LEAST_GAIN, math.log(n)):
            rival = None
        elif rival.variances.extra.any():
            # It must not win merely by dropping features that the softmax has made redundant.
            refine = partial(settle, n=n * len(fits))
        elif is_far_ahead(rival, rough):
            return _concluded(rival, rough)
    joint = labels.join([settle(fit, labels, n) for fit in fits]).refined(refine, labels)
    if rival is not None and objective(rival) + PRICE < priced_cost(joint, n):
        return _concluded(rival, joint)
    gain = joint.fit.likelihood.empty_cost() - priced_cost(joint, n)
    return joint.conclude(float(expit(gain)) if len(joint.column) else 1.0)


def _concluded(fit: Background, sparse: Joint) -> Model:
    return Classification(fit.posterior(), -fit.cost, sparse.n_iter, sparse.complaint)


def _hints_at_more(fit: Laplace) -> bool:
    state, chosen = fit.state, fit.point.chosen
    m, n = state.problem.dictionary.shape
    if m * n * min(m, n) < CHEAP or len(chosen) >= CROWDED * n:
        return True
    s, q = (np.delete(values, chosen).sum() for values in (state.scan_s(), state.scan_q()))
    return bool(q > s * (1 + SURPLUS * math.sqrt(2 / m + 2 / n)))
