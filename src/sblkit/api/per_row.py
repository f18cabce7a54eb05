"""Fit with a noise variance for each row: whiten the rows, fit, learn their variances, repeat."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sblkit.api import checks
from sblkit.api.direct import conclude, solve
from sblkit.api.operands import as_dictionary
from sblkit.api.options import Iteration, Options
from sblkit.api.result import Result
from sblkit.api.units import LARGEST_SCALE, Units, standardize
from sblkit.api.watching import run_watched
from sblkit.inference.condition import condition_on
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import Dictionary
from sblkit.model.noise import NOISE_FLOOR, Whitener
from sblkit.solvers.driver import Outcome, Step
from sblkit.solvers.row_noise import RowNoise
from sblkit.solvers.sparse import verdict
from sblkit.solvers.sparse.priced import objective
from sblkit.solvers.textbook import apply_rule, mackay_rule

# With fewer vectors, the weights that the learned variances give to the rows have no finite spread.
FEWEST_VECTORS = 5

# The least variance of a row, as a share of its power: clear of the floor that the core applies.
FLOOR = 10 * NOISE_FLOOR

# Iterations before the variances are first learned. More would spend columns on the noisiest rows.
GLANCE = 4

# By default the variances are refined to this share of their standard errors.
CLOSE = 0.3

# The default for max_iter, which counts whole fits here.
ROUNDS = 200


class _Round(NamedTuple):
    """A fit for given variances of the rows. Its cost is in the caller's units."""

    step: Step
    units: Units
    converged: bool

    @property
    def cost(self) -> float:
        return self.step.cost + self.units.cost_offset


def fit_per_row(A: Any, y: Any, options: Options) -> Result:
    """Fit with ``noise_variance="per-row"``."""
    if options.solver == "matrix-free":
        raise ValueError("solver='matrix-free' cannot learn noise_variance='per-row'")
    dictionary = as_dictionary(A)
    y = checks.measurements(y, dictionary.shape[0])
    if y.size < FEWEST_VECTORS * len(y):
        raise ValueError(
            f"noise_variance='per-row' needs y with at least {FEWEST_VECTORS} columns to learn "
            f"each row's variance from, not shape {y.shape}"
        )

    def describe(iteration: int, fitted: _Round) -> Iteration:
        state, units = fitted.step.state, fitted.units
        return Iteration(iteration, fitted.cost, units.gamma_out(state), units.noise_out(state))

    last, history, complaint = run_watched(
        _rounds(dictionary, y, options), ROUNDS, options, describe
    )
    step = last.step._replace(converged=last.converged)
    if options.prior == "auto":
        step = step._replace(inflation=_inflation(step))
    costs = [cost - last.units.cost_offset for cost in history]
    return conclude(Outcome(step, costs, complaint), last.units, options)


def _inflation(step: Step) -> float:
    """Return the inflation for a noise that was learned, though the last fit took it as known."""
    state = step.state
    learned = condition_on(replace(state.problem, noise=None), state.full_gamma(), state.noise)
    return verdict.inflation(learned, step.inflation * verdict.leave_one_out(state))


def _rounds(dictionary: Dictionary, y: Array, options: Options) -> Iterator[_Round]:
    quiet = replace(options, callback=None, progress=False, max_iter=None)
    power, data = _row_power(y, options.intercept), y / math.sqrt(y.shape[1])
    if data.shape[1] > len(data) and not options.intercept:
        data = dense.adjoint(dense.triangular_root(dense.adjoint(data)))
    is_complex = "c" in (y.dtype.kind, dictionary.dtype.kind)
    weight = y.shape[1] * (1.0 if is_complex else 0.5)
    tol = CLOSE / math.sqrt(weight) if options.tol is None else options.tol
    rows = RowNoise(data, FLOOR * power, weight, options.intercept, tol)
    variances: Any = getattr(options.init, "noise_variance", None)
    if np.shape(variances) == power.shape:
        variances = np.array(variances)
    else:
        gamma, variances = _start(dictionary, y, power, rows, quiet)
        if options.init is None and options.prior != "flat":
            quiet = replace(quiet, init=gamma)
    supports: list[set[int]] = []
    held: Step | None = None
    while True:
        problem, units = standardize(dictionary, y, variances, options.groups, options.intercept)
        if held is None:
            step = solve(problem, units, quiet).step
        else:
            state = condition_on(problem, units.gamma_in(gamma), problem.noise or 1.0)
            # The default's gamma is shrunk or averaged, which a step to the optimum would undo.
            is_peak = options.prior == "sparse"
            step = held._replace(state=apply_rule(mackay_rule, state) if is_peak else state)
        gamma = units.gamma_out(step.state)
        variances, optimal = rows.refine(_spread(dictionary, gamma), variances)
        # A group at a priced bar can come and go with the variances for ever. Either support will
        # do, so one is held while the variances converge on it.
        supports.append(set(step.state.subset.chosen))
        if (
            options.prior != "flat"
            and supports[-1] in supports[:-2]
            and supports[-1] != supports[-2]
        ):
            held = step
        yield _Round(step, units, optimal and step.converged)
        if optimal:
            return
        quiet = replace(quiet, init=gamma)


def _start(
    dictionary: Dictionary, y: Array, power: Array, rows: RowNoise, options: Options
) -> tuple[Array, Array]:
    """Return a first gamma and first variances, given the ``power`` of each row."""
    search = replace(
        options, prior="auto" if options.prior == "auto" else "sparse", solver="newton"
    )
    glance = replace(search, prior="sparse", init=None, max_iter=GLANCE)
    # Rows that are equally noisy for their power may have any units, but hide a signal that only a
    # few of them carry, and pay for a variance each. Equal variances are the other start.
    level, gamma, variances = _scaled(dictionary, y, power, glance)
    other, *equal = _scaled(dictionary, y, np.full(len(power), power.mean()), glance)
    if other < level + len(power) * (1.0 + math.log(rows.weight)) / 2:
        gamma, variances = equal
    shape = rows.refine(_spread(dictionary, gamma), variances)[0]
    # What the glance has missed is in these variances, so their common factor is learned anew.
    _, gamma, variances = _scaled(dictionary, y, shape, replace(search, init=gamma))
    return gamma, rows.refine(_spread(dictionary, gamma), variances)[0]


def _spread(dictionary: Dictionary, gamma: Array) -> Array:
    active = gamma.nonzero()[0]
    return dictionary.columns(active) * np.sqrt(gamma[active])


def _scaled(
    dictionary: Dictionary, y: Array, shape: Array, options: Options
) -> tuple[float, Array, Array]:
    """Return J, gamma and the noise variances of a fit whose noise is a multiple of ``shape``."""
    problem, units = standardize(dictionary, y, shape, options.groups, options.intercept)
    state = solve(replace(problem, noise=None), units, options).step.state
    level = objective(state) + problem.weight * units.cost_offset
    return level, units.gamma_out(state), shape * state.noise * units.power


def _row_power(y: Array, intercept: bool) -> Array:
    """Return the mean square of each row. Rows of zeros take a typical value."""
    peak = float(np.abs(y).max()) or 1.0
    if not 1 / LARGEST_SCALE < peak < LARGEST_SCALE:
        raise ValueError("y is beyond 1e±140; rescale it")
    power = dense.row_energy(Whitener().centering(len(y))(y) if intercept else y) / y.shape[1]
    return np.where(power > 0, power, np.median(power[power > 0]) if power.any() else peak**2)
