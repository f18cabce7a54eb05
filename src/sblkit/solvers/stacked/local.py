"""Take each problem of a stack to a support that no single move improves, as `priced` does."""

from functools import cache

import numpy as np

from sblkit.inference.coefficient_side import CANCELLED
from sblkit.inference.inclusion import evidence_gain
from sblkit.inference.stacked.problems import Problems, Supports
from sblkit.inference.stacked.stack import Stack
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.prior import marginal_price
from sblkit.solvers.admission import entry_gain, ratio
from sblkit.solvers.sparse.moves import LEAST_GAIN, MOST_SHARE

# A support takes at most this many columns, and this share of the rows. Past the first, arithmetic
# outweighs Python; past the second, least squares is no guide.
MOST_SLOTS, SLOT_SHARE = 64, 0.5

# The path goes on for this many columns after its best point.
OVERSHOOT = 4

# Subtraction knows the energy of a residual only to this share of the data's.
RESOLUTION = 1e-13

# A problem that needs more moves, or more steps between two moves, is left unsolved.
MOST_MOVES, MOST_STEPS = 12, 60


@cache
def prices(n: int) -> Array:
    """Return the price, in nats, of one more column after 0, 1, 2, ... of ``n``."""
    return np.array([marginal_price(k, n) for k in range(MOST_SLOTS + 1)])


def price_after(stack: Stack, size: Array) -> Array:
    """Return the price of one more column after ``size``, in units of the cost."""
    return prices(len(stack.problems.spectrum.gram))[np.maximum(size, 0)] / stack.problems.weight


def objective(stack: Stack) -> Array:
    """Return J, in nats."""
    marginal = prices(len(stack.problems.spectrum.gram))
    return stack.problems.weight * stack.cost + (marginal.cumsum() - marginal)[stack.size]


def worth(stack: Stack) -> Array:
    """Return what each active column takes off the cost, and infinity in empty slots."""
    return np.where(stack.active, evidence_gain(stack.gamma, *stack.leave_out()), np.inf)


def slot_count(n: int, n_rows: float) -> int:
    """Return how many of ``n`` columns a support may have."""
    return min(n, MOST_SLOTS, int(SLOT_SHARE * n_rows))


def forward_path(problems: Problems) -> Supports:
    """Add the column that least squares favours, again and again; return the best point passed."""
    gram, count = problems.spectrum.gram, len(problems)
    slots = slot_count(len(gram), problems.n_rows)
    price, energy = prices(len(gram)) / problems.weight, gram.diagonal().real
    misfit = dense.row_energy(problems.data) + problems.outside
    least = np.maximum(RESOLUTION * misfit, problems.floor * dense.EPSILON)
    chosen, noise = np.zeros((count, slots), np.intp), misfit / problems.n_rows
    size, profit, best = np.zeros(count, np.intp), np.zeros(count), np.zeros(count)
    scores, s = problems.correlate(problems.data), np.tile(energy, (count, 1))
    explained, rows = np.empty((slots, *scores.shape), scores.dtype), np.arange(count)
    for k in range(slots):
        going = size + OVERSHOOT > k
        if not going.any():
            break
        s[s <= CANCELLED * energy] = np.inf
        fall = dense.abs2(scores) / s
        chosen[:, k] = column = fall.argmax(1)
        fall, length = fall[rows, column], np.sqrt(s[rows, column])[:, None]
        # The new column's part that is orthogonal to the others, as every column sees it.
        overlap = explained[:k, rows, column].T.conj()[:, None, :]
        explained[k] = (gram[column] - (overlap @ explained[:k].swapaxes(0, 1))[:, 0]) / length
        scores -= explained[k].conj() * (scores[rows, column, None] / length)
        s -= dense.abs2(explained[k])

        spare, before, misfit = problems.n_rows - k, misfit, np.maximum(misfit - fall, least)
        variance = problems.allowed_noise(misfit / (spare - 1))
        if problems.learns_noise:
            profit += spare * np.log(np.maximum(before, least) / misfit) - 1.0 - price[k]
            profit -= np.log(np.maximum(fall / variance, 1.0))
        else:
            profit += entry_gain(fall / variance) - price[k]
        better = going & (profit > best)
        size[better], best[better], noise[better] = k + 1, profit[better], variance[better]
    # A variance that could explain all of the data shrinks nothing, and one step corrects it.
    gamma = problems.n_rows * (np.arange(slots) < size[:, None])
    return Supports(chosen, gamma, problems.allowed_noise(noise))


