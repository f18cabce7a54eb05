"""Accept A in each of its forms."""

from typing import Any

import numpy as np

from sblkit.api import checks
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import DenseDictionary, Dictionary


def as_dictionary(A: Any) -> Dictionary:
    """Return ``A`` as a dictionary with finite entries."""
    if isinstance(A, Dictionary):
        return A
    dictionary = DenseDictionary(checks.numbers("A", A, (2,)))
    # The column norms are needed anyway, and they are finite only if every entry is.
    if not np.isfinite(dictionary.energy).all():
        checks.finite("A", dictionary.matrix, (2,))
        raise ValueError("A has entries so large that their squares overflow; rescale it")
    if not dictionary.energy.all() and dictionary.matrix[:, dictionary.energy == 0].any():
        raise ValueError("A has a column so small that its squares underflow; rescale it")
    return dictionary


def new_columns(A_new: Any, n: int, index: Array) -> Array:
    """Return the columns ``index`` of rows to predict at, which must have ``n`` columns."""
    rows = np.atleast_2d(checks.finite("A_new", A_new, (1, 2)))
    if rows.shape[1] != n:
        raise ValueError(f"A_new has {rows.shape[1]} columns, but the fit had {n}")
    return dense.take_columns(rows, index)
