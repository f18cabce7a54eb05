"""Many rows reduced to a few with the same scatter: all that a linear model needs of them.

Sums of squares lose a small spread beside a large offset, and a small residual beside a large
signal. So each block is centred on its own mean, and is kept as a triangular root of its scatter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sblkit.linalg import dense, tiles
from sblkit.linalg.dense import Array
from sblkit.model.noise import CONSTANT


class Summary(NamedTuple):
    """Weighted rows of c columns.

    Attributes
    ----------
    root : ndarray of shape (p, c)
        ``root^H root`` is the weighted scatter of the rows about ``mean``, and p is at most c.
    mean : ndarray of shape (c,), or None
        Their weighted mean, or None if the scatter is taken about zero.
    weight : float
        The sum of their weights.
    """

    root: Array
    mean: Array | None
    weight: float

    def varying_root(self) -> Array:
        """Return the root with zeros in the columns that are constant up to rounding."""
        if self.mean is None:
            return self.root
        spread = np.hypot.reduce(np.abs(self.root), 0) / self.weight**0.5
        return self.root * (spread > CONSTANT * np.abs(self.mean))


def summarize(rows: Array, weights: Array | None, centred: bool) -> Summary:
    """Return the summary of ``rows``, which are overwritten. No ``weights`` means ones."""
    mean, shares = None, np.ones(len(rows)) if weights is None else weights
    weight = float(shares.sum())
    if centred:
        # Taking the first row away first makes the mean of a constant exact.
        first = rows[0].copy()
        rows -= first
        rest = np.einsum("i,ij->j", shares / weight, rows)
        rows -= rest
        mean = first + rest
    if weights is not None:
        rows *= np.sqrt(weights)[:, None]
    return Summary(_root(rows), mean, weight)


def merge(parts: Sequence[Summary]) -> Summary:
    """Return the summary of all rows: the scatter within the parts, and that of their means."""
    roots, mean = [part.root for part in parts], None
    weights = np.array([part.weight for part in parts])
    if parts[0].mean is not None:
        between, mean, _ = summarize(np.array([part.mean for part in parts]), weights, True)
        roots.append(between)
    return Summary(_root(np.vstack(roots)), mean, float(weights.sum()))


def _root(rows: Array) -> Array:
    with np.errstate(all="ignore"):
        gram = tiles.gram(rows)
        # A column that is zero in this block, as most indicators are, need not force a QR.
        zero = np.flatnonzero(gram.diagonal() == 0)
        zero = zero[~rows[:, zero].any(0)]
        gram[zero, zero] = 1.0
        factor = tiles.cholesky(gram)
    if factor is None:
        return dense.triangular_root(rows)
    factor[zero, zero] = 0.0
    return dense.adjoint(factor)
