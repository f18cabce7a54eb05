"""The three classical fixed-point rules, applied exactly and to every column at once."""

from collections.abc import Callable, Iterator

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.driver import Step

# A rule returns the next gamma and the next noise variance.
Rule = Callable[[Conditional], tuple[Array, float]]

# A variance that matters this little can only underflow, and denormal numbers are slow.
VANISHED = 1e-100


def em_rule(state: Conditional) -> tuple[Array, float]:
    """Set each variance to the posterior second moment, ``|mu|^2 + diag(Sigma)``."""
    groups, (removed, left) = state.subset.groups, state.shares()
    moment = dense.row_energy(state.mean) + state.column_gamma * left
    noise = (state.misfit + state.noise * float(removed.sum())) / state.problem.n_rows
    return groups.total(moment) / groups.sizes, noise


def mackay_rule(state: Conditional) -> tuple[Array, float]:
    """Multiply each variance by ``q / s``."""
    (s, q), (noise_s, noise_q) = state.slopes(), state.noise_slopes()
    return state.gamma * q / s, state.noise * noise_q / noise_s


def convex_rule(state: Conditional) -> tuple[Array, float]:
    """Multiply each variance by ``sqrt(q / s)``, which minimises a convex bound on the cost."""
    (s, q), (noise_s, noise_q) = state.slopes(), state.noise_slopes()
    return state.gamma * np.sqrt(q / s), state.noise * (noise_q / noise_s) ** 0.5


def apply_rule(rule: Rule, state: Conditional) -> Conditional:
    """Take one step of ``rule``."""
    gamma, noise = rule(state)
    gamma[gamma < VANISHED * state.noise] = 0.0
    return condition(state.subset, gamma, state.problem.noise or max(noise, NOISE_FLOOR))


def noise_error(state: Conditional) -> float:
    """Return how far a learned noise variance is from its optimality condition."""
    if state.problem.noise is not None:
        return 0.0
    s, q = state.noise_slopes()
    slope = (q - s) / max(s, 1.0)
    return abs(slope) if state.noise > NOISE_FLOOR else max(slope, 0.0)


def iterate(rule: Rule, state: Conditional, tol: float) -> Iterator[Step]:
    """Repeat ``rule``. No variance reaches zero, so the support omits those that are on the way."""
    while True:
        s, q = state.slopes()
        # Alone, a variance would move by this much in units of 1 / s, unless zero came first.
        wanted, room = q / s - 1.0, state.gamma * s / state.subset.groups.sizes
        error = np.abs(np.maximum(wanted, -room)).max(initial=noise_error(state))
        yield Step(state, bool(error <= tol), state.subset.chosen[wanted > -room])
        state = apply_rule(rule, state)
