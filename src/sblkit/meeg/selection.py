"""Fit whitened data with the core, allowing for what is known of M/EEG noise."""

from dataclasses import replace

import numpy as np

from sblkit.api.direct import conclude, solve
from sblkit.api.options import Options
from sblkit.api.result import Result
from sblkit.api.units import Units, standardize
from sblkit.inference.conditional import Conditional
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import DenseDictionary
from sblkit.model.problem import Problem
from sblkit.solvers.counted import with_count
from sblkit.solvers.driver import Outcome, Step
from sblkit.solvers.priced import objective

# The flat fit is only a start, so it need not be exact.
FLAT_TOLERANCE = 1e-2


def independent_share(residual: Array, times: int, least_noise: float) -> float:
    """Return the number of independent samples per time point in rows of noise ``times`` long.

    Filtering makes neighbouring samples alike. A sum of their squares then varies as if there
    were only ``T^2 / sum(R^2)`` of them, where R is their correlation matrix. Products of
    different rows estimate that sum without the bias that a finite number of rows would add.
    A residual weaker than ``least_noise`` counts as topped up with white noise.
    """
    energy = dense.row_energy(residual)
    unit = residual[energy > 0] / np.sqrt(energy[energy > 0])[:, None]
    rows = len(unit)
    if rows < 2:
        return 1.0
    overlap = (dense.energy(dense.gram(unit.T)) - rows) / (rows**2 - rows)
    present = min(1.0, energy.mean() / times / least_noise)
    return 1.0 / (1.0 + present**2 * max(times * overlap - 1.0, 0.0))


def find_sources(
    lead: Array, data: Array, least_noise: float, count: int | None, options: Options
) -> Result:
    """Fit the sources, and keep ``count`` of them if that is given.

    A noise variance that is learned does not fall below ``least_noise``.
    """
    problem, units = standardize(
        DenseDictionary(lead), data, options.noise_variance, options.groups
    )
    if options.prior == "flat":
        outcome = solve(problem, units, options)
    else:
        outcome = _search(problem, units, least_noise / units.power, options)
    if count is not None:
        step = with_count(outcome.step.state, count)
        outcome = outcome._replace(step=step, history=[*outcome.history, step.cost])
    result = conclude(outcome, units, options)
    share = outcome.step.state.problem.weight / problem.weight
    return replace(result, log_evidence=result.log_evidence / share)


def _search(problem: Problem, units: Units, floor: float, options: Options) -> Outcome[Step]:
    """Fit with the sparse prior, counting only the independent samples as evidence."""
    (times,) = units.vector_shape

    def priced(share: float, start: Conditional | None) -> Outcome[Step]:
        weighed = replace(problem, weight=share * problem.weight)
        warm = replace(options, init=start and units.gamma_out(start))
        outcome = solve(weighed, units, warm)
        if problem.noise is None and outcome.step.state.noise < floor:
            warm = replace(options, init=units.gamma_out(outcome.step.state))
            return solve(replace(weighed, noise=floor), units, warm)
        return outcome

    def share_at(state: Conditional) -> float:
        # Standardising mixes the time points by a unitary map, which keeps the products of rows.
        columns = problem.dictionary.columns(state.subset.indices())
        residual = problem.data - dense.matmul(columns, state.mean)
        return independent_share(residual, times, floor / times)

    # The signal makes this share too small, so only the clearest sources are found.
    rough = priced(independent_share(problem.data, times, floor / times), None).step.state
    # A greedy search puts dipoles between the true ones, and cannot undo that. Without a price,
    # variance flows from neighbour to neighbour until it arrives.
    flat = replace(options, prior="flat", tol=FLAT_TOLERANCE)
    flowed = solve(replace(problem, noise=rough.noise), units, flat).step.state
    share = share_at(priced(share_at(rough), flowed).step.state)
    return min(
        (priced(share, start) for start in (flowed, rough)),
        key=lambda outcome: objective(outcome.step.state),
    )