def settle(problems: Problems, supports: Supports, tol: float) -> Array:
    """Improve ``supports`` in place. Return J for each, or infinity where it was not settled."""
    least, settled = np.full(len(problems), np.inf), np.zeros(len(problems), bool)
    rows = np.arange(len(problems))
    trial = supports.take(rows)
    for _ in range(MOST_MOVES):
        part = problems[rows]
        converged = _refine(part, trial, tol)
        stack = Stack(part, trial)
        value = objective(stack)
        better = value < least[rows] - LEAST_GAIN
        supports.put(rows[better], trial.take(better))
        least[rows[better]] = value[better]
        moved, stuck = _move(stack, trial)
        usable = converged & stack.sound & ~stuck
        settled[rows] = usable & ~(better & moved)
        going = usable & better & moved
        rows, trial = rows[going], trial.take(going)
        if not len(rows):
            break
    return np.where(settled, least, np.inf)


def _refine(problems: Problems, supports: Supports, tol: float) -> Array:
    """Apply MacKay's rule in place, dropping what is not worth its price. Say which converged."""
    rows = np.arange(len(problems))
    converged = np.zeros(len(rows), bool)
    for _ in range(MOST_STEPS):
        stack = Stack(problems[rows], supports.take(rows))
        gamma = ratio(dense.abs2(stack.mean), 1.0 - stack.left)
        noise = stack.problems.allowed_noise(stack.misfit / stack.spare)
        error = np.abs(ratio(gamma - stack.gamma, stack.gamma)).max(1)
        error = np.maximum(error, np.abs(noise / stack.noise - 1.0))

        # Columns are judged by their best variance, since the present one may be far from it.
        s, q = stack.leave_out()
        value = entry_gain(ratio(q, s) * (stack.noise / noise)[:, None])
        value[~stack.active] = np.inf
        price = price_after(stack, stack.size - 1)
        if problems.learns_noise:
            price = stack.spare * np.expm1(price / stack.spare)
        leaving = value.min(1) < price
        gamma[leaving, value.argmin(1)[leaving]] = 0.0

        converged[rows] = stack.sound & (error <= tol) & ~leaving
        going = stack.sound & ~converged[rows]
        rows = rows[going]
        if not len(rows):
            break
        supports.put(rows, Supports(stack.chosen, gamma, noise).take(going))
    return converged


def _move(stack: Stack, supports: Supports) -> tuple[Array, Array]:
    """Write each problem's best entry or exchange into ``supports``.

    Return which problems have one that should lower J, and which lack a slot for it.
    """
    problems, (s, q), rows = stack.problems, stack.outer, np.arange(len(stack.size))
    supports.put(rows, Supports(stack.chosen, stack.gamma, stack.noise))
    column = ratio(q, s).argmax(1)
    s, q, slot = s[rows, column], q[rows, column], stack.size.copy()
    gain = entry_gain(ratio(q, s))
    if problems.learns_noise:
        # The noise falls by what the column explains, which gains a little more.
        share = np.clip((ratio(q, s) - 1.0) / (stack.spare - 1.0), 0.0, MOST_SHARE)
        gain -= (stack.spare - 1.0) * (np.log1p(-share) + share)
    gain -= price_after(stack, stack.size)

    pairs = stack.exchanges
    swap_gain = entry_gain(pairs.q / pairs.s) - worth(stack)[pairs.row, pairs.position]
    order = np.argsort(-swap_gain, stable=True)
    best = order[np.unique(pairs.row[order], return_index=True)[1]]
    best = best[swap_gain[best] > gain[pairs.row[best]]]
    for ours, theirs in zip((slot, column, s, q, gain), (*pairs[1:], swap_gain), strict=True):
        ours[pairs.row[best]] = theirs[best]

    moved = problems.weight * gain > LEAST_GAIN
    stuck = moved & (slot >= supports.gamma.shape[1])
    rows = np.flatnonzero(moved & ~stuck)
    supports.chosen[rows, slot[rows]] = column[rows]
    supports.gamma[rows, slot[rows]] = (q - s)[rows] / s[rows] ** 2
    return moved, stuck
