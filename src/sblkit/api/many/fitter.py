"""Fit a batch of columns, given everything that depends only on A."""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from sblkit.api import checks
from sblkit.api.direct import conclude, solve
from sblkit.api.many.results import Outcome
from sblkit.api.many.together import Together
from sblkit.api.operands import SMALL, as_dictionary, is_sparse
from sblkit.api.options import Options
from sblkit.api.repeats import fingerprints
from sblkit.api.result import Result
from sblkit.api.route import route
from sblkit.api.units import Design, design
from sblkit.api.watching import held_warnings
from sblkit.linalg.dense import Array

# Columns that are fitted one at a time travel in about this many batches, of at most this size:
# enough to balance the workers and move a progress bar, and too few for messages to matter.
BATCHES, LARGEST_BATCH = 64, 32


class Fitter:
    """Fits columns of a Y of the given ``shape``. It is built once and sent to the workers."""

    def __init__(self, A: Any, shape: tuple[int, ...], options: Options) -> None:
        self.options = options
        # A itself, kept if some columns must go through `fit`.
        self._operand: Any = None
        self._design: Design | None = None
        self._together: Together | None = None
        is_plain = options.correlation is None and not isinstance(options.noise_variance, str)
        is_direct = is_plain and options.solver != "matrix-free" and _is_held_dense(A)
        operand: Any = as_dictionary(A) if is_direct else A
        if len(np.shape(operand)) != 2:
            raise ValueError(f"A must have 2 dimensions, but has shape {np.shape(operand)}")
        m, self.n_columns = map(int, np.shape(operand))
        if shape[0] != m:
            hint = "; pass its transpose" if shape[1] == m else ""
            raise ValueError(f"Y has shape {shape}, but A has {m} rows{hint}")
        if is_direct:
            self._design = design(
                operand, options.noise_variance, options.groups, options.intercept
            )
            if options.noise_variance is None and _repeats(fingerprints(operand.matrix)):
                self._operand = operand
            self._together = Together.if_suited(self._design, options, shape[1])
        else:
            self._operand = A

    def batches(self, Y: Array) -> list[Array]:
        """Split Y. The split does not depend on the workers, so neither do the answers."""
        if self._together is None:
            size = min(math.ceil(Y.shape[1] / BATCHES), LARGEST_BATCH)
        else:
            size = self._together.batch_size
        return np.array_split(Y, math.ceil(Y.shape[1] / size), 1)

    def fit(self, Y: Array) -> list[Outcome]:
        """Return the outcome for each column of a batch."""
        found = {} if self._together is None else self._together.fit(Y)
        return [self._finish(y, found.get(i)) for i, y in enumerate(Y.T)]

    def _shares(self, y: Array) -> bool:
        """Whether the design will do. It will not if rows of A repeat in y: `fit` merges those."""
        return self._design is not None and (self._operand is None or not _repeats(y))

    def _finish(self, y: Array, found: Outcome | None) -> Outcome:
        """Return what was ``found`` for a column if it will do, or else fit the column alone."""
        options = self.options
        if found is not None and isinstance(found.answer, Result) and self._shares(y):
            if found.answer.converged:
                return found
            options = replace(options, init=found.answer)
        with held_warnings() as warnings:
            try:
                return Outcome(self._alone(checks.measurements(y, len(y)), options), warnings)
            # Whatever goes wrong with one column must not lose the others.
            except Exception as error:
                return Outcome(error, [])

    def _alone(self, y: Array, options: Options) -> Result:
        if self._design is None or not self._shares(y):
            # Each column starts from the same state of a generator, whichever worker it falls to.
            seed = deepcopy(options.random_state)
            return route(self._operand, y, replace(options, random_state=seed))
        problem, units = self._design.standardize(y)
        return conclude(solve(problem, units, options), units, options)


def _repeats(values: Array) -> bool:
    return len(np.unique(values)) < len(values)


def _is_held_dense(A: Any) -> bool:
    """Whether `fit` would work on A as a matrix in memory."""
    if is_sparse(A):
        return math.prod(A.shape) <= SMALL
    return hasattr(A, "iloc") or isinstance(A, np.ndarray | list | tuple)
