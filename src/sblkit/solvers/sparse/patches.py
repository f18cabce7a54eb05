"""Choose afresh among similar columns, one small patch of them at a time.

Two close spikes under a blur can be mimicked by three wrong ones, and no single move repairs that.
But a patch is small enough for a beam search over its subsets, with the rest of the fit held fixed.
"""

import math
from typing import NamedTuple

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.operator import as_operator
from sblkit.model.problem import Problem

# Columns whose squared correlation exceeds this affect each other's choice.
RELATED = 0.03

# A patch has this many active columns at most, and this many in all: a subset fits in one integer.
MEMBERS, COLUMNS = 8, 48

# This many subsets of each size are carried on. A cancelling pair ranks low until it is complete.
BEAM = 384

# Columns hardly cancel if each keeps this share of its precision. Then this narrow a beam will do.
INDEPENDENT, NARROW_BEAM = 5e-4, 16

# A subset must gain this many nats to replace the one in use.
LEAST_GAIN = 0.01

# This many of the best subsets are averaged.
AVERAGED = 64

# A patch is doubtful if its best subset is this far from that average, in relative squared error.
TOLERATED = 1e-3

# Columns less probable than this are left out of the average.
UNLIKELY = 0.01

# The noise is taken to be at least this share of the slab, or rounding would decide the search.
QUIETEST = 1e-8

# The search ends after this many products with the dictionary, so its time stays linear in n.
MOST_PRODUCTS = 20_000


class Patched(NamedTuple):
    """What `rearrange` found.

    Attributes
    ----------
    mean : ndarray of shape (n, r)
        The coefficients of the most probable subset of each patch.
    inclusion : ndarray of shape (n,)
        NaN for columns that were not examined.
    hedge : ndarray of shape (n,)
        Variances that spread each doubtful patch over its likely subsets; NaN elsewhere.
    """

    mean: Array
    inclusion: Array
    hedge: Array


def rearrange(problem: Problem, mean: Array, noise: float, suspects: Array) -> Patched:
    """Search the patch around each of ``suspects``, which are active columns, worst first.

    ``mean`` has shape (n, r), and is zero outside the support. There must be no groups.
    """
    dictionary, mean = problem.dictionary, mean.copy()
    n, power = len(mean), dense.row_energy(mean)
    k, inclusion, hedge = np.count_nonzero(power), np.full(n, np.nan), np.full(n, np.nan)
    price, typical = math.log((n - k + 0.5) / (k + 0.5)), power.sum() / max(k, 1)
    residual = problem.data - as_operator(dictionary).times(mean)
    done, products = power == 0, 0
    for seed in suspects:
        if done[seed] or products > MOST_PRODUCTS:
            continue
        index, members = _patch(problem, seed, power > 0)
        done[index[:members]] = True
        products += len(index) + 2 * members
        columns = dictionary.columns(index)
        residual = residual + dense.matmul(columns, mean[index])
        slab = (typical + power[index[:members]].mean()) / 2
        level = max(noise, QUIETEST * slab)
        # In these units the prior is the identity, so each pivot is at least 1.
        precision = dense.gram(columns) * (slab / level) + np.eye(len(index))
        scores = dense.correlate(columns, residual) * (math.sqrt(slab) / level)
        holds, probability = _likely_subsets(precision, scores, members, problem.weight, price)
        systems = precision * (holds[:, :, None] & holds[:, None] | np.eye(len(index), dtype=bool))
        solutions = np.linalg.solve(systems, scores * holds[:, :, None]) * math.sqrt(slab)
        mean[index], inclusion[index] = solutions[0], np.minimum(probability @ holds, 1.0)
        average = np.einsum("b,bcr->cr", probability, solutions)
        if dense.energy(average - mean[index]) > TOLERATED * dense.energy(average):
            hedge[index] = dense.row_energy(average) * (inclusion[index] > UNLIKELY)
        residual -= dense.matmul(columns, mean[index])
        power[index] = dense.row_energy(mean[index])
        done[index] |= power[index] == 0
    return Patched(mean, inclusion, hedge)


def _patch(problem: Problem, seed: int, active: Array) -> tuple[Array, int]:
    """Return the columns of a patch, the active ones first, and how many those are."""
    dictionary = problem.dictionary
    energy = np.where(dictionary.energy > 0, dictionary.energy, np.inf)
    members, closeness = [seed], np.zeros(len(active))
    while True:
        overlap = dictionary.correlate(dictionary.columns(np.array(members[-1:])))
        closeness = np.maximum(closeness, dense.row_energy(overlap) / energy / energy[members[-1]])
        closeness[members] = 0.0
        nearest = int((closeness * active).argmax())
        if len(members) == MEMBERS or closeness[nearest] * active[nearest] <= RELATED:
            break
        members.append(nearest)
    rivals = np.flatnonzero((closeness > RELATED) & ~active)
    rivals = rivals[np.argsort(-closeness[rivals], kind="stable")]
    return np.append(members, rivals)[:COLUMNS], len(members)


def _likely_subsets(
    precision: Array, scores: Array, members: int, weight: float, price: float
) -> tuple[Array, Array]:
    """Return the most probable subsets as rows of flags, best first, and their probabilities.

    Each subset in the beam keeps its rows of the Cholesky factor, and the pivots and scores that
    they leave to the other columns. The first ``members`` columns are the subset in use.
    """
    factor = dense.cholesky(precision)
    kept = 0.0 if factor is None else (dense.abs2(factor.diagonal()) / precision.diagonal()).real
    beam = NARROW_BEAM if np.min(kept) > INDEPENDENT else BEAM
    bits = np.int64(1) << np.arange(len(scores))
    rows = np.zeros((1, 0, len(bits)), precision.dtype)
    pivots, left = precision.diagonal().real[None], scores[None]
    subsets, values = [np.zeros(1, np.int64)], [np.zeros(1)]
    for size in range(1, min(members + 2, len(bits)) + 1):
        gain = weight * (dense.abs2(left).sum(2) / pivots - np.log(pivots)) - price
        grown, value = (subsets[-1][:, None] | bits).ravel(), (values[-1][:, None] + gain).ravel()
        rank = np.where(grown == np.repeat(subsets[-1], len(bits)), np.inf, -value)
        if size <= members:
            rank[(grown == 2**size - 1) & (rank < np.inf)] = -np.inf
        # A subset is reached in as many ways as it has columns.
        most = min(beam * size, int(np.count_nonzero(rank < np.inf)))
        best = np.argpartition(rank, most - 1)[:most]
        best = best[np.unique(grown[best], return_index=True)[1]]
        best = best[np.argsort(rank[best], kind="stable")[:beam]]
        subsets.append(grown[best])
        values.append(value[best])

        parent, added = np.divmod(best, len(bits))
        root, rows = np.sqrt(pivots[parent, added])[:, None], rows[parent]
        link = rows[np.arange(len(best)), :, added].conj()
        row = (precision.T[added] - np.einsum("bs,bsc->bc", link, rows)) / root
        left = left[parent] - row[:, :, None] * (left[parent, added] / root)[:, None]
        pivots = np.maximum(pivots[parent] - dense.abs2(row), 1.0)
        rows = np.concatenate([rows, row[:, None]], axis=1)
    subset, value = np.concatenate(subsets), np.concatenate(values)
    value += LEAST_GAIN * (subset == 2**members - 1)
    best = np.argsort(-value, kind="stable")[:AVERAGED]
    odds = np.exp(value[best] - value[best[0]])
    return (subset[best, None] & bits) > 0, odds / odds.sum()
