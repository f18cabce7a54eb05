"""The stages of `sblkit.solvers.default`, each applied to the problems of a stack that need it.

The rules and thresholds are the same. The routes to a support and to an average differ, and a
problem that is too hard for these is left unsolved.
"""

from typing import NamedTuple

import numpy as np

from sblkit.inference.stacked.inclusion import StackDoubt
from sblkit.inference.stacked.problems import Problems, Supports
from sblkit.inference.stacked.stack import Stack
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.solvers import default
from sblkit.solvers.moves import LEAST_GAIN
from sblkit.solvers.priced import CROWDED, NEAR
from sblkit.solvers.stacked.local import MOST_SLOTS, forward_path, price_after, settle, worth
from sblkit.solvers.stacked.propagation import Averages, propagate, suits_propagation

# The second start takes the columns above this probability: dropping one is easier than finding it.
LIKELY = 0.1

# Where a slab counts more non-zeros than this share of the rows of a wide problem, and no support
# is clear, one site variance finds the signal less often than one for each column does.
# Any problem is too hard if it counts more than there are slots.
HARD_LOAD = 0.3

# Unless the slab leaves this share of the data to the noise: then there is no support to be found.
DROWNED = 0.15


class Answers(NamedTuple):
    """What was found for each problem.

    Attributes
    ----------
    solved : ndarray of shape (P,)
        False where the problem must be solved alone.
    sparse : Stack
        The answer of one support, which holds unless the problem is ``averaged``.
    inclusion : ndarray of shape (P, n)
    inflation : ndarray of shape (P,)
    averaged : dict
        The gamma, noise and surprise of each problem whose answer is an average over supports.
    """

    solved: Array
    sparse: Stack
    inclusion: Array
    inflation: Array
    averaged: dict[int, tuple[Array, float, float]]


def search(problems: Problems, tol: float, average: bool) -> Answers:
    """Minimise J. With ``average``, go on to weigh each support against the others."""
    supports = forward_path(problems)
    least = settle(problems, supports, tol)
    inclusion, shrunk, doubted = _judge(problems, supports)
    rows, slab = np.flatnonzero(doubted | np.isinf(least)), None
    if not suits_propagation(problems):
        least[rows] = np.inf
    elif len(rows):
        slab = propagate(Stack(problems[rows], supports.take(rows)), heavy_tailed=False)
        second = _likely(slab, supports.gamma.shape[1])
        value = settle(problems[rows], second, tol)
        if (better := value < least[rows] - LEAST_GAIN).any():
            won, second = rows[better], second.take(better)
            inclusion[won], second_shrunk, doubted[won] = _judge(problems[won], second)
            least[won] = value[better]
            supports.put(won, second)
            shrunk.put(won, second_shrunk)

    sparse = Stack(problems, shrunk if average else supports)
    answers = Answers(np.isfinite(least) & sparse.sound, sparse, inclusion, np.ones(len(least)), {})
    if slab is not None and (unsure := (doubted & answers.solved)[rows]).any():
        rows, slab = rows[unsure], Averages(*(field[unsure] for field in slab))
        most = HARD_LOAD * problems.n_rows if problems.is_wide else supports.gamma.shape[1]
        hard = (slab.probability.sum(1) > min(most, MOST_SLOTS)) & (slab.noise < DROWNED)
        if average:
            tail = propagate(Stack(problems[rows], supports.take(rows)), heavy_tailed=True)
            hard &= ~_choose(answers, rows, least[rows], slab, tail)
        answers.solved[rows[hard | ~slab.converged]] = False
    return answers


def _judge(problems: Problems, supports: Supports) -> tuple[Array, Supports, Array]:
    """Return the inclusion probabilities, the shrunk supports, and which are in doubt."""
    stack = Stack(problems, supports)
    optimism = StackDoubt(stack).optimism
    doubt = StackDoubt(stack, optimism)
    inclusion = doubt.inclusion()
    replaceable = np.take_along_axis(inclusion, stack.chosen, 1) <= default.CERTAIN
    weak = worth(stack) < NEAR * price_after(stack, stack.size)[:, None]
    near = (stack.active & (weak | replaceable)).sum(1)
    heavy = problems.is_wide & (near > 0) & (stack.size > default.HEAVY_LOAD * problems.n_rows)
    crowded = (near > CROWDED * stack.size) | (stack.size == 0)
    doubted = crowded | heavy | (stack.background() > default.BACKGROUND)

    # Scale each coefficient by the probability that it is needed, and drop the improbable.
    needed, reach = doubt.needed, stack.gamma * stack.leave_out()[0]
    gamma = stack.gamma * needed / (1.0 + reach * (1.0 - needed)) * (needed > 0.5)
    shrunk = Supports(stack.chosen, optimism[:, None] * gamma, optimism * stack.noise)
    return inclusion, shrunk.widened(supports.gamma.shape[1]), doubted


def _likely(slab: Averages, slots: int) -> Supports:
    """Return the likely columns, as far as there are slots for them."""
    chosen = np.argsort(-slab.probability, 1, stable=True)[:, :slots]
    gamma = np.take_along_axis(slab.gamma * (slab.probability > LIKELY), chosen, 1)
    return Supports(chosen, gamma, slab.noise.copy())


def _choose(answers: Answers, rows: Array, least: Array, slab: Averages, tail: Averages) -> Array:
    """Put an average in place of the answers in ``rows`` that call for one. Say which are heavy."""
    sparse, bar = answers.sparse, default.MIXTURE_PRICE - least
    blended = slab.log_evidence > bar
    answers.inclusion[rows[blended]] += slab.probability[blended]
    answers.inclusion[rows[blended]] /= 2

    is_heavy = tail.converged & (tail.log_evidence > slab.log_evidence + default.MIXTURE_PRICE)
    average = Averages(*(np.where(is_heavy, a.T, b.T).T for a, b in zip(tail, slab, strict=True)))
    favoured = average.log_evidence >= bar
    surprise = (sparse.noise * sparse.problems.n_rows / sparse.spare)[rows]
    answers.inflation[rows[favoured]] = np.maximum(1.0, average.surprise / surprise)[favoured]
    loss = dense.row_energy(average.mean - sparse.spread(sparse.mean)[rows])
    differs = is_heavy | (loss >= default.TOLERATED_LOSS * average.spread)
    for i in np.flatnonzero(favoured & differs):
        answers.averaged[rows[i]] = average.gamma[i], average.noise[i], average.surprise[i]
    return is_heavy
