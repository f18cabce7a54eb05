"""Find the relevance vectors of a regression without ever holding the whole kernel.

Rows are offered as centres in rounds. A round makes the columns of the present vectors and of a
batch of candidates, a block of rows at a time, keeps only their Gram matrix, and searches that.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sblkit.api.units import LARGEST_SCALE
from sblkit.estimators.kernels import Kernel
from sblkit.estimators.rows import candidate_rows, measurement_counts
from sblkit.inference.gram_side import GramState, condition_gram
from sblkit.linalg import dense, inplace
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.driver import drive
from sblkit.solvers.gram_search import gram_search

# A round offers this many candidates for each present vector, within these bounds.
CANDIDATES_PER_VECTOR = 3
SMALLEST_BATCH, LARGEST_BATCH = 256, 1024

# Up to this many rows, one round with all of them is quicker than several.
ONE_ROUND = 600

# This share of a batch is the worst-fitted rows, which find features that few rows show.
WORST_SHARE = 0.25

# A round must pay for its pass over the m rows: they end when one gains less per row than this
# times the tolerance times sqrt(m), which by default is 0.3% at 4,000 rows and 1.6% at 100,000.
ROUND_TOLERANCE = 0.5

# Time grows as the square of the number of vectors, and a model beyond this is no longer sparse.
MOST_VECTORS = 2000

# A column is scaled as if it varied by at least this share of its size. A very wide kernel
# varies by less, and magnifying it further would let the weights fit its rounding errors.
LEAST_VARIATION = 1e-8

# Choosing k centres and their variances hides more of the noise than fitting k weights does. On
# held-out rows, the usual estimate of its variance was too small by about (1 - k / m) to this power.
OPTIMISM = 3.5


@dataclass(frozen=True)
class Training:
    """The rows to fit, with the target centred and scaled to a weighted norm of 1.

    Attributes
    ----------
    X : array or sparse matrix of shape (m, d)
    rows : ndarray of shape (c,)
        The rows that may become relevance vectors, in the order in which they are offered.
    share : ndarray of shape (m,)
        The weight of each row. They sum to 1.
    count : float
        The number of measurements.
    intercept : bool
    target : ndarray of shape (m,)
    level, spread : float
        ``y = level + spread * target``. The spread is never 0, but the target may be.
    """

    X: Any
    rows: Array
    share: Array
    count: float
    intercept: bool
    target: Array
    level: float
    spread: float

    @classmethod
    def of(cls, X: Any, y: Array, weights: Array | None, intercept: bool) -> "Training":
        """Weigh the rows and standardise y."""
        counts = measurement_counts(X, y, weights)
        if counts is None:
            counts = np.ones(len(y))
        rows, count = candidate_rows(X, y, counts), float(counts.sum())
        if intercept and count < 1.5:
            raise ValueError("an intercept needs more than one row: 1 sample leaves nothing to fit")
        share, peak = counts / count, float(np.abs(y[rows]).max()) or 1.0
        if not 1 / LARGEST_SCALE < peak < LARGEST_SCALE:
            raise ValueError("y is beyond 1e±140; rescale it")
        origin = float(y[rows[0]]) if intercept else 0.0
        target = np.where(counts > 0, y - origin, 0.0)
        offset = dense.inner(share, target) if intercept else 0.0
        target -= offset
        spread = math.sqrt(dense.inner(share, target * target)) or peak
        return cls(X, rows, share, count, intercept, target / spread, origin + offset, spread)

    @property
    def n_rows(self) -> float:
        """The measurements that the intercept leaves."""
        return self.count - self.intercept

    def blocks(self, kernel: Kernel, index: Array) -> Iterator[tuple[slice, Array]]:
        """Yield some rows at a time of the columns that are centred on the rows ``index``."""
        centres = kernel.centres(self.X, index)
        for part in dense.chunks(len(self.share), len(index)):
            yield part, kernel(self.X[part], centres)


class Relevance(NamedTuple):
    """A fitted model, in the caller's units: ``y = level + (kernel - centre) @ mean + noise``.

    Attributes
    ----------
    index, centre, mean, prior_variance : ndarray of shape (k,)
    root : ndarray of shape (k, k)
        The posterior covariance is ``root^T root``.
    complaint : str or None
        Why the fit ended early, if it did.
    """

    index: Array
    centre: Array
    mean: Array
    prior_variance: Array
    root: Array
    noise: float
    log_evidence: float
    n_iter: int
    complaint: str | None


class _Round(NamedTuple):
    """The outcome of a search among some candidates, in the units of `Training`."""

    state: GramState
    index: Array
    centre: Array
    scale: Array
    mean: Array
    root: Array
    residual: Array


def find_relevance(data: Training, kernel: Kernel, tol: float, max_iter: int) -> Relevance:
    """Run rounds until one gains too little, or until one has had every row to choose from."""
    batch = len(data.rows) if len(data.rows) <= ONE_ROUND else SMALLEST_BATCH
    offered, n_iter = data.rows[:batch], 0
    position, snr, cost = 0, np.zeros(0), math.inf
    while True:
        gram, centre, scale = _moments(data, kernel, offered)
        start = condition_gram(gram, data.n_rows, np.arange(len(snr)), snr)
        if start is None:
            break
        outcome = drive(gram_search(start, tol, MOST_VECTORS), max_iter)
        state, complaint = outcome.step.state, outcome.complaint
        found = _read(data, kernel, state, offered, centre, scale)
        n_iter += len(outcome.history) - 1
        gain, cost, snr = cost - state.cost, state.cost, state.snr
        settled = gain <= ROUND_TOLERANCE * tol * data.n_rows**1.5
        if len(snr) == MOST_VECTORS:
            complaint = f"it reached the limit of {MOST_VECTORS} vectors; lower gamma"
        if complaint or settled or len(offered) == len(data.rows):
            break
        position += batch
        batch = min(max(CANDIDATES_PER_VECTOR * len(snr), SMALLEST_BATCH), LARGEST_BATCH)
        offered = _next_offer(data, found, position, batch)
    if not complaint and -cost / 2 < chance_evidence(len(snr), len(data.rows)):
        empty = condition_gram(np.ones((1, 1)), data.n_rows, np.arange(0), np.zeros(0))
        assert empty is not None
        found = _read(data, kernel, empty, offered, centre, scale)
    return _in_callers_units(data, found, n_iter, complaint)


def chance_evidence(k: int, n: int) -> float:
    """Return the log evidence that k vectors, chosen from n, may gain by fitting noise."""
    return k + math.log(n) / 2 if k else 0.0


def _next_offer(data: Training, found: _Round, position: int, batch: int) -> Array:
    """Return the present vectors, the worst-fitted rows, and the next rows in turn."""
    worst = np.argsort(-np.abs(found.residual[data.rows]))[: int(WORST_SHARE * batch)]
    in_turn = (position + np.arange(batch)) % len(data.rows)
    fresh = data.rows[np.union1d(worst, in_turn)]
    return np.concatenate([found.index, fresh[~np.isin(fresh, found.index)]])


def _moments(data: Training, kernel: Kernel, index: Array) -> tuple[Array, Array, Array]:
    """Return the Gram matrix of the centred, scaled columns and the target; centres and scales."""
    n = len(index)
    lower, shift = np.zeros((n, n), order="F"), np.zeros(n)
    sums, seen = np.zeros((n, 2)), 0.0
    for part, columns in data.blocks(kernel, index):
        share = data.share[part]
        if data.intercept and not seen and (seen := share.sum()):
            # Any value near the mean keeps the sums from cancelling.
            shift = dense.matvec(columns.T, share / seen)
        columns -= shift
        root = np.sqrt(share)[:, None]
        columns *= root
        sums += dense.correlate(columns, np.hstack([root, root * data.target[part, None]]))
        inplace.add_lower_gram(lower, columns)
    if data.intercept:
        shift += sums[:, 0]
        inplace.add_lower_gram(lower, sums[:, :1].T, -1.0)
    energy = np.maximum(lower.diagonal(), (LEAST_VARIATION * shift) ** 2)
    if not np.isfinite(energy).all():
        raise ValueError("the kernel has values so large that their squares overflow; rescale X")
    scale = np.where(energy > 0, energy, 1.0) ** -0.5
    lower *= scale
    lower *= scale[:, None]
    dense.diagonal(lower)[:] *= 0.5
    gram = np.ones((n + 1, n + 1))
    np.add(lower, lower.T, out=gram[:n, :n])
    gram[n, :n] = gram[:n, n] = sums[:, 1] * scale
    return gram, shift, scale


def _read(
    data: Training, kernel: Kernel, state: GramState, offered: Array, centre: Array, scale: Array
) -> _Round:
    """Return the chosen columns' posterior, and the residual that it leaves."""
    index, centre, scale = offered[state.chosen], centre[state.chosen], scale[state.chosen]
    mean, root = state.posterior()
    residual = data.target.copy()
    for part, columns in data.blocks(kernel, index):
        columns -= centre
        residual[part] -= dense.matvec(columns, mean * scale)
    return _Round(state, index, centre, scale, mean, root, residual)


def _in_callers_units(
    data: Training, found: _Round, n_iter: int, complaint: str | None
) -> Relevance:
    state, m = found.state, data.n_rows
    k = len(state.snr)
    misfit = dense.inner(data.share, found.residual**2)
    fitted = k - float((dense.column_energy(found.root) / state.snr).sum())
    # No model is expected to do worse on new rows than the empty one, whose misfit is 1.
    spare = max(m - fitted, dense.EPSILON) * max(1 - k / m, dense.EPSILON) ** OPTIMISM
    noise = max(data.count * min(misfit / spare, 1 / m), NOISE_FLOOR)
    quadratic = data.count * (misfit + float((found.mean**2 / state.snr).sum())) / noise
    variance = noise * data.spread**2
    cost = m * math.log(2 * math.pi * variance) + state.log_determinant() + quadratic
    order = found.index.argsort()
    unit = found.scale * math.sqrt(variance / data.count)
    return Relevance(
        index=found.index[order],
        centre=found.centre[order],
        mean=(found.mean * found.scale * data.spread)[order],
        prior_variance=(state.snr * unit**2)[order],
        root=(found.root * unit)[:, order],
        noise=variance,
        log_evidence=-cost / 2,
        n_iter=n_iter,
        complaint=complaint,
    )
