"""Find the relevance vectors of a classification, holding only a batch of the kernel's columns.

Rows are offered as centres in rounds. Each round searches the present vectors, the worst-fitted
rows and the next rows in turn. A small problem offers every row at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sblkit.estimators.kernels import Kernel
from sblkit.estimators.rows import fingerprints
from sblkit.inference.labels.laplace import Laplace
from sblkit.linalg.dense import Array
from sblkit.model.features import DenseFeatures, Features
from sblkit.model.prior import support_price
from sblkit.solvers.laplace.classes import Classification, Settings, begin, combine, contests
from sblkit.solvers.laplace.newton import LaplaceStep
from sblkit.solvers.laplace.team import climb_with_teams
from sblkit.solvers.moves import NOTHING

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

# A narrow kernel lets each vector recall its own label and nothing else, which makes confident
# mistakes on new rows. The empty model stands in if it is this many nats a class better.
CLEAR_LOSS = 3.0

# Kernels are compared at this share of the sparse prior's price. Neighbouring rows are much the
# same choice, so the full price would favour wide kernels; with none, the narrowest would win.
PRICE_SHARE = 0.5


class LabelledRows(NamedTuple):
    """The distinct rows of a training set, in an order that does not depend on the one given.

    Attributes
    ----------
    X : array of shape (m, n_features)
        Every training row.
    index : ndarray of shape (d,)
        One copy of each distinct row whose weight is not zero.
    counts : ndarray of shape (d, n_classes)
    """

    X: Any
    index: Array
    counts: Array

    @classmethod
    def merging(cls, X: Any, counts: Array) -> "LabelledRows":
        """Add up the ``counts`` of equal rows."""
        used = counts.any(1).nonzero()[0]
        _, first, copy_of = np.unique(fingerprints(X[used]), True, True)
        merged = np.column_stack([np.bincount(copy_of, own) for own in counts[used].T])
        return cls(X, used[first], merged)


class Vectors(NamedTuple):
    """A model on the columns ``(kernel(X, X[rows]) - shift) * scale``; ``rows`` ascend.

    ``merit`` is the log evidence, less a price on the vectors, by which kernels are compared.
    """

    model: Classification
    rows: Array
    shift: Array
    scale: Array
    merit: float


def find_vectors(data: LabelledRows, kernel: Kernel, settings: Settings) -> Vectors:
    """Run rounds until one gains too little, or has had every row to choose from."""
    m, X, pairs = len(data.index), data.X[data.index], contests(data.counts)
    batch = max(BATCH_ENTRIES // m, min(USUAL_BATCH, MOST_ENTRIES // m), SMALLEST_BATCH)
    turns = np.arange(m) if batch >= m else np.random.default_rng(0).permutation(m)
    share = data.counts.sum(1) / data.counts.sum()
    offered, starts, cost = turns[:batch], [(NOTHING, NOTHING)] * len(pairs), math.inf
    n_iter = 0
    while True:
        columns = kernel(X, kernel.centres(data.X, data.index[offered]))
        features = DenseFeatures.standardizing(columns, share, settings.intercept)
        outcomes = [
            climb_with_teams(begin(features, pair, settings, *start), settings)
            for pair, start in zip(pairs, starts, strict=True)
        ]
        fits = [outcome.step.fit for outcome in outcomes]
        n_iter += max(len(outcome.history) - 1 for outcome in outcomes)
        if sum(_gain_beyond_memory(fit, offered) for fit in fits) < -CLEAR_LOSS * len(fits):
            steps = [LaplaceStep(begin(features, pair, settings), True) for pair in pairs]
            outcomes = [old._replace(step=step) for old, step in zip(outcomes, steps, strict=True)]
            break
        previous, cost = cost, sum(fit.cost for fit in fits)
        least = ROUND_TOLERANCE * sum(settings.nats(fit.likelihood) for fit in fits)
        if batch >= m or previous - cost <= least or any(each.complaint for each in outcomes):
            break
        kept = np.unique(np.concatenate([fit.point.chosen for fit in fits]))
        if len(kept) >= MOST_VECTORS:
            complaint = f"it reached the limit of {MOST_VECTORS} vectors; lower gamma"
            outcomes[0] = outcomes[0]._replace(complaint=complaint)
            break
        starts = [(kept.searchsorted(fit.point.chosen), fit.state.gamma) for fit in fits]
        turns = np.roll(turns, -batch)
        offered = _next_offer(offered[kept], fits, turns[:batch])
        # The next batch is made before these names are bound again, so let go of this one.
        del columns, features, outcomes, fits
    model = combine(outcomes, data.counts, settings)._replace(n_iter=n_iter)
    return _vectors(model, data.index[offered], features, m)


def _gain_beyond_memory(fit: Laplace, offered: Array) -> float:
    """Return the log evidence gained, less what the vectors gain by recalling their own labels."""
    likelihood, rows = fit.likelihood, offered[fit.point.chosen]
    own, totals = likelihood.counts[rows], likelihood.totals[rows]
    # The cosine between each column, which has unit variance, and a spike on its own row.
    spike = np.abs(fit.point.columns[rows].diagonal()) * np.sqrt(totals / likelihood.sizes.sum())
    recalled = spike * (own * likelihood.surprise).sum(1) / totals
    return likelihood.empty_cost() - fit.cost - float(recalled.sum())


def _next_offer(vectors: Array, fits: list[Laplace], in_turn: Array) -> Array:
    """Return the present vectors, followed by the worst-fitted rows and those whose turn it is."""
    misfit = np.sum([np.abs(fit.expansion.residual[:, 0]) for fit in fits], 0)
    worst = np.argsort(-misfit, kind="stable")[: int(WORST_SHARE * len(in_turn))]
    return np.concatenate(
        [vectors, np.setdiff1d(np.union1d(worst, in_turn[len(worst) :]), vectors)]
    )


def _vectors(model: Classification, rows: Array, features: Features, m: int) -> Vectors:
    """Return the model with the columns in the order of their training ``rows``."""
    order, posterior = rows.argsort(), model.posterior
    model = model._replace(posterior=posterior._replace(column=order.argsort()[posterior.column]))
    price = PRICE_SHARE * support_price(len(posterior.mean), m * len(posterior.intercepts))
    shift, scale = features.shift[order], features.scale[order]
    return Vectors(model, rows[order], shift, scale, model.log_evidence - price)
