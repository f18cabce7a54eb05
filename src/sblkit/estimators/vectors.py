"""Find the relevance vectors of a classification, holding only a batch of the kernel's columns.

Rows are offered as centres in rounds. Each round searches the present vectors, the worst-fitted
rows and the next rows in turn. A small problem offers every row at once.
"""

import math
from typing import NamedTuple

import numpy as np

from sblkit.estimators.kernels import Kernel
from sblkit.estimators.labels import LabelledRows
from sblkit.inference.labels.laplace import Laplace
from sblkit.inference.labels.logits import LogitPosterior
from sblkit.linalg.dense import Array
from sblkit.model.features import DenseFeatures, Features
from sblkit.model.prior import support_price
from sblkit.solvers.laplace.classes import (
    CHANCE_GAIN,
    LEAST_BELIEF,
    Classification,
    belief_in,
    climb,
)
from sblkit.solvers.laplace.newton import LaplaceStep
from sblkit.solvers.laplace.team import climb_with_teams

# A batch holds this many entries, unless that is fewer than the first number of candidates. It
# then holds up to the second number of entries (512 MB), and never fewer than the last of columns.
BATCH_ENTRIES = 2**21
USUAL_BATCH, MOST_ENTRIES, SMALLEST_BATCH = 512, 2**26, 64

# This share of a batch is the worst-fitted rows, which find what only a few rows show.
WORST_SHARE = 0.25

# Rounds end when one gains less than this many times the tolerance of a step.
ROUND_TOLERANCE = 100

# No further round is offered beyond this many vectors, since a step takes their number cubed.
MOST_VECTORS = 2000

# So few labels can prove nothing, but are all there is to go by.
HANDFUL = 10

# A column with this share of its variance in its own row can only recall that row's label.
LONE = 0.998

# Kernels are compared at this share of the sparse prior's price. Neighbouring rows are much the
# same choice, so the full price would favour wide kernels; with none, the narrowest would win.
PRICE_SHARE = 0.5


class Vectors(NamedTuple):
    """A model on the columns ``(kernel(X, X[rows]) - shift) * scale``; ``rows`` ascend.

    ``merit`` is the log evidence, less a price on the vectors, by which kernels are compared.
    """

    model: Classification[LogitPosterior]
    rows: Array
    shift: Array
    scale: Array
    merit: float


def find_vectors(data: LabelledRows, kernel: Kernel) -> Vectors:
    """Run rounds until one gains too little, or has had every row to choose from."""
    m, X, labels = len(data.first), data.X[data.first], data.labels
    batch = max(BATCH_ENTRIES // m, min(USUAL_BATCH, MOST_ENTRIES // m), SMALLEST_BATCH)
    turns = np.arange(m) if batch >= m else np.random.default_rng(0).permutation(m)
    share = labels.counts.sum(1) / labels.counts.sum()
    offered, cost, n_iter = turns[:batch], math.inf, 0
    starts: list[tuple[Array, Array]] = []
    while True:
        columns = kernel(X, kernel.centres(data.X, data.first[offered]))
        features = DenseFeatures.standardizing(columns, share, labels.intercept)
        outcomes = [climb_with_teams(fit, labels) for fit in labels.begin(features, starts)]
        fits = [outcome.step.fit for outcome in outcomes]
        n_iter += max(len(outcome.history) - 1 for outcome in outcomes)
        gain = sum(fit.likelihood.empty_cost() - fit.cost for fit in fits)
        chance = sum(_chance_gain(fit, offered) for fit in fits)
        # The first round may have offered no centre near a rare class.
        if gain <= chance and (batch >= m or cost < math.inf):
            break
        previous, cost = cost, sum(fit.cost for fit in fits)
        least = ROUND_TOLERANCE * sum(map(labels.nats, fits))
        if batch >= m or previous - cost <= least or any(each.complaint for each in outcomes):
            break
        kept = np.unique(np.concatenate([fit.point.chosen for fit in fits]))
        if len(kept) >= MOST_VECTORS:
            full = f"it reached the limit of {MOST_VECTORS} vectors; lower gamma"
            outcomes[0] = outcomes[0]._replace(complaint=full)
            break
        starts = [(kept.searchsorted(fit.point.chosen), fit.state.gamma) for fit in fits]
        turns = np.roll(turns, -batch)
        offered = _next_offer(offered[kept], fits, turns[:batch])
        # The next batch is made before these names are bound again, so let go of this one.
        del columns, features, outcomes, fits
    belief = belief_in(gain, chance)
    if m <= HANDFUL and chance:
        belief = max(belief, LEAST_BELIEF)
    if not belief:
        outcomes = [
            outcome._replace(step=LaplaceStep(empty))
            for outcome, empty in zip(outcomes, labels.begin(features), strict=True)
        ]
    model = labels.join(outcomes).refined(climb, labels).conclude(belief or 1.0)
    return _vectors(model._replace(n_iter=n_iter), data.first[offered], features, m)


def _chance_gain(fit: Laplace, offered: Array) -> float:
    """Return the part of the log evidence that the vectors would gain on any labels."""
    likelihood, rows = fit.likelihood, offered[fit.point.chosen]
    own, totals = likelihood.counts[rows], likelihood.totals[rows]
    share = totals / likelihood.sizes.sum()
    # The columns have unit variance.
    lone = share * fit.point.columns[rows].diagonal() ** 2 > LONE * (1.0 - share)
    # Recalling one row is all that can be done for a class of one member.
    lone &= (own < likelihood.sizes).all(1)
    return float(np.maximum(lone * (own * likelihood.surprise).sum(1) / totals, CHANCE_GAIN).sum())


def _next_offer(vectors: Array, fits: list[Laplace], in_turn: Array) -> Array:
    """Return the present vectors, followed by the worst-fitted rows and those whose turn it is."""
    misfit = np.sum([np.abs(fit.expansion.residual[:, 0]) for fit in fits], 0)
    worst = np.argsort(-misfit, kind="stable")[: int(WORST_SHARE * len(in_turn))]
    return np.concatenate(
        [vectors, np.setdiff1d(np.union1d(worst, in_turn[len(worst) :]), vectors)]
    )


def _vectors(
    model: Classification[LogitPosterior], rows: Array, features: Features, m: int
) -> Vectors:
    """Return the model with the columns in the order of their training ``rows``."""
    order, posterior = rows.argsort(), model.posterior
    model = model._replace(posterior=posterior._replace(column=order.argsort()[posterior.column]))
    price = PRICE_SHARE * support_price(len(posterior.mean), m * len(posterior.intercepts))
    shift, scale = features.shift[order], features.scale[order]
    return Vectors(model, rows[order], shift, scale, model.log_evidence - price)
