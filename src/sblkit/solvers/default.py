"""The priors "sparse" and "auto": search for one support, and look further only if it is in doubt.

1. A local search finds a support of low J. Usually that is the answer.
2. If the support is in doubt, propagation with a spike and slab gives the search a second start.
3. If doubt remains, "auto" also tries a heavy-tailed prior. It reports an average over supports
   in place of one support when the evidence favours that, and the two answers differ.
"""

from collections.abc import Generator, Iterator

import numpy as np

from sblkit.inference.condition import condition, condition_on
from sblkit.inference.conditional import Conditional
from sblkit.inference.exchange import exchanges
from sblkit.inference.inclusion import Doubt, optimism
from sblkit.inference.sketch import Sketch
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.mixture import ScaleMixture
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.driver import Step
from sblkit.solvers.moves import paired, worth
from sblkit.solvers.priced import CROWDED, crowding, descend, objective, price_after
from sblkit.solvers.propagation import Average, propagate

# A local search is unreliable once the support takes this share of the rows of a wide problem.
HEAVY_LOAD = 0.17

CERTAIN = 0.9

# The residual leans towards the dictionary by this many standard deviations in 1% of sparse cases.
BACKGROUND = 2.3

# Propagation holds all columns and factors them at each iteration; these bound its memory and time.
MOST_ENTRIES, MOST_MULTIPLICATIONS = 2**26, 2e10

# The parameters of a mixture cost this many nats, and those of its heavy tail as many again.
MIXTURE_PRICE = 2.5

# One support is reported unless it adds this share to the squared error that is expected anyway.
TOLERATED_LOSS = 0.08

# Propagation keeps the noise above this share of what the first support left unexplained.
DEEPEST_FALL = 1e-6


def sparse_search(state: Conditional, tol: float, average: bool = False) -> Iterator[Step]:
    """Minimise J. With ``average``, go on to weigh the support against the others."""
    yield Step(state)
    step, doubted = yield from _search(state, tol)
    m, n = state.problem.dictionary.shape
    if not doubted or m * n > MOST_ENTRIES or m * n * min(m, n) > MOST_MULTIPLICATIONS:
        yield _shrunk(step) if average else step
        return
    problem = state.problem.compress()
    reachable = np.flatnonzero(problem.groups.total(problem.dictionary.energy))
    everything = Subset(problem, reachable)
    if not len(reachable) or step.state.misfit <= 0:
        yield step
        return

    slab = yield from _propagate(everything, step, heavy_tailed=False)
    likely = slab.membership[1] > 0.5
    start = condition(
        everything.keep(likely.nonzero()[0]), slab.state.gamma[likely], _noise(slab, step)
    )
    second, still_doubted = yield from _search(start, tol)
    if objective(second.state) < objective(step.state) - 0.01:
        step, doubted = second, still_doubted
    if average and doubted:
        tail = yield from _propagate(everything, step, heavy_tailed=True)
        yield _chosen(step, everything, slab, tail)
    else:
        yield _shrunk(step) if average else step


def _search(state: Conditional, tol: float) -> Generator[Step, None, tuple[Step, bool]]:
    """Return a local minimum of J, and whether there is reason to doubt it."""
    while True:
        step = yield from descend(state, tol)
        found, sketch = step.state, Sketch(step.state)
        price = price_after(found, len(found.gamma))
        pair = paired(found, sketch, price)
        if pair is None or objective(pair) >= objective(found) - 0.01:
            break
        state = pair
    step = step._replace(inclusion=_doubt(found)[0].inclusion(exchanges(found)))
    # A group that a similar one could replace is as doubtful as one that is barely needed.
    value = worth(found) * (step.inclusion[found.subset.chosen] > CERTAIN)
    problem, near = found.problem, crowding(value, price)
    is_wide = problem.dictionary.shape[1] > problem.n_rows
    heavy = is_wide and near > 0 and len(found.mean) > HEAVY_LOAD * problem.n_rows
    return step, near > CROWDED or heavy or sketch.background() > BACKGROUND


