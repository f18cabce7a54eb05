"""Carry a batch of columns to the stacked search, and its answers back to the caller's units."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sblkit.api.direct import COLLAPSE, COLLAPSED, solver_name
from sblkit.api.many.results import Outcome
from sblkit.api.options import Options
from sblkit.api.result import Centre, Result
from sblkit.api.units import Design
from sblkit.inference.condition import condition_on
from sblkit.inference.covariance import RootCovariance
from sblkit.inference.stacked.problems import Problems, Spectrum
from sblkit.linalg import dense, tiles
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import DenseDictionary
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.select import SOLVERS
from sblkit.solvers.sparse.verdict import inflation
from sblkit.solvers.stacked import default, newton
from sblkit.solvers.stacked.answers import Answers
from sblkit.solvers.stacked.local import slot_count

SEARCHES: dict[str, Callable[[Problems, float], Iterator[Answers]]] = {
    "auto": partial(default.search, average=True),
    "sparse": partial(default.search, average=False),
    "flat": newton.search,
}

# The flat prior keeps a third or more of min(m, n) columns, and a stack scans all the others at
# every step. Beyond this min(m, n), `fit` is as fast.
MOST_FLAT_RANK = 128

# The Gram matrix is held, and at this many columns it takes 34 MB.
MOST_COLUMNS = 2048

# A's decomposition is repaid by this many problems, or by this many for each of its directions.
FEWEST_PROBLEMS, PROBLEMS_PER_DIRECTION = 16, 0.25

# With fewer rows, a support of half of them leaves too few to measure the noise.
FEWEST_ROWS = 12

# Columns that correlate above this may matter only as a pair, which the stacked search never tries.
TWINS = 0.98

# The largest array of a batch has about this many entries (16 MB). More gains no speed.
BATCH_ENTRIES = 2**21

# Data beyond this scale are left to `fit`, which squares nothing before scaling it.
MODERATE_SCALE = 1e60


class Together:
    """Fits batches of columns with the stacked search."""

    def __init__(self, design: Design, spectrum: Spectrum, options: Options) -> None:
        self._design, self._spectrum, self._prior = design, spectrum, options.prior
        self._rotated, n = DenseDictionary(np.asfortranarray(spectrum.rotated)), len(spectrum.gram)
        largest = max(n * slot_count(n, design.n_rows), len(spectrum.basis))
        self.batch_size = max(BATCH_ENTRIES // largest, FEWEST_PROBLEMS)

    @classmethod
    def if_suited(cls, design: Design, options: Options, count: int) -> "Together | None":
        """Return None unless the stacked search can stand in for `fit` on ``count`` problems."""
        (m, n), scale = design.dictionary.shape, design.dictionary.scale
        steered = options.init, options.tol, options.max_iter
        if (
            options.prior not in SEARCHES
            or (options.prior == "flat" and min(m, n) > MOST_FLAT_RANK)
            or solver_name(options) != "newton"
            or any(setting is not None for setting in steered)
            or design.groups.largest > 1
            or n > MOST_COLUMNS
            or design.n_rows < FEWEST_ROWS
            or count < max(FEWEST_PROBLEMS, PROBLEMS_PER_DIRECTION * min(m, n))
            or not _is_moderate(scale).all()
            or not design.dictionary.energy.any()
        ):
            return None
        spectrum = Spectrum.of(design.dictionary.columns(np.arange(n)))
        return cls(design, spectrum, options) if spectrum.coherence < TWINS else None

    def fit(self, Y: Array) -> dict[int, Outcome]:
        """Return outcomes by column. One that is missing or not converged must be fitted alone."""
        design, basis = self._design, self._spectrum.basis
        columns = np.flatnonzero(_is_moderate(np.abs(Y).max(0)))
        Z = design.whitener(Y[:, columns])
        size = np.sqrt(np.maximum(dense.column_energy(Z) / design.n_rows, design.noise or 0.0))
        kept = _is_moderate(size) & Z.any(0)
        if not kept.any():
            return {}
        columns, Z, size = columns[kept], Z[:, kept] / size[kept], size[kept]
        data = tiles.times(Z.T, basis.conj())
        problems = Problems(
            self._spectrum,
            weight=1.0 if data.dtype.kind == "c" else 0.5,
            n_rows=design.n_rows,
            learns_noise=design.noise is None,
            data=data,
            outside=dense.row_energy(Z.T - tiles.times(data, basis.T)),
            floor=np.maximum((design.noise or 0.0) / size**2, NOISE_FLOOR),
        )
        outcomes, may_collapse = {}, self._prior == "flat" and design.noise is None
        for answers in SEARCHES[self._prior](problems, SOLVERS["newton", self._prior].tol):
            index = columns[answers.rows]
            collapsed = may_collapse & (answers.sparse.spare < (1 - COLLAPSED) * design.n_rows)
            for i, result in self._results(answers, Y[:, index], size[answers.rows]).items():
                outcomes[index[i]] = Outcome(
                    result, [UserWarning(COLLAPSE)] if collapsed[i] else []
                )
        return outcomes

    def _results(self, answers: Answers, Y: Array, size: Array) -> dict[int, Result]:
        """Do for a stack what `Units.result` does for one problem."""
        design, stack, problems = self._design, answers.sparse, answers.sparse.problems
        scale = design.dictionary.scale[stack.chosen] * size[:, None]
        mean, gamma = stack.spread(stack.mean * scale), stack.spread(stack.gamma * scale**2)
        variance = stack.spread(stack.gamma * stack.left * scale**2)
        roots = stack.root * (scale * np.sqrt(stack.noise)[:, None])[:, None, :]
        noise = (stack.noise * size**2).tolist()
        offset = 2 * design.n_rows * np.log(size) + design.whitener.log_determinant
        history = (stack.cost + offset)[:, None]
        constant = design.n_rows * math.log(math.pi / problems.weight)
        log_evidence = (-problems.weight * (history[:, 0] + constant)).tolist()
        averager = design.whitener.averager
        centres: Sequence[Centre | None] = [None] * len(size)
        if averager is not None and design.mean_row is not None:
            levels = dense.correlate(averager, Y).T
            centres = [
                Centre(design.mean_row, y.reshape(()), design.whitener.count) for y in levels
            ]

        results = {}
        # The flat prior's search is a plain descent, so `fit` can carry on from where it stopped.
        for i in np.flatnonzero(answers.solved | (self._prior == "flat")).tolist():
            if i in answers.averaged:
                results[i] = self._averaged(answers, i, Y[:, i])
                continue
            k = stack.size[i]
            results[i] = Result(
                mean=mean[i],
                variance=variance[i],
                gamma=gamma[i],
                noise_variance=noise[i] if design.given_noise is None else design.given_noise,
                support=np.sort(stack.chosen[i, :k]),
                inclusion=answers.inclusion[i],
                log_evidence=log_evidence[i],
                converged=bool(answers.solved[i]),
                n_iter=0,
                history=history[i],
                prior=self._prior,
                solver="newton",
                active=stack.chosen[i, :k],
                active_covariance=RootCovariance(roots[i, :k, :k].copy()),
                centre=centres[i],
                inflation=float(answers.inflation[i]),
            )
        return results

    def _averaged(self, answers: Answers, i: int, y: Array) -> Result:
        """Return an answer in which every column is active, which is too large to stack."""
        problem, units = self._design.standardize(y)
        gamma, noise, surprise = answers.averaged[i]
        data = dense.correlate(self._spectrum.basis, problem.data)
        outside = float(answers.sparse.problems.outside[i])
        problem = replace(problem, dictionary=self._rotated, data=data, outside=outside)
        state = condition_on(problem, gamma, noise)
        return units.result(
            state,
            answers.sparse.chosen[i, : answers.sparse.size[i]],
            answers.inclusion[i],
            [state.cost],
            converged=True,
            prior=self._prior,
            solver="newton",
            inflation=inflation(state, surprise),
        )


def _is_moderate(values: Array) -> Array:
    """Mark the values within `MODERATE_SCALE` of 1, which NaN and 0 are not."""
    return (values > 1 / MODERATE_SCALE) & (values < MODERATE_SCALE)
