"""The stages of `sblkit.solvers.sparse.search`, for the problems of a stack that need them.

The rules and thresholds are the same. The routes to a support and to an average differ, and a
problem that is too hard for these is left unsolved.
"""

from collections.abc import Iterator

import numpy as np

from sblkit.inference.stacked.problems import Problems, Supports
from sblkit.inference.stacked.stack import Stack
from sblkit.solvers.averaging.choice import SHARED_FROM
from sblkit.solvers.averaging.constraints import projected_out
from sblkit.solvers.averaging.ridge import Ridge, ridge
from sblkit.solvers.averaging.run import DROWNED, QUIET_START, START_NOISE, Found, has_drowned
from sblkit.solvers.averaging.shared_site import MOST_COHERENCE, Averages, propagate, suits
from sblkit.solvers.sparse.doubts import CLOSE, SURE, may_be_dense
from sblkit.solvers.sparse.moves import LEAST_GAIN
from sblkit.solvers.sparse.search import BLURRED, LEEWAY
from sblkit.solvers.sparse.verdict import (
    SUPPORT,
    TAIL,
)
from sblkit.solvers.stacked.answers import Answers
from sblkit.solvers.stacked.local import MOST_SLOTS, forward_path, settle, slot_count
from sblkit.solvers.stacked.review import review
from sblkit.solvers.stacked.verdict import weigh

# The second start takes the columns above this probability: dropping one is easier than finding it.
LIKELY = 0.2

# Where a slab counts more non-zeros than this share of a few rows, one site variance finds the
# signal less often than one for each column does.
HARD_LOAD = 0.3


def search(problems: Problems, tol: float, average: bool) -> Iterator[Answers]:
    """Minimise J. With ``average``, go on to weigh each support against the others."""
    supports, everyone = forward_path(problems), np.arange(len(problems))
    least = settle(problems, supports, tol)
    best, plain = review(problems, supports), ridge(problems)
    weak = may_be_dense(least, problems.weight, problems.n_rows, problems.spectrum.rotated.shape)
    best.doubted[weak & (plain.log_evidence > -least - CLOSE)] = True
    rows, slab = np.flatnonzero(best.doubted | best.tangled | np.isinf(least)), None
    is_unsuited = problems.spectrum.coherence > MOST_COHERENCE or not suits(problems)
    if is_unsuited or projected_out(problems).any():
        least[rows] = np.inf
    elif len(rows):
        first = Stack(problems[rows], supports.take(rows))
        slab = _slab(first)
        # Where the slab differs only on doubtful columns, its average beats either support.
        differs = np.abs(slab.probability - first.spread(first.active)).max(1) > SURE
        differs |= ~(average & best.doubted[rows]) | np.isinf(least[rows])
        again, second = rows[differs], _likely(slab, supports.gamma.shape[1]).take(differs)
        value = settle(problems[again], second, tol) if len(again) else least[again]
        if (better := value < least[again] - LEAST_GAIN).any():
            won, second = again[better], second.take(better)
            least[won] = value[better]
            supports.put(won, second)
            best.put(won, review(problems[won], second))

    sparse = Stack(problems, best.shrunk if average else supports)
    solved = np.isfinite(least) & sparse.sound
    answers = Answers(everyone, solved, sparse, best.inclusion, np.ones(len(least)), {})
    if slab is not None and (kept := solved[rows]).any():
        rows, slab = rows[kept], Averages._make(field[kept] for field in slab)
        doubted, most = best.doubted[rows], _hard_count(problems)
        hard = ~slab.converged | ((slab.probability.sum(1) > most) & (slab.noise < DROWNED))
        if average:
            unsure, tail = rows[doubted], None
            if len(unsure):
                tail = _propagate(Stack(problems[unsure], supports.take(unsure)), heavy_tailed=True)
            rivals = slab, tail, Ridge._make(field[rows] for field in plain)
            winner = weigh(answers, rows, least[rows], doubted, rivals)
            hard &= np.where(winner == SUPPORT, sparse.size[rows] > most, winner != TAIL)
        m, n = problems.spectrum.rotated.shape
        if problems.is_wide and problems.learns_noise and m * m * n <= SHARED_FROM:
            # At this size `fit` has own sites and an exact fit, which often find what has drowned.
            hard |= has_drowned(sparse.noise[rows], slab.probability, problems.n_rows)
        solved[rows[hard & doubted]] = False
    yield answers


def _hard_count(problems: Problems) -> float:
    """Return the count of non-zeros above which `fit` may do better than these routes."""
    rows = problems.n_rows
    if not problems.is_wide:
        return slot_count(len(problems.spectrum.gram), rows)
    return min(max(HARD_LOAD * rows, BLURRED * rows - LEEWAY * rows**0.5), MOST_SLOTS)


def _propagate(stack: Stack, heavy_tailed: bool, noise: float = START_NOISE) -> Averages:
    """Learn a spike and slab or a heavy-tailed mixture, from a noise of at most ``noise``."""
    problems, shape = stack.problems, stack.problems.spectrum.rotated.shape
    known = problems.floor * (not problems.learns_noise)
    facts = zip(stack.gamma, stack.misfit / stack.spare, known, problems.outside, strict=True)
    found = (Found(g, left, s2, problems.n_rows, out, shape) for g, left, s2, out in facts)
    return propagate(problems, [each.start(heavy_tailed, noise) for each in found])


def _slab(stack: Stack) -> Averages:
    """Learn a spike and slab, from a second start too if the first has drowned."""
    problems, slab = stack.problems, _propagate(stack, heavy_tailed=False)
    rows = np.flatnonzero(has_drowned(slab.noise, slab.probability, problems.n_rows))
    if len(rows) and problems.learns_noise and problems.is_wide:
        supports = Supports(stack.chosen, stack.gamma, stack.noise).take(rows)
        again = _propagate(Stack(problems[rows], supports), False, QUIET_START)
        slab.improve(rows, again, slab.log_evidence[rows])
    return slab


def _likely(slab: Averages, slots: int) -> Supports:
    """Return the likely columns, as far as there are slots for them."""
    chosen = np.argsort(-slab.probability, 1, stable=True)[:, :slots]
    gamma = np.take_along_axis(slab.gamma * (slab.probability > LIKELY), chosen, 1)
    return Supports(chosen, gamma, slab.noise.copy())
