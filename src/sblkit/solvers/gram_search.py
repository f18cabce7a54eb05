"""Type-II maximum likelihood for columns that are nearly collinear, as those of a kernel are.

The best-scoring columns of a kernel are all neighbours, so a batch of them adds little. Here each
iteration admits columns one at a time, exactly, and then takes one damped Newton step on all of
the variances. It works on the Gram matrix, so no step depends on the number of rows.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sblkit.inference.gram_side import LARGEST_SNR, GramState, condition_gram
from sblkit.linalg import dense, inplace
from sblkit.linalg.dense import Array

# An iteration admits up to this share of the active columns, or this many. The variances of more
# would be too stale to choose by.
GROWTH, FEWEST_ENTRANTS = 0.5, 12

# The tolerance is per row, but of at least this many: a quarter of a nat changes no prediction.
FEWEST_ROWS = 5000

# A column enters if it gains this share of the tolerance.
ENTRY_SHARE = 0.1

# A column whose s is smaller than this cannot be told from a copy of the active ones.
LEAST_S = 2 / LARGEST_SNR

# An active column at the largest snr has an s of about 1 / snr, so one far below that is rounding.
ROUNDED_S = 0.2 / LARGEST_SNR

# Columns that each fit one row can always gain a little, until the noise estimate reaches zero.
# So beyond this many columns per row, an entrant must gain this much per unit of the excess.
CROWDED, CROWDING_PRICE = 1 / 3, 15.0

# Columns at the largest snr can always gain a little from a neighbour that shares their weight.
# When all are there, an entrant must remove this share of the misfit.
SATURATION_PRICE = 0.1

# Levenberg-Marquardt damping falls by the step at each iteration, and rises by it at each failure.
LEAST_DAMPING, MOST_DAMPING, DAMPING_STEP = 1e-2, 1e4, 10.0

# At an optimum the Hessian is c + (c - c^2), entry by entry, where c holds the correlations of S.
# With only this share of the second term it is less often indefinite, and takes fewer steps.
BEND = 0.5

# When no single column helps, at least this many are tried together, at each of these variances.
SMALLEST_TEAM, TEAM_SNR = 24, (1e5, 1e9)

# A team grows to this many times the active columns, and up to this share of the rows: the others
# judge it. In a very small problem it leaves only the last number of them.
TEAM_GROWTH, TEAM_LOAD, FEWEST_JUDGES = 2, 0.5, 2

# No team is tried once this share of the columns is at the largest snr: rounding limits such a fit.
SATURATED = 0.5

# A team is followed up if it lowers Akaike's criterion by this much.
TEAM_MARGIN = 2.0

# Rounds of pinning at zero the variances that the step would make negative.
PASSES = 6


class GramStep(NamedTuple):
    """Where the search stands."""

    state: GramState
    converged: bool

    @property
    def cost(self) -> float:
        """The cost at this step."""
        return self.state.cost


class _Grown(NamedTuple):
    """A state with its entrants: their S, and their Q in units of the noise."""

    chosen: Array
    snr: Array
    S: Array
    Q: Array
    cost: float


def gram_search(state: GramState, tol: float, most: int) -> Iterator[GramStep]:
    """Descend until an iteration gains less than ``tol`` per row, with at most ``most`` columns."""
    enough, best, to_beat = tol * max(state.n_rows, FEWEST_ROWS), state, math.inf
    yield GramStep(state, False)
    while True:
        for reached in _descend(state, enough, most):
            best = min(best, reached.state, key=_priced)
            if not reached.converged:
                yield GramStep(best, False)
        # Try a team after the first descent, and after each one that a team has improved.
        team = _with_team(best, most) if _priced(best) < to_beat else None
        yield GramStep(best, team is None)
        if team is None:
            return
        state, to_beat = team, _priced(best) - enough


def _priced(state: GramState) -> float:
    """Return the cost, with all that crowding has charged the columns."""
    excess = max(len(state.snr) / state.n_rows - CROWDED, 0.0)
    return state.cost + CROWDING_PRICE * state.n_rows * excess**2 / 2


def _saturation(state: GramState) -> float:
    """Return the share of the columns whose snr is at its limit."""
    return np.count_nonzero(state.snr == LARGEST_SNR) / max(len(state.snr), 1)


def _descend(state: GramState, enough: float, most: int) -> Iterator[GramStep]:
    """Admit and step until that gains no more than ``enough``."""
    damping, gain = LEAST_DAMPING, math.inf
    while gain > enough:
        least_gain = ENTRY_SHARE * enough + SATURATION_PRICE * _saturation(state) * state.n_rows
        grown = _admit(state, least_gain, most)
        following, damping = _step(state, grown, max(damping / DAMPING_STEP, LEAST_DAMPING))
        gain, state = state.cost - following.cost, following
        yield GramStep(state, gain <= enough)


def _with_team(state: GramState, most: int) -> GramState | None:
    """Return ``state`` with a team of columns added at one variance, if that looks promising.

    Detail that is finer than the kernel takes differences of several columns, none of which
    gains anything alone. The evidence overcharges a team whose variances are not yet fitted, so
    Akaike's criterion judges it.
    """
    if _saturation(state) > SATURATED:
        return None
    k, idle = len(state.snr), np.ones(len(state.gram) - 1, bool)
    idle[state.chosen] = False
    m = int(state.n_rows)
    room = min(most, max(int(TEAM_LOAD * m), min(m - FEWEST_JUDGES, SMALLEST_TEAM))) - k
    team = idle.nonzero()[0][: max(0, min(max(SMALLEST_TEAM, TEAM_GROWTH * k), room))]
    chosen, best, lowest = np.concatenate((state.chosen, team)), None, _akaike(state) - TEAM_MARGIN
    for level in TEAM_SNR if len(team) else ():
        snr = np.concatenate((state.snr, np.full(len(team), level)))
        trial = condition_gram(state.gram, state.n_rows, chosen, snr)
        if trial is not None and (score := _akaike(trial)) < lowest:
            best, lowest = trial, score
    return best


def _akaike(state: GramState) -> float:
    return 2 * (state.n_rows * math.log(state.factor[-1, -1]) + state.fitted())


def _admit(state: GramState, least_gain: float, most: int) -> _Grown:
    """Add the best column at its best variance, again and again, by extending the factor."""
    gram, m, k, cost = state.gram, state.n_rows, len(state.snr), state.cost
    limit = min(k + max(FEWEST_ENTRANTS, int(GROWTH * k)), most)
    # S = gram - explained^T explained. The row that the factor gives for y is Q.
    explained = np.empty((limit + 1, len(gram)))
    explained[: k + 1] = state.rows
    inplace.solve_lower(state.factor, explained[: k + 1])
    Q, misfit = explained[k].copy(), 1.0
    s = gram.diagonal() - dense.column_energy(explained[:k])
    s[state.chosen] = s[-1] = 0.0
    chosen, snr = state.chosen.tolist(), state.snr.tolist()
    for count in range(k, limit):
        removable = Q * Q / np.where(s > LEAST_S, s, np.inf)
        best = int(removable.argmax())
        share, best_s = float(removable[best]) / misfit, float(s[best])
        if share * m <= 1:
            break
        theta = (m - 1) * share / max(1 - share, dense.EPSILON)
        best_snr = min(max(theta - 1, dense.EPSILON) / best_s, LARGEST_SNR)
        pivot = best_s + 1 / best_snr
        left = max(1 - share * best_s / pivot, dense.EPSILON)
        gain = -math.log(best_snr * pivot) - m * math.log(left)
        if gain <= max(least_gain, CROWDING_PRICE * (count / m - CROWDED)):
            break
        row = explained[count]
        row[:] = gram[best]
        inplace.subtract_combination(row, explained[:count, best], explained[:count])
        Q -= (Q[best] / pivot) * row
        row *= pivot**-0.5
        s -= row * row
        s[best] = 0.0
        misfit, cost = misfit * left, cost - gain
        chosen.append(best)
        snr.append(best_snr)
    index = np.array(chosen, np.intp)
    S = gram.take(index, 0).take(index, 1)
    S -= dense.gram(explained[: len(index)].take(index, 1)).T
    return _Grown(index, np.array(snr), S, Q[index] * math.sqrt(m / misfit), cost)


def _step(state: GramState, grown: _Grown, damping: float) -> tuple[GramState, float]:
    """Return the state after a Newton step from ``grown``, and the damping that it needed."""
    chosen, snr, S, Q, cost = grown
    s = np.maximum(S.diagonal(), ROUNDED_S)
    unit = np.copysign(s**-0.5, Q)
    correlation = S * unit * unit[:, None]
    # Variances move in units of 1 / s.
    hessian = correlation * (1.0 + BEND - BEND * correlation)
    descent, height = Q * Q / s - 1.0, snr * s
    free = ((snr < LARGEST_SNR) | (descent < 0)).nonzero()[0]
    while damping <= MOST_DAMPING:
        dense.diagonal(hessian)[:] = 1.0 + damping
        move = _solve_above(hessian, descent, -height, free)
        if move is not None:
            moved = np.minimum((height + move) / s, LARGEST_SNR)
            kept = moved > 0
            trial = condition_gram(state.gram, state.n_rows, chosen[kept], moved[kept])
            if trial is not None and trial.cost <= cost:
                return trial, damping
        damping *= DAMPING_STEP
    trial = condition_gram(state.gram, state.n_rows, chosen, snr)
    return trial if trial is not None and trial.cost < state.cost else state, LEAST_DAMPING


def _solve_above(hessian: Array, descent: Array, lower: Array, free: Array) -> Array | None:
    """Minimise a quadratic in the ``free`` variables above ``lower``; None if it is indefinite."""
    move, pull = np.zeros(len(lower)), descent
    for _ in range(PASSES):
        block = hessian if len(free) == len(lower) else dense.submatrix(hessian, free)
        factor = dense.cholesky(block)
        if factor is None:
            return None
        move[free] = dense.cholesky_solve(factor, pull[free])
        if not (move < lower).any():
            break
        free = free[move[free] >= lower[free]]
        np.maximum(move, lower, out=move)
        pinned = move.copy()
        pinned[free] = 0.0
        pull = descent - dense.matvec(hessian, pinned)
    return move
