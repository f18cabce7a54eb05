"""Find the relevance vectors of a regression without ever holding the whole kernel.

Rows are offered as centres in rounds. A round makes the columns of the present vectors and of a
batch of candidates, a block of rows at a time, keeps only their Gram matrix, and searches that.
"""

import math
from typing import NamedTuple

import numpy as np

from sblkit.estimators.kernel_regression import Training
from sblkit.estimators.kernels import Kernel
from sblkit.inference.gram_side import GramState, condition_gram
from sblkit.linalg import dense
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

# The last step may drop a few vectors, so a model with this share of the limit has reached it.
NEARLY_FULL = 0.99

# A model with this many vectors per row is checked by leaving out each row.
MANY_VECTORS = 0.2

# Choosing k centres and their variances hides more noise than fitting k weights does. Measured on
# held-out rows, the usual estimate of its variance is too small by about (1 - k / m) to this power.
OPTIMISM = 3.5


class Relevance(NamedTuple):
    """A fitted model, in the caller's units: ``y = level + (kernel - centre) @ mean + noise``.

    Attributes
    ----------
    vectors, centre, mean, prior_variance : ndarray of shape (k,)
    root : ndarray of shape (k, k)
        The posterior covariance is ``root^T root``.
    complaint : str or None
        Why the fit ended early, if it did.
    """

    vectors: Array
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
    vectors: Array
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
        gram, centre, scale = data.moments(kernel, offered)
        start = condition_gram(gram, data.n_rows, np.arange(len(snr)), snr)
        if start is None:
            break
        outcome = drive(gram_search(start, tol, MOST_VECTORS), max_iter)
        state, complaint = outcome.step.state, outcome.complaint
        found = _read(data, kernel, state, offered, centre, scale)
        n_iter += len(outcome.history) - 1
        gain, cost, snr = cost - state.cost, state.cost, state.snr
        settled = gain <= ROUND_TOLERANCE * tol * data.n_rows * math.sqrt(data.n_rows)
        full = len(snr) > NEARLY_FULL * MOST_VECTORS
        if complaint or settled or full or len(offered) == len(data.rows):
            break
        position += batch
        batch = min(max(CANDIDATES_PER_VECTOR * len(snr), SMALLEST_BATCH), LARGEST_BATCH)
        offered = _next_offer(data, found, position, batch)
    if _fits_only_noise(data, kernel, found):
        empty = condition_gram(np.ones((1, 1)), data.n_rows, np.arange(0), np.zeros(0))
        assert empty is not None
        found = _read(data, kernel, empty, offered, centre, scale)
    elif full:
        complaint = f"it reached the limit of {MOST_VECTORS} vectors; lower gamma"
    return _in_callers_units(data, found, n_iter, complaint)


def _fits_only_noise(data: Training, kernel: Kernel, found: _Round) -> bool:
    """Return whether the empty model should be preferred."""
    k = len(found.vectors)
    # Each vector gains up to about a nat by chance, and the best of many gains more.
    if -found.state.cost / 2 < k + math.log(len(data.rows)) / 2:
        return True
    if k < MANY_VECTORS * data.n_rows:
        return False
    # Columns that each cover one row have a high evidence, but predict nothing once it is left out.
    leverage = np.full(len(data.share), float(data.intercept))
    for part, columns in data.blocks(kernel, found.vectors):
        columns -= found.centre
        leverage[part] += dense.row_energy(dense.matmul(columns, (found.root * found.scale).T))
    spare = np.maximum(1 - leverage * np.minimum(data.share, 1 / data.count), dense.EPSILON)
    return dense.inner(data.share, (found.residual / spare) ** 2) > 1


def _next_offer(data: Training, found: _Round, position: int, batch: int) -> Array:
    """Return the present vectors, the worst-fitted rows, and the next rows in turn."""
    worst = np.argsort(-np.abs(found.residual[data.rows]))[: int(WORST_SHARE * batch)]
    in_turn = (position + np.arange(batch)) % len(data.rows)
    fresh = data.rows[np.union1d(worst, in_turn)]
    return np.concatenate([found.vectors, fresh[~np.isin(fresh, found.vectors)]])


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
    # No model is expected to do worse on new rows than the empty one, whose misfit is 1.
    spare = max(m - state.fitted(), dense.EPSILON) * max(1 - k / m, dense.EPSILON) ** OPTIMISM
    noise = max(data.count * min(misfit / spare, 1 / m), NOISE_FLOOR)
    quadratic = data.count * (misfit + float((found.mean**2 / state.snr).sum())) / noise
    variance = noise * data.spread**2
    cost = m * math.log(2 * math.pi * variance) + state.log_determinant() + quadratic
    order = found.vectors.argsort()
    unit = found.scale * math.sqrt(variance / data.count)
    return Relevance(
        vectors=found.vectors[order],
        centre=found.centre[order],
        mean=(found.mean * found.scale * data.spread)[order],
        prior_variance=(state.snr * unit**2)[order],
        root=(found.root * unit)[:, order],
        noise=variance,
        log_evidence=-cost / 2,
        n_iter=n_iter,
        complaint=complaint,
    )
