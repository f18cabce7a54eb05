"""The priors "sparse" and "auto": search for one support, and look further only if it is in doubt.

1. A local search finds a support of low J. Usually that is the answer.
2. If the search may have gone astray it gets more starts: from small patches where similar columns
   are tangled, from propagation with a spike and slab, and at last from EM without noise.
3. If the signal may not be sparse, "auto" also tries a heavy-tailed prior and a ridge. It reports
   one of those averages in place of the support when the evidence favours it.
4. If many vectors turn out to repeat one signal, "auto" does it all again and counts them as few.
"""

from collections.abc import Generator, Iterator

import numpy as np

from sblkit.inference.condition import condition_on
from sblkit.inference.conditional import Conditional
from sblkit.inference.sketch import Sketch
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.model.problem import Problem
from sblkit.solvers.averaging.choice import Averager, averagers
from sblkit.solvers.averaging.run import DROWNED, Average
from sblkit.solvers.driver import Step
from sblkit.solvers.sparse.alike import recounted
from sblkit.solvers.sparse.doubts import CLOSE, SURE, may_be_dense
from sblkit.solvers.sparse.moves import LEAST_GAIN, paired
from sblkit.solvers.sparse.noiseless import MOST_LOAD, exact_fit, starts_from, worth_trying
from sblkit.solvers.sparse.patches import rearrange
from sblkit.solvers.sparse.priced import descend, objective, price_after
from sblkit.solvers.sparse.review import Review
from sblkit.solvers.sparse.uneven import rescaled
from sblkit.solvers.sparse.verdict import RIDGE, SLAB, TAIL, Rivals

# Up to this many multiplications, propagation untangles a support as quickly as patches do.
CHEAP = 1e8

# A slab that counts more non-zeros than this share of the rows may have missed a sharper answer.
# Few rows leave more to chance, so the bar is lower by this multiple of their square root.
BLURRED, LEEWAY = 0.6, 2.0

# Heavy tails get a run of their own if a quick fit gains this many nats; the run gains 2 or 3 more.
PROMISING = 0.7

# The evidence of a slab is approximate, and may fall this many nats short without being stuck.
STUCK = 2.0

# With more columns for each row than this, a later start must fit exactly to be believed.
NOISY_LOAD = 0.6


def sparse_search(state: Conditional, tol: float, average: bool = False) -> Iterator[Step]:
    """Minimise J. With ``average``, go on to weigh the support against the others."""
    yield Step(state)
    step = yield from _solve(state, tol, average)
    if average and (anew := recounted(step.state)) is not None:
        step = yield from _solve(anew, tol, average)
    counted, given = step.state.problem, state.problem
    if (counted.weight, counted.n_rows) != (given.weight, given.n_rows):
        gamma, noise = step.state.full_gamma(), step.state.noise
        step = step._replace(state=condition_on(given, gamma, noise))
    yield step


def _solve(state: Conditional, tol: float, average: bool) -> Generator[Step, None, Step]:
    """Search, look further as far as the review calls for it, and return the answer."""
    best, problem = (yield from _search(state, tol)), state.problem
    m, n = problem.dictionary.shape
    patchable = best.tangled and problem.groups.largest == 1
    if patchable and (m * n * min(m, n) > CHEAP or not best.doubted):
        found = best.step.state
        mean = rearrange(found.problem, found.full_mean(), found.noise, best.suspects()).mean
        best = yield from _better(best, found.problem, dense.row_energy(mean), found.noise, tol)
    rivals = None
    if not best.doubted and _ridge_comes_close(best):
        best.crowded = True
    if best.doubted or (best.tangled and not patchable):
        best, rivals = yield from _look_further(best, tol, average)
    if not average:
        return best.step
    return best.shrunk() if rivals is None else rivals.answer(best)


