"""Choose the sources of whitened data with the core's solvers."""

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from sblkit.api.direct import conclude, solve
from sblkit.api.options import Options
from sblkit.api.result import Result
from sblkit.api.units import Units, standardize
from sblkit.inference.condition import condition_on
from sblkit.inference.conditional import Conditional
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.meeg.noise import independent_share, with_background
from sblkit.model.dictionary import DenseDictionary
from sblkit.model.problem import Problem
from sblkit.solvers.admission import Scout
from sblkit.solvers.driver import Step, drive
from sblkit.solvers.newton import newton
from sblkit.solvers.oriented import relocated
from sblkit.solvers.select import SOLVERS
from sblkit.solvers.sparse.counted import refined, with_count
from sblkit.solvers.sparse.moves import worth
from sblkit.solvers.sparse.priced import CROWDED, crowding, descend, objective, price_after, settle

# Fits that are only a start for another stop at this tolerance.
ROUGH = 5e-2

# Nats that a background must gain, and the most times that it is estimated afresh.
BACKGROUND_PRICE = 4.0
ROUNDS = 8

# Chance alone gives a residual a background that spreads the log variances of the rows this far.
FAINT_BACKGROUND = 0.4

Steps = Generator[Step, None, Conditional]


def find_sources(
    lead: Array,
    data: Array,
    least_noise: float,
    count: int | None,
    isotropic: bool,
    options: Options,
) -> Result:
    """Fit the sources, and keep ``count`` of them if that is given.

    A noise variance that is learned does not fall below ``least_noise``. ``isotropic`` sources
    are groups of three components with no preferred orientation.
    """
    problem, units = standardize(
        DenseDictionary(lead), data, options.noise_variance, options.groups
    )
    solver, floor = SOLVERS["newton", options.prior], least_noise / units.power
    tol = solver.tol if options.tol is None else options.tol
    if options.prior == "flat":
        outcome = solve(problem, units, options)
    else:
        steps = _Search(problem, units, floor).steps(tol)
        outcome = drive(steps, options.max_iter or solver.max_iter)
    step = outcome.step if count is None else with_count(outcome.step.state, count)
    if isotropic and options.prior != "flat" and step.converged:
        step = refined(relocated(step.state, keep_count=count is not None), tol)
    if step.state.problem.noise is None and step.state.noise < floor:
        held = replace(step.state.problem, noise=floor)
        step = step._replace(
            state=refined(condition_on(held, step.state.full_gamma(), floor)).state
        )
    if step is not outcome.step:
        outcome = outcome._replace(step=step, history=[*outcome.history, step.cost])
    result = conclude(outcome, units, options)
    share = outcome.step.state.problem.weight / problem.weight
    return replace(result, log_evidence=result.log_evidence / share)


class _Search:
    """The sparse prior, with a background, and with only the independent samples as evidence.

    Rows are turned to the background's principal axes, where it only changes their variances.
    Those have a product of 1, so costs with and without a background can be compared.
    """

    def __init__(self, problem: Problem, units: Units, floor: float) -> None:
        columns = problem.dictionary.columns(np.arange(problem.dictionary.shape[1]))
        power, axes = eigh(dense.gram((columns * (units.coefficient.min() / units.coefficient)).T))
        self._power = power.clip(dense.EPSILON)
        self._columns, self._data = (
            dense.correlate(axes, each) for each in (columns, problem.data)
        )
        self._given, self._mixing, self._floor = problem, units.mixing, floor
        self._shape, self._share = np.ones(len(power)), 1.0

    def _restated(self, state: Conditional) -> Conditional:
        """Return ``state`` under the present background and share."""
        scale, given = self._shape[:, None] ** -0.5, self._given
        floor = self._floor / self._shape.min()
        problem = replace(
            given,
            dictionary=DenseDictionary(scale * self._columns),
            data=scale * self._data,
            weight=self._share * given.weight,
            noise=given.noise or (floor if state.noise < floor else None),
        )
        return condition_on(problem, state.full_gamma(), problem.noise or state.noise)

    def _read_share(self, state: Conditional) -> None:
        """Brain noise is slower than sensor noise, so it is read along the lead field."""
        series = np.sqrt(self._power)[:, None] * state.residual
        if self._mixing is not None:
            series = dense.matmul(series, self._mixing)
        spare, misfit = state.noise_slopes()
        present = max(state.noise * misfit / spare / self._floor, dense.EPSILON)
        self._share = independent_share(series, max(1.0 / present - 1.0, 0.0))

    def _settled(self, state: Conditional, tol: float) -> Generator[Step, None, Step]:
        state = self._restated(state)
        step = yield from settle(state, Scout(state.problem), tol)
        if state.problem.noise is None and step.state.noise < self._floor / self._shape.min():
            return (yield from self._settled(step.state, tol))
        return step

    def _flowed(self, state: Conditional) -> Steps:
        """Without a price, variance flows from neighbour to neighbour until it arrives."""
        noise = self._given.noise or max(state.noise, self._floor)
        flat = condition_on(replace(state.problem, noise=noise), state.full_gamma(), noise)
        for step in newton(flat, ROUGH):
            yield Step(step.state)
            if step.converged:
                break
        state = step.state
        # The flat fit has taken up some of the slow noise, which the priced fit gives back.
        for _ in range(2):
            self._read_share(state)
            state = (yield from self._settled(state, ROUGH)).state
        return state

    def _background(self, state: Conditional) -> Array:
        """Return the variances of the rows that the residual of ``state`` calls for."""
        if self._given.noise is not None:
            return self._shape
        free = 1.0 - state.covariance().variance_of(state.subset.columns) / state.noise
        return with_background(self._power, free, self._shape * dense.row_energy(state.residual))

    def _against_background(self, state: Conditional) -> Steps:
        state = self._restated(state)
        for done in range(ROUNDS):
            shape = self._background(state)
            if done and np.array_equal(shape, self._shape):
                break
            self._shape = shape
            state = (yield from self._settled(state, ROUGH)).state
        return state

    def steps(self, tol: float) -> Iterator[Step]:
        """Search without a background, then with one if need be, and refine the better answer."""
        given = self._given
        empty = self._restated(condition_on(given, np.zeros(given.groups.count), 1.0))
        yield Step(empty)
        # The signal makes this share too small, so only the clearest sources are found.
        self._read_share(empty)
        clearest = (yield from descend(self._restated(empty), ROUGH)).state
        # That search puts dipoles between the true ones, and cannot undo it.
        state = plain = yield from self._flowed(clearest)
        near = crowding(worth(plain), price_after(plain, 0))
        # A background either shows in the residual, or has been taken for many weak sources.
        if near > CROWDED or np.ptp(np.log(self._background(plain))) > FAINT_BACKGROUND:
            state = yield from self._against_background(empty)
        if objective(state) + BACKGROUND_PRICE * (np.ptp(self._shape) > 0) >= objective(plain):
            state, self._shape = plain, np.ones(len(self._shape))
        yield (yield from self._settled(state, tol))
