"""Find the relevance vectors of a classification, holding only a batch of the kernel's columns.

Rows are offered as centres in rounds. Each round searches the present vectors, the worst-fitted
rows and the next rows in turn. A small problem offers every row at once.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sblkit.estimators.kernels import Kernel
from sblkit.estimators.rows import _fingerprints as fingerprints
from sblkit.linalg.dense import Array
from sblkit.model.features import DenseFeatures
from sblkit.solvers.classes import Classification, Settings, begin, climb, combine, contests
from sblkit.solvers.moves import NOTHING

# A batch holds this many entries, unless that is fewer than the first number of candidates. It
# then holds up to the second number of entries (512 MB), and never fewer than the last of columns.
BATCH_ENTRIES = 2**21
USUAL_BATCH, MOST_ENTRIES, SMALLEST_BATCH = 512, 2**26, 64

# This share of a batch is the worst-fitted rows, which find what only a few rows show.
WORST_SHARE = 0.25

# Rounds end when one gains less than this many times the tolerance of a step.
ROUND_TOLERANCE = 100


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

    ``merit`` is the log evidence, less what as many vectors could gain by chance.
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
    while True:
        rows = data.index[offered]
        columns = kernel(X, kernel.centres(data.X, rows))
        features = DenseFeatures.standardizing(columns, share, settings.intercept)
        outcomes = [
            climb(begin(features, pair, settings, *start), settings)
            for pair, start in zip(pairs, starts, strict=True)
        ]
        fits = [outcome.step.fit for outcome in outcomes]
        previous, cost = cost, sum(fit.cost for fit in fits)
        least = ROUND_TOLERANCE * sum(settings.nats(fit.likelihood) for fit in fits)
        if batch >= m or previous - cost <= least or any(o.complaint for o in outcomes):
            break
        kept = np.unique(np.concatenate([fit.point.chosen for fit in fits]))
        starts = [(kept.searchsorted(fit.point.chosen), fit.state.gamma) for fit in fits]
        misfit = sum(np.abs(fit.expansion.residual[:, 0]) for fit in fits)
        worst = np.argsort(-misfit, kind="stable")[: int(WORST_SHARE * batch)]
        turns = np.roll(turns, -batch)
        fresh = np.union1d(worst, turns[: batch - len(worst)])
        offered = np.concatenate([offered[kept], np.setdiff1d(fresh, offered[kept])])
        del columns, features, outcomes, fits
    model = combine(outcomes, data.counts, settings)
    order = rows.argsort()
    posterior = model.posterior._replace(column=order.argsort()[model.posterior.column])
    merit = model.log_evidence - len(posterior.mean)
    return Vectors(
        model._replace(posterior=posterior), rows[order], features.shift[order], features.scale[order], merit
    )
