"""Tell how far new rows are from the training data, as a kernel that decays with distance sees it.

A relevance vector machine's own variance comes from its weights. Far from the data every column
is zero, so that variance vanishes just where least is known.
"""

from typing import Any, NamedTuple

import numpy as np

from sblkit.estimators.kernels import Kernel
from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# This many training rows stand for the data, and this many of those measure its spacing.
LANDMARKS, PROBES = 1024, 32

# A row is inside the data if it is as near a landmark as all but this share of the probes are.
OUTLYING = 0.1

# Whatever the spacing, a row is outside where every landmark's kernel has fallen below this share.
FAINT = 0.25

# A kernel of distance is largest between a row and itself, and equally so for every row, to within
# this ratio, which leaves room for the rounding of a narrow one.
EVEN_PEAK = 0.999


class Reach(NamedTuple):
    """The training rows that stand for the data: as centres, and the first few as rows."""

    kernel: Kernel
    landmarks: Any
    probes: Any

    @classmethod
    def of(cls, kernel: Kernel, X: Any, rows: Array, vectors: Array) -> "Reach":
        """Keep some of the distinct ``rows``, and all of the relevance ``vectors``."""
        index = rows[:LANDMARKS]
        if len(rows) > LANDMARKS:
            index = np.concatenate([index, np.setdiff1d(vectors, index)])
        return cls(kernel, kernel.centres(X, index), X[index[:PROBES]])

    def novelty(self, X: Any) -> Array:
        """Return, for each row, 0 inside the data, rising to 1 where no training row reaches."""
        values = self.kernel(self.probes, self.landmarks)
        peak = float(values.max())
        if peak <= 0 or values.diagonal().min() < EVEN_PEAK * peak:
            return np.zeros(X.shape[0])
        np.fill_diagonal(values, 0.0)
        inside = max(float(np.quantile(values.max(1), OUTLYING)), FAINT * peak)
        parts = dense.chunks(X.shape[0], self.landmarks.shape[0])
        nearest = np.concatenate([self.kernel(X[part], self.landmarks).max(1) for part in parts])
        return np.clip(1 - nearest / inside, 0.0, 1.0) ** 2
