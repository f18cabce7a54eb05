"""The usual way through a fit: standardise, run one exact solver, and read off the result."""

from typing import Any

import numpy as np

from sblkit.api import checks
from sblkit.api.operands import as_dictionary
from sblkit.api.options import Iteration, Options
from sblkit.api.repeats import measurement_counts
from sblkit.api.result import Result
from sblkit.api.units import Units, standardize
from sblkit.api.watching import run_watched, warn, warn_of
from sblkit.inference.conditional import Conditional
from sblkit.inference.inclusion import inclusion
from sblkit.linalg.dense import Array
from sblkit.model.problem import Problem
from sblkit.solvers.driver import Outcome, Step
from sblkit.solvers.select import SOLVERS, start

# The noise estimate has collapsed when the selected columns use up this share of the rows.
COLLAPSED = 0.5
COLLAPSE = (
    "The noise estimate has collapsed: with prior='flat' the selected columns fit the noise too, "
    "so the error bars are too small. Give noise_variance, or use the default prior and solver."
)


def fit_direct(A: Any, y: Any, options: Options, counts: Array | None = None) -> Result:
    """Fit with an exact solver. Each row is worth ``counts`` measurements, if they are given."""
    dictionary = as_dictionary(A)
    y = checks.measurements(y, dictionary.shape[0])
    matrix: Any = getattr(dictionary, "matrix", None)
    guards_noise = options.noise_variance is None and options.prior != "flat"
    if counts is None and guards_noise and matrix is not None:
        counts = measurement_counts(matrix, y, None)
    if counts is not None and not counts.all():
        used = counts.nonzero()[0]
        dictionary, y, counts = as_dictionary(matrix[used]), y[used], counts[used]
    problem, units = standardize(
        dictionary, y, options.noise_variance, options.groups, options.intercept, counts
    )
    return conclude(solve(problem, units, options), units, options)


def solver_name(options: Options) -> str:
    """Return the exact solver that ``options`` ask for."""
    return "newton" if options.solver == "auto" else options.solver


def solve(problem: Problem, units: Units, options: Options) -> Outcome[Step]:
    """Run the solver that ``options`` ask for on a standardised problem."""
    solver = SOLVERS[solver_name(options), options.prior]
    state = start(problem, solver, options.prior, *warm_start(options.init, units))

    def describe(iteration: int, step: Step) -> Iteration:
        cost = step.cost + units.cost_offset
        return Iteration(iteration, cost, units.gamma_out(step.state), units.noise_out(step.state))

    steps = solver.steps(state, solver.tol if options.tol is None else options.tol)
    return run_watched(steps, solver.max_iter, options, describe)


def conclude(outcome: Outcome[Step], units: Units, options: Options) -> Result:
    """Warn of what went wrong, and return the last step as a result."""
    step = outcome.step
    warn_of(outcome.complaint)
    if options.prior == "flat" and step.converged and _collapsed(step.state):
        warn(COLLAPSE)
    return units.result(
        step.state,
        step.state.subset.chosen if step.support is None else step.support,
        inclusion(step.state) if step.inclusion is None else step.inclusion,
        outcome.history,
        converged=step.converged,
        prior=options.prior,
        solver=solver_name(options),
        inflation=step.inflation,
    )


def warm_start(init: Any, units: Units) -> tuple[Array | None, float | None]:
    if init is None:
        return None, None
    noise = None
    if isinstance(init, Result):
        if np.ndim(init.noise_variance) == 0:
            noise = float(init.noise_variance) / units.power
        init = init.gamma
    gamma = checks.variances("init", init, len(units.coefficient), "column of A")
    return units.gamma_in(gamma), noise


def _collapsed(state: Conditional) -> bool:
    problem = state.problem
    return problem.noise is None and state.noise_slopes()[0] < (1 - COLLAPSED) * problem.n_rows
