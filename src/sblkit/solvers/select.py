"""The table of solvers, and where each one starts."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sblkit.inference.condition import condition_on
from sblkit.inference.conditional import Conditional
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.model.problem import Problem
from sblkit.solvers.driver import Step
from sblkit.solvers.newton import newton
from sblkit.solvers.sparse.search import sparse_search
from sblkit.solvers.textbook import convex_rule, em_rule, iterate, mackay_rule

# Solvers that start from every column give this share of the data's power to the noise.
START_NOISE = 0.1

# The Gram matrix of a tall problem costs as much as this many products with its columns would.
# A search for a few columns is cheaper than that unless n is small.
COMPRESS_SPARSE_UP_TO = 256


class Solver(NamedTuple):
    """An algorithm and its default settings."""

    steps: Callable[[Conditional, float], Iterator[Step]]
    tol: float
    max_iter: int
    starts_empty: bool


# Keyed by solver and prior. EM nears zero only as 1 / iterations, hence its loose tolerance.
SOLVERS = {
    ("newton", "auto"): Solver(partial(sparse_search, average=True), 1e-3, 1000, True),
    ("newton", "sparse"): Solver(sparse_search, 1e-3, 1000, True),
    ("newton", "flat"): Solver(newton, 5e-4, 1000, True),
    ("em", "flat"): Solver(partial(iterate, em_rule), 3e-2, 20_000, False),
    ("mackay", "flat"): Solver(partial(iterate, mackay_rule), 1e-3, 20_000, False),
    ("convex", "flat"): Solver(partial(iterate, convex_rule), 1e-3, 20_000, False),
}


def start(
    problem: Problem, solver: Solver, prior: str, gamma: Array | None, noise: float | None
) -> Conditional:
    """Return the first state, from the caller's ``gamma`` and ``noise`` where they are given."""
    n = problem.dictionary.shape[1]
    if prior == "flat" or n <= COMPRESS_SPARSE_UP_TO:
        problem = problem.compress()
    total = dense.energy(problem.data) + problem.outside
    if gamma is None:
        gamma = np.full(problem.groups.count, 0.0 if solver.starts_empty else total / n)
    if noise is None:
        noise = total / problem.n_rows * (START_NOISE if gamma.any() else 1.0)
    return condition_on(problem, gamma, problem.noise or max(noise, NOISE_FLOOR))
