"""Find the rows that repeat, and decide how many measurements the rows amount to."""

from functools import lru_cache
from typing import Any

import numpy as np

from sblkit.api.operands import is_sparse
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# Repeated measurements show themselves by disagreeing: more targets than this per distinct X.
REPLICATED = 1.05

# So few distinct rows, each seen so often, are a small table measured without noise.
FEW_ROWS, OFTEN = 20, 4


def measurement_counts(X: Any, y: Array, weights: Array | None) -> Array | None:
    """Return how many independent measurements each row is worth, or None if each is worth one.

    A weight is the same as that many copies of its row. But noise does not repeat itself: a copy
    of a row adds no evidence, and counting it would drive the noise estimate to zero. So weights
    are scaled to sum to the number of distinct rows, unless the rows may be true repeats. The
    first copy of a row carries the weight of all.
    """
    targets = y if y.ndim == 1 and y.dtype.kind != "c" else fingerprints(y.reshape(len(y), -1))
    if weights is None and _count_distinct(targets) == len(y):
        return None
    given = np.ones(len(y)) if weights is None else weights
    used = given.nonzero()[0]
    inputs, targets = fingerprints(X)[used], targets[used]
    _, first, copy_of = np.unique(inputs + 1j * targets, return_index=True, return_inverse=True)
    seen, distinct = max(len(used), given.sum()), len(first)
    disagree = distinct > REPLICATED * _count_distinct(inputs)
    small_table = distinct == 1 or distinct <= min(FEW_ROWS, seen / OFTEN)
    total = seen if disagree or small_table else distinct
    if weights is None and total == len(y):
        return None
    counts = np.zeros(len(y))
    counts[used[first]] = np.bincount(copy_of, given[used]) * (total / given.sum())
    return counts


def _count_distinct(values: Array) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


@lru_cache(8)
def _direction(length: int) -> Array:
    return np.random.default_rng(0).uniform(1.0, 2.0, length)


def fingerprints(X: Any) -> Array:
    """Return a number for each row: equal for equal rows, and almost surely for no others."""
    if X.dtype.kind == "c":
        return fingerprints(X.real) + np.pi * fingerprints(X.imag)
    low, high = X.min(0), X.max(0)
    if is_sparse(X):
        low, high = low.toarray().ravel(), high.toarray().ravel()
    direction = _direction(X.shape[1]) / np.where(high > low, high - low, np.inf)
    if is_sparse(X):
        return X @ direction
    # Not BLAS, whose rounding depends on the position of the row.
    parts = dense.chunks(*X.shape)
    return np.concatenate([((X[part] - low) * direction).sum(1) for part in parts])
