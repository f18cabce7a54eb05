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
from sblkit.solvers.averaging.ridge import Ridge, ridge
from sblkit.solvers.averaging.run import DROWNED, QUIET_START, START_NOISE, Found
from sblkit.solvers.averaging.shared_site import MOST_COHERENCE, Averages, propagate, suits
from sblkit.solvers.sparse.doubts import CLOSE, blend, may_be_dense
from sblkit.solvers.sparse.moves import LEAST_GAIN
from sblkit.solvers.sparse.search import BLURRED, LEEWAY
from sblkit.solvers.sparse.verdict import (
    PRICES,
    RIDGE,
    SATURATED,
    SLAB,
    SUPPORT,
    TAIL,
    TOLERATED_LOSS,
    judge,
    support_evidence,
)
from sblkit.solvers.stacked.answers import Answers
from sblkit.solvers.stacked.local import MOST_SLOTS, forward_path, settle, slot_count
from sblkit.solvers.stacked.review import review

# The second start takes the columns above this probability: dropping one is easier than finding it.
LIKELY = 0.2

# Where a slab counts more non-zeros than this share of a few rows, one site variance finds the
# signal less often than one for each column does.
HARD_LOAD = 0.3


def search(problems: Problems, tol: float, average: bool) -> Iterator[Answers]:
    """Minimise J. With ``average``, go on to weigh each support against the others."""
    supports = forward_path(problems)
    least = settle(problems, supports, tol)
    best, plain = review(problems, supports), ridge(problems)
    weak = may_be_dense(least, problems.weight, problems.n_rows, problems.spectrum.rotated.shape)
    best.doubted[weak & (plain.log_evidence > -least - CLOSE)] = True
    rows, slab = np.flatnonzero(best.doubted | best.tangled | np.isinf(least)), None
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
    if slab is not None and (kept := solved[rows]).any():
        rows, slab = rows[kept], Averages._make(field[kept] for field in slab)
        doubted, most = best.doubted[rows], _hard_count(problems)
        hard = ~slab.converged | ((slab.probability.sum(1) > most) & (slab.noise < DROWNED))
        if average:
            plain = Ridge._make(field[rows] for field in plain)
            winner = _weigh(answers, rows, supports.take(rows), least[rows], doubted, slab, plain)
            hard &= np.where(winner == SUPPORT, sparse.size[rows] > most, winner != TAIL)
        solved[rows[hard & doubted]] = False
    yield answers


def _hard_count(problems: Problems) -> float:
    """Return the count of non-zeros above which `fit` may do better than these routes."""
    rows = problems.n_rows
    if not problems.is_wide:
        return slot_count(len(problems.spectrum.gram), rows)
    return min(max(HARD_LOAD * rows, BLURRED * rows - LEEWAY * rows**0.5), MOST_SLOTS)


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
    answers: Answers,
    rows: Array,
    supports: Supports,
    least: Array,
    doubted: Array,
    slab: Averages,
    plain: Ridge,
) -> Array:
    """Do for some ``rows`` of the answers what `Rivals.answer` does, and return the winners."""
    sparse, problems = answers.sparse, answers.sparse.problems
    spare, n_rows = sparse.spare[rows], problems.n_rows
    evidence, surprise = (
        np.full((len(rows), len(PRICES)), -np.inf),
        np.zeros((len(rows), len(PRICES))),
    )
    evidence[:, SUPPORT] = support_evidence(least, sparse.size[rows], spare, n_rows)
    surprise[:, SUPPORT] = sparse.noise[rows] * n_rows / spare
    evidence[:, RIDGE], surprise[:, RIDGE] = plain.log_evidence, plain.surprise
    runs = {SLAB: (np.arange(len(rows)), slab)}
    if doubted.any():
        tail = _propagate(problems[rows[doubted]], supports.take(doubted), heavy_tailed=True)
        runs[TAIL] = np.flatnonzero(doubted), tail
    for kind, (part, run) in runs.items():
        evidence[part, kind] = np.where(run.converged, run.log_evidence, -np.inf)
        surprise[part, kind] = run.surprise * run.converged
    winner, believed = judge(evidence, surprise, spare, problems.weight, n_rows)
    answers.inflation[rows] = np.maximum(1.0, believed / surprise[:, SUPPORT])

    lead = evidence[:, SLAB] - PRICES[SLAB] - evidence[:, SUPPORT]
    led = doubted & (lead > 0)
    inclusion = answers.inclusion[rows[led]]
    answers.inclusion[rows[led]] = blend(inclusion, slab.probability[led], lead[led, None])

    loss = dense.row_energy(slab.mean - sparse.spread(sparse.mean)[rows])
    replaced = gives_way(winner, spare, n_rows, loss, slab.spread, doubted)
    for kind, (part, run) in runs.items():
        for i in np.flatnonzero((replaced & (winner == kind))[part]):
            answers.averaged[rows[part[i]]] = run.gamma[i], run.noise[i], believed[part[i]]
    for i in np.flatnonzero(winner == RIDGE):
        gamma = np.full(slab.gamma.shape[1], plain.gamma[i])
        answers.averaged[rows[i]] = gamma, plain.noise[i], believed[i]
    return winner


def gives_way(
    winner: Array, spare: Array, n_rows: float, loss: Array, spread: Array, doubted: Array
) -> Array:
    """Mark the supports that the ``winner`` replaces, given what they lose beside the slab."""
    differs = (spare < SATURATED * n_rows) | (loss >= spread * np.where(doubted, TOLERATED_LOSS, 1))
    return (winner != SUPPORT) & ((winner != SLAB) | differs)
