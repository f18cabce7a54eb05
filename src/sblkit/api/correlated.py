"""Fit with a learned correlation, within groups or across the measurement vectors."""

from dataclasses import replace
from typing import Any

from sblkit.api import checks
from sblkit.api.direct import conclude, warm_start
from sblkit.api.operands import as_dictionary
from sblkit.api.options import Iteration, Options
from sblkit.api.result import Result
from sblkit.api.units import Units, standardize
from sblkit.api.watching import run_watched
from sblkit.inference.correlated.block import BlockPrior
from sblkit.inference.correlated.prior import CorrelatedPrior, Point
from sblkit.inference.correlated.temporal import TemporalPrior
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import DenseDictionary, Dictionary
from sblkit.solvers.correlated.doubt import reviewed
from sblkit.solvers.correlated.search import correlated_search
from sblkit.solvers.driver import Outcome, Step
from sblkit.solvers.select import SOLVERS, start

# Mixing within groups makes dense copies of A, and of the correlation matrix of a group. A sparse
# matrix or an operator may have this many entries (1 GB), and a group this many columns.
LARGEST_FORMED = 2**27
LARGEST_GROUP = 4096

# A variance that is shared by many entries is still uncertain by more than this.
SPARSE_TOLERANCE = 1e-2


def fit_correlated(A: Any, y: Any, options: Options) -> Result:
    """Fit with ``correlation="block"`` or ``"time"``."""
    _check_options(options)
    priced = options.prior != "flat"
    dictionary = as_dictionary(A)
    y = checks.measurements(y, dictionary.shape[0])
    prior, units = (_block if options.correlation == "block" else _time)(dictionary, y, options)

    def describe(iteration: int, point: Point) -> Iteration:
        cost, state = point.cost + units.cost_offset, point.state
        return Iteration(iteration, cost, units.gamma_out(state), units.noise_out(state))

    solver = SOLVERS["newton", options.prior]
    tol = (SPARSE_TOLERANCE if priced else solver.tol) if options.tol is None else options.tol
    points = correlated_search(prior, _first(prior, units, options.init), tol, options.prior)
    point, history, complaint = run_watched(points, solver.max_iter, options, describe)
    point = reviewed(prior, point, priced)
    step = Step(point.state, point.converged, point.support, point.inclusion, point.inflation)
    # This describes the independent variables, of which x is a mixture.
    result = conclude(Outcome(step, history, complaint), units, options)
    active, mean, variance = result.active, result.mean.copy(), result.variance.copy()
    rows = mean.reshape(len(mean), -1)
    rows[active], variance[active], covariance = prior.moments(
        point, rows[active], units.coefficient[active]
    )
    return replace(
        result,
        mean=mean,
        variance=variance,
        active_covariance=covariance,
        correlation=point.correlation,
    )


def _check_options(options: Options) -> None:
    asked = f"correlation={options.correlation!r}"
    if options.solver not in ("auto", "newton"):
        raise ValueError(f"solver={options.solver!r} cannot learn {asked}; use solver='newton'")
    if isinstance(options.noise_variance, str):
        raise ValueError(
            f"{asked} cannot be learned together with noise_variance='per-row'; learn the "
            "variances in a first fit, and pass that result's noise_variance"
        )
    if options.correlation == "block" and options.groups is None:
        raise ValueError(f"{asked} needs groups: a block size, or a label for each column")


def _block(dictionary: Dictionary, y: Array, options: Options) -> tuple[CorrelatedPrior, Units]:
    m, n = dictionary.shape
    if m * n > LARGEST_FORMED and not isinstance(dictionary, DenseDictionary):
        raise ValueError(
            f"correlation='block' forms A as a dense matrix, and {m} x {n} is more than its limit "
            f"of {LARGEST_FORMED:,} entries"
        )
    largest = checks.partition(options.groups, n).sizes.max()
    if not 2 <= largest <= LARGEST_GROUP:
        raise ValueError(
            f"correlation='block' needs groups whose largest has 2 to {LARGEST_GROUP} columns, "
            f"not {largest}"
        )
    problem, units = standardize(
        dictionary, y, options.noise_variance, options.groups, options.intercept
    )
    return BlockPrior(problem.compress()), units


def _time(dictionary: Dictionary, y: Array, options: Options) -> tuple[CorrelatedPrior, Units]:
    if y.size == len(y):
        raise ValueError(f"correlation='time' needs y with at least 2 columns, not shape {y.shape}")
    problem, units = standardize(
        dictionary, y, options.noise_variance, options.groups, options.intercept
    )
    if units.mixing is not None:
        # Standardising has mixed the vectors, but here their order matters.
        problem = replace(problem, data=dense.matmul(problem.data, units.mixing))
    return TemporalPrior(problem, y.shape[1]), replace(units, mixing=None)


def _first(prior: CorrelatedPrior, units: Units, init: Any) -> Point | None:
    if init is None:
        return None
    state = start(prior.problem, SOLVERS["newton", "sparse"], "sparse", *warm_start(init, units))
    correlation = (init.correlation if isinstance(init, Result) else None) or 0.0
    return prior.at(state.subset.chosen, state.gamma, state.noise, correlation)
