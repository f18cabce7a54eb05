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

# Rows of indicators are bound to repeat if they hold no more information than this, in nats beyond
# the logarithm of their number. The levels of one factor hold about 2 in all.
LEEWAY = 1.0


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
    total = seen if disagree or is_table(X, used[first], seen) else distinct
    if weights is None and total == len(y):
        return None
    counts = np.zeros(len(y))
    counts[used[first]] = np.bincount(copy_of, given[used]) * (total / given.sum())
    return counts


def is_table(X: Any, distinct: Array, seen: float) -> bool:
    """Whether the ``distinct`` rows of X, ``seen`` so often in all, are the cells of a table.

    Such rows repeat because there are no others, so fitting each one exactly is no overfit.
    """
    count = len(distinct)
    if count == 1 or count <= min(FEW_ROWS, seen / OFTEN):
        return True
    # With fewer columns, an exact fit of the distinct rows is evidence enough.
    if seen < 2 * count or X.shape[1] < count - 1:
        return False
    rows = X[distinct]
    marked = (rows != 0 if is_sparse(rows) else rows != rows[0]) * 1.0
    share = np.asarray(marked.mean(0))
    information = -np.log(share**2 + (1.0 - share) ** 2).sum()
    return bool(information <= np.log(count) + LEEWAY) and (
        _count_distinct(fingerprints(marked)) == count
    )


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