def _look_further(
    best: Review, tol: float, average: bool
) -> Generator[Step, None, tuple[Review, Rivals | None]]:
    """Try ever dearer starts. Return the best support, and the averages that were found."""
    rivals = None
    for averager in averagers(best.step.state, best.distinct):
        subset, found = averager.subset, best.step.state
        if subset.problem.n_rows != found.problem.n_rows:
            recount = condition_on(subset.problem, found.full_gamma(), found.noise)
            best = yield from _search(recount, tol)
        rivals = rivals or Rivals(subset, {RIDGE: averager.ridge()})
        slab = yield from averager.run(best.step.state, heavy_tailed=False)
        rivals.enter(SLAB, slab)
        held = best.step.state.full_gamma()[subset.chosen] > 0
        # Where the slab differs only on doubtful columns, its average beats either support.
        if not (average and best.doubted) or np.abs(slab.probability - held).max() > SURE:
            best = yield from _better(best, subset.problem, _likely(subset, slab), slab.noise, tol)
        # A slab can imitate the ridge, so one that loses to it is stuck.
        is_stuck = slab.log_evidence < rivals.evidence(RIDGE) - STUCK
        if average and best.doubted and (slab.tail_gain > PROMISING or is_stuck):
            rivals.enter(TAIL, (yield from averager.run(best.step.state, heavy_tailed=True)))
        if rivals.winner(best) == TAIL or not (best.doubted and _is_blurred(slab, averager)):
            return best, rivals
    if rivals is not None and not best.tangled and worth_trying(rivals.subset.problem):
        exact = yield from exact_fit(rivals.subset, Step(best.step.state))
        for gamma, noise in starts_from(exact) if exact else ():
            best = yield from _better(best, rivals.subset.problem, gamma, noise, tol)
    return best, rivals


def _ridge_comes_close(best: Review) -> bool:
    """Whether a dense signal may have passed the review of a small problem."""
    state, problem = best.step.state, best.step.state.problem
    if not may_be_dense(objective(state), problem.weight, problem.n_rows, problem.dictionary.shape):
        return False
    averager = next(averagers(state, distinct=False), None)
    return averager is not None and averager.ridge().log_evidence > -objective(state) - CLOSE


def _is_blurred(slab: Average, averager: Averager) -> bool:
    """Whether a slab counts so many non-zeros that it may have missed a sharper answer."""
    rows = averager.subset.problem.n_rows
    many = slab.probability.sum() > BLURRED * rows - LEEWAY * rows**0.5
    # A shared site has already been started again if it drowned.
    return not slab.converged or (many and (slab.noise < DROWNED or not averager.shares))


def _likely(subset: Subset, slab: Average) -> Array:
    """Return a gamma for the groups that are probably non-zero, as far as rows allow."""
    order = np.argsort(-slab.probability, kind="stable")
    rows, sizes = subset.problem.n_rows, subset.groups.sizes[order]
    room = (np.cumsum(sizes) <= MOST_LOAD * rows) | (sizes.sum() <= rows)
    kept = order[room & (slab.probability[order] > 0.5)]
    gamma = np.zeros(subset.problem.groups.count)
    gamma[subset.chosen[kept]] = slab.gamma[kept]
    return gamma


def _search(state: Conditional, tol: float) -> Generator[Step, None, Review]:
    """Find a support that no single move improves, nor a leap to a signal that slopes miss."""
    step = yield from descend(state, tol)
    while True:
        found, sketch = step.state, Sketch(step.state)
        price = price_after(found, len(found.gamma))
        is_grouped = found.problem.groups.largest > 1
        leap = rescaled(found, price) if is_grouped else paired(found, sketch, price)
        trial = step if leap is None else (yield from descend(leap, tol))
        if trial is step or objective(trial.state) >= objective(found) - LEAST_GAIN:
            return Review(step, sketch)
        step = trial


def _better(
    best: Review, problem: Problem, gamma: Array, noise: float, tol: float
) -> Generator[Step, None, Review]:
    """Search again from ``gamma``, if its support is new, and return the better outcome."""
    if np.array_equal(gamma > 0, best.step.state.full_gamma() > 0):
        return best
    other = yield from _search(condition_on(problem, gamma, noise), tol)
    gain = objective(best.step.state) - objective(other.step.state)
    return other if gain > LEAST_GAIN and not _fits_the_noise(other.step.state) else best


def _fits_the_noise(state: Conditional) -> bool:
    """Whether a wide problem's support is so large that some such support would fit any data."""
    problem, load = state.problem, len(state.mean) / state.problem.n_rows
    if problem.noise is not None or problem.dictionary.shape[1] <= problem.n_rows:
        return False
    return load > (MOST_LOAD if state.noise <= NOISE_FLOOR else NOISY_LOAD)
