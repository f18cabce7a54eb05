"""The stages of `sblkit.solvers.sparse.search`, for the problems of a stack that need them.

The rules and thresholds are the same. The routes to a support and to an average differ, and a
problem that is too hard for these is left unsolved.
"""

from collections.abc import Iterator

import numpy as np

from sblkit.inference.stacked.problems import Problems, Supports
from sblkit.inference.stacked.stack import Stack
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.solvers.averaging.run import DROWNED, QUIET_START, START_NOISE, Found
from sblkit.solvers.averaging.shared_site import MOST_COHERENCE, Averages, propagate, suits
from sblkit.solvers.sparse.doubts import blend
from sblkit.solvers.sparse.moves import LEAST_GAIN
from sblkit.solvers.sparse.verdict import MIXTURE_PRICE, TOLERATED_LOSS, believed_surprise
from sblkit.solvers.stacked.answers import Answers
from sblkit.solvers.stacked.local import MOST_SLOTS, forward_path, settle
from sblkit.solvers.stacked.review import review

# The second start takes the columns above this probability: dropping one is easier than finding it.
LIKELY = 0.2

# Where a slab counts more non-zeros than this share of the rows of a wide problem, and no support
# is clear, one site variance finds the signal less often than one for each column does.
# Any problem is too hard if it counts more than there are slots, unless it has drowned.
HARD_LOAD = 0.3


def search(problems: Problems, tol: float, average: bool) -> Iterator[Answers]:
    """Minimise J. With ``average``, go on to weigh each support against the others."""
    supports = forward_path(problems)
    least = settle(problems, supports, tol)
    best = review(problems, supports)
    rows, slab = np.flatnonzero(best.crowded | best.loaded | best.tangled | np.isinf(least)), None
    if problems.spectrum.coherence > MOST_COHERENCE or not suits(problems):
        least[rows] = np.inf
    elif len(rows):
        slab = _slab(problems[rows], supports.take(rows))
        second = _likely(slab, supports.gamma.shape[1])
        value = settle(problems[rows], second, tol)
        if (better := value < least[rows] - LEAST_GAIN).any():
            won, second = rows[better], second.take(better)
            least[won] = value[better]
            supports.put(won, second)
            best.put(won, review(problems[won], second))

    sparse = Stack(problems, best.shrunk if average else supports)
    solved = np.isfinite(least) & sparse.sound
    answers = Answers(
        np.arange(len(least)), solved, sparse, best.inclusion, np.ones(len(least)), {}
    )
    if slab is not None and (unsure := (solved & (best.crowded | best.loaded))[rows]).any():
        rows, slab = rows[unsure], Averages._make(field[unsure] for field in slab)
        most = HARD_LOAD * problems.n_rows if problems.is_wide else supports.gamma.shape[1]
        hard = (slab.probability.sum(1) > min(most, MOST_SLOTS)) & (slab.noise < DROWNED)
        solved[rows[~slab.converged]] = False
        if average:
            bar = MIXTURE_PRICE - least[rows]
            blended, lead = slab.log_evidence > bar, (slab.log_evidence - bar)[:, None]
            won = rows[blended]
            best.inclusion[won] = blend(
                best.inclusion[won], slab.probability[blended], lead[blended]
            )
            is_heavy = _weigh(answers, rows, supports.take(rows), slab, least[rows])
            hard &= ~is_heavy
        solved[rows[hard]] = False
    yield answers


def _propagate(
    problems: Problems, supports: Supports, heavy_tailed: bool, noise: float = START_NOISE
) -> Averages:
    """Learn a spike and slab or a heavy-tailed mixture, from a noise of at most ``noise``."""
    stack, shape = Stack(problems, supports), problems.spectrum.rotated.shape
    known = problems.floor * (not problems.learns_noise)
    facts = zip(stack.gamma, stack.misfit / stack.spare, known, problems.outside, strict=True)
    found = (Found(g, left, s2, problems.n_rows, out, shape) for g, left, s2, out in facts)
    return propagate(problems, [each.start(heavy_tailed, noise) for each in found])


def _slab(problems: Problems, supports: Supports) -> Averages:
    """Learn a spike and slab, from a second start too if the first finds little but noise."""
    slab = _propagate(problems, supports, heavy_tailed=False)
    rows = np.flatnonzero(slab.noise > DROWNED)
    if len(rows) and problems.learns_noise and problems.is_wide:
        again = _propagate(problems[rows], supports.take(rows), False, QUIET_START)
        slab.improve(rows, again, slab.log_evidence[rows])
    return slab


def _likely(slab: Averages, slots: int) -> Supports:
    """Return the likely columns, as far as there are slots for them."""
    chosen = np.argsort(-slab.probability, 1, stable=True)[:, :slots]
    gamma = np.take_along_axis(slab.gamma * (slab.probability > LIKELY), chosen, 1)
    return Supports(chosen, gamma, slab.noise.copy())


def _weigh(
    answers: Answers, rows: Array, supports: Supports, averages: Averages, least: Array
) -> Array:
    """Set the error bars of ``rows``, and replace each answer that loses to an average.

    ``averages`` holds the slabs, and is overwritten where a heavy tail wins; those are marked.
    """
    sparse, problems, everyone = answers.sparse, answers.sparse.problems, np.arange(len(rows))
    tail = _propagate(problems[rows], supports, heavy_tailed=True)
    bar = np.maximum(MIXTURE_PRICE - least, averages.log_evidence) + MIXTURE_PRICE
    favoured = averages.log_evidence > MIXTURE_PRICE - least
    is_heavy = np.isin(everyone, averages.improve(everyone, tail, bar))
    # Where neither wins, the one that came nearer still sets the error bars.
    averages.improve(everyone, tail, np.where(favoured | is_heavy, np.inf, averages.log_evidence))
    own, spare = (sparse.noise * problems.n_rows / sparse.spare)[rows], sparse.spare[rows]
    lead = averages.log_evidence + least
    surprise = believed_surprise(
        own, averages.surprise, lead, spare, problems.weight, problems.n_rows
    )
    answers.inflation[rows] = np.maximum(1.0, surprise / own)
    loss = dense.row_energy(averages.mean - sparse.spread(sparse.mean)[rows])
    for i in np.flatnonzero(is_heavy | (favoured & (loss >= TOLERATED_LOSS * averages.spread))):
        answers.averaged[rows[i]] = averages.gamma[i], averages.noise[i], surprise[i]
    return is_heavy