def _propagate(
    everything: Subset, step: Step, heavy_tailed: bool
) -> Generator[Step, None, Average]:
    """Run propagation from a mixture with the power that ``step`` found, or the data's if more."""
    state, n = step.state, everything.columns.shape[1]
    unexplained = state.misfit / state.noise_slopes()[0]
    variance = max(state.problem.n_rows, float(state.column_gamma.sum())) / n
    if heavy_tailed:
        weights = np.array([0.7, 0.24, 0.05, 0.01])
        top = max(30.0 * variance, float(state.gamma.max(initial=0.0)))
        variances = np.geomspace(0.1 * unexplained * state.problem.n_rows / n, top, 4)
        weights[1:] = np.minimum(weights[1:], variance / variances[1:])
        weights /= weights.sum()
    else:
        share = min(0.15, 0.4 * state.problem.n_rows / n)
        weights, variances = np.array([1.0 - share, share]), np.array([0.0, variance / share])
    mixture = ScaleMixture(weights, variances)
    floor = max(DEEPEST_FALL * unexplained, NOISE_FLOOR)
    return (yield from propagate(everything, mixture, min(0.1, unexplained), floor, Step(state)))


def _noise(average: Average, step: Step) -> float:
    return step.state.problem.noise or average.state.noise


def _chosen(step: Step, everything: Subset, slab: Average, tail: Average) -> Step:
    """Return the sparse ``step`` or one of the averages, whichever the evidence calls for."""
    is_heavy = tail.converged and tail.log_evidence > slab.log_evidence + MIXTURE_PRICE
    average = tail if is_heavy or not slab.converged else slab
    sparse = _shrunk(step)
    bar = MIXTURE_PRICE - objective(step.state)
    if slab.converged and slab.log_evidence > bar:
        # One support overlooks faint groups, and a learned slab sees too many; their mean is fair.
        probability = sparse.inclusion.copy()
        probability[everything.chosen] += slab.membership[1]
        sparse = sparse._replace(inclusion=probability / 2)
    if not average.converged or average.log_evidence < bar:
        return sparse
    state = condition(everything, average.state.gamma, _noise(average, step))
    error = _full_mean(state) - _full_mean(sparse.state)
    if not is_heavy and dense.energy(error) < TOLERATED_LOSS * average.spread:
        return sparse._replace(inflation=_inflation(average, sparse.state))
    support = np.sort(sparse.state.subset.chosen)
    return Step(state, True, support, sparse.inclusion, _inflation(average, state))


def _full_mean(state: Conditional) -> Array:
    mean = np.zeros((state.problem.dictionary.shape[1], state.mean.shape[1]), state.mean.dtype)
    mean[state.subset.indices()] = state.mean
    return mean


def _inflation(average: Average, state: Conditional) -> float:
    """Return the factor by which one gamma understates the variance of a new measurement."""
    surprise = state.noise * state.problem.n_rows / state.noise_slopes()[0]
    return max(1.0, average.surprise / surprise)


def _doubt(state: Conditional) -> tuple[Doubt, float]:
    """Return the doubt about a support, and the `optimism` that choosing it has brought."""
    doubt = Doubt(state)
    if state.problem.noise is not None:
        return doubt, 1.0
    factor = optimism(doubt.hidden_freedom, state.noise_slopes()[0])
    return Doubt(state, factor), factor


def _shrunk(step: Step) -> Step:
    """Scale each coefficient by the probability that it is needed, and drop the improbable."""
    state, groups = step.state, step.state.subset.groups
    doubt, factor = _doubt(state)
    needed = doubt.needed
    if needed.min(initial=1.0) > 0.999 and factor < 1.01:
        return step
    reach = state.gamma * groups.total(state.leave_out()[0]) / groups.sizes
    gamma = state.gamma * needed / (1.0 + reach * (1.0 - needed))
    return step._replace(
        state=condition(state.subset, factor * gamma * (needed > 0.5), factor * state.noise)
    )
