"""Choose the training rows that may become relevance vectors."""

from typing import Any

import numpy as np

from sblkit.api.repeats import fingerprints
from sblkit.linalg.dense import Array

GOLDEN_RATIO = (1 + 5**0.5) / 2


def candidate_rows(X: Any, y: Array, counts: Array) -> Array:
    """Return one copy of each row that counts, ordered so that every run of them spans y."""
    used = counts.nonzero()[0]
    index = used[np.sort(np.unique(fingerprints(X)[used], return_index=True)[1])]
    spread = (np.arange(len(index)) * GOLDEN_RATIO % 1.0).argsort()
    ranks = np.empty_like(spread)
    ranks[spread] = np.arange(len(index))
    return index[y[index].argsort(kind="stable")][ranks]
