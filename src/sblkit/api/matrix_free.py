"""A fit from products alone: standardise, run the matrix-free solver, and read off the result."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from sblkit.api import checks
from sblkit.api.direct import conclude, warm_start
from sblkit.api.options import Iteration, Options
from sblkit.api.result import Result
from sblkit.api.units import Units, standardize
from sblkit.api.watching import run_watched, warn_of
from sblkit.inference.banded import BandEngine
from sblkit.inference.condition import condition_on
from sblkit.inference.conditional import Conditional
from sblkit.inference.engine import Engine, Estimate
from sblkit.inference.probed import Prober, probe_count
from sblkit.inference.probed_covariance import ProbedCovariance
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.linalg.memory import require_memory
from sblkit.model.coherence import is_coherent
from sblkit.model.dictionary import Dictionary
from sblkit.model.gram_band import gram_band
from sblkit.model.noise import NOISE_FLOOR
from sblkit.model.problem import Problem
from sblkit.model.product_problem import ProductProblem
from sblkit.solvers.driver import Outcome, Step
from sblkit.solvers.matrix_free.search import MAX_ITER, TOL, finish, search
from sblkit.solvers.matrix_free.step import ProbedStep

# The posterior is exact if the active columns are this few, and hold this many entries (64 MB).
EXACT_COLUMNS, EXACT_ENTRIES = 1024, 2**23

# The noise was held up by the solver's floor if MacKay's rule takes it below this share of itself.
HELD_UP = 0.5

# Pooling needs more columns than this, and their whole Gram matrix is cheap.
FEW_COLUMNS = 128

# At its peak the solver holds this many vectors for each probe and each column of the data,
# and this many more.
VECTORS_EACH, VECTORS_BESIDES = 10, 70


def fit_matrix_free(dictionary: Dictionary, y: Any, options: Options) -> Result:
    """Fit with ``solver="matrix-free"``."""
    y = checks.measurements(y, dictionary.shape[0])
    host, units = standardize(
        dictionary, y, options.noise_variance, options.groups, options.intercept
    )
    rng = np.random.default_rng(0 if options.random_state is None else options.random_state)
    engine = _engine(ProductProblem(host), rng)
    space = engine.space

    def describe(iteration: int, step: ProbedStep) -> Iteration:
        gamma = space.get(step.gamma) * units.coefficient**2
        noise = _noise_out(host.noise or step.estimate.noise, units)
        return Iteration(iteration, step.cost + units.cost_offset, gamma, noise)

    tol = TOL if options.tol is None else options.tol
    gamma, noise = warm_start(options.init, units)
    steps = search(engine, options.prior, units.coefficient, gamma, noise, tol)
    return _conclude(engine, run_watched(steps, MAX_ITER, options, describe), units, options)


def _engine(problem: ProductProblem, rng: np.random.Generator) -> Engine:
    """Return the cheapest way to a posterior that is accurate on these columns."""
    (m, n), data = problem.operator.shape, problem.host.data
    pooled = n > FEW_COLUMNS and not is_coherent(problem, rng)
    if not pooled and (gram := gram_band(problem.operator, rng)) is not None:
        return BandEngine(problem, gram, rng)
    if problem.space.xp is np:
        rows = probe_count(m, pooled) + data.shape[1]
        require_memory(
            (VECTORS_EACH * rows * data.itemsize + VECTORS_BESIDES * 8.0) * (n + m / 2),
            f"a matrix-free fit of {n} columns",
            "Fit fewer columns of y at a time, or split the problem into parts.",
        )
    return Prober(problem, pooled, rng)


def _conclude(
    engine: Engine, outcome: Outcome[ProbedStep], units: Units, options: Options
) -> Result:
    """Return the last step as a result, with an exact posterior if that is affordable."""
    host, space, step = engine.problem.host, engine.space, outcome.step
    support, inclusion = map(space.get, finish(engine, step))
    gamma, noise = space.get(step.gamma), host.noise or step.estimate.noise
    active, m = np.flatnonzero(gamma), host.dictionary.shape[0]
    shared = host.groups.total(gamma) / np.maximum(host.groups.total(np.sign(gamma)), 1.0)
    # Only a dense answer can give the columns of a group different variances.
    by_group = np.allclose(host.groups.spread(shared)[active], gamma[active], atol=0.0)
    if by_group and len(active) <= min(EXACT_COLUMNS, EXACT_ENTRIES / m):
        state = _exact(host, shared, noise)
        noise = state.noise
        inflation = _inflation(step, host.n_rows * noise / state.noise_slopes()[0])
        last = Step(state, step.converged, np.flatnonzero(support), inclusion, inflation)
        exact = Outcome(last, [*outcome.history[:-1], state.cost], outcome.complaint)
        return conclude(exact, units, replace(options, solver="matrix-free"))

    warn_of(outcome.complaint)
    estimate = engine.sharpen(engine.polish(step.gamma, step.estimate))
    history = [*outcome.history[:-1], engine.cost(estimate)]
    variance, covariance = _uncertainty(engine, estimate, active)
    surprise = host.n_rows * estimate.noise / estimate.spare
    if engine.pooled:
        # The covariance is then diagonal, and this is what it gives a typical row.
        surprise = noise + dense.inner(variance, host.dictionary.energy) / host.n_rows
    constant = host.n_rows * math.log(math.pi if units.is_complex else 2 * math.pi)
    return Result(
        mean=_mean_out(space.get(estimate.mean).T, units),
        variance=variance * units.coefficient**2,
        gamma=gamma * units.coefficient**2,
        noise_variance=_noise_out(noise, units),
        support=np.flatnonzero(host.groups.spread(support)),
        inclusion=host.groups.spread(inclusion),
        log_evidence=-host.weight * (history[-1] + units.cost_offset + constant),
        n_iter=len(history) - 1,
        history=np.array(history) + units.cost_offset,
        active=active,
        active_covariance=covariance.scaled(units.coefficient[active]),
        centre=units.centre,
        converged=step.converged,
        prior=options.prior,
        solver="matrix-free",
        inflation=_inflation(step, surprise),
    )


def _exact(host: Problem, gamma: Array, noise: float) -> Conditional:
    """Return the exact posterior, with less noise if the solver could not go as low as it is."""
    state = condition_on(host, gamma, noise)
    while host.noise is None:
        s, q = state.noise_slopes()
        noise = max(state.noise * q / s, NOISE_FLOOR)
        # With less than a row to spare, the data say nothing of the noise.
        if not (noise <= HELD_UP * state.noise and s >= 1.0):
            break
        state = condition_on(host, gamma, noise)
    return state


def _inflation(step: ProbedStep, surprise: float) -> float:
    """Return how far a posterior with this ``surprise`` overlooks the doubt about its support."""
    return max(1.0, step.surprise / surprise)


def _uncertainty(
    engine: Engine, estimate: Estimate, active: Array
) -> tuple[Array, ProbedCovariance]:
    """Return every variance, and the covariance of the active columns."""
    prior, doubt, errors = map(
        engine.space.get, (estimate.variance, estimate.doubt, estimate.errors)
    )
    variance = prior * doubt / (prior + doubt)
    # The few probes that pooled doubts need would show more chance correlation than real.
    draws = errors[: 0 if engine.pooled else None, active]
    return variance, ProbedCovariance.from_draws(variance[active], draws)


def _mean_out(means: Array, units: Units) -> Array:
    vectors = math.prod(units.vector_shape)
    if units.mixing is not None:
        means = dense.matmul(means, units.mixing)
    if means.shape[1] > vectors:
        means = means[:, :vectors] + 1j * means[:, vectors:]
    scale = units.coefficient * math.sqrt(vectors)
    return (means * scale[:, None]).reshape(len(scale), *units.vector_shape)


def _noise_out(noise: float, units: Units) -> float | Array:
    return noise * units.power if units.given_noise is None else units.given_noise
