"""Find a group whose signal lies along its weak directions.

If a group's columns differ much in size, or nearly cancel, the cost has a minimum in its variance
for each scale. Slopes show only the strongest directions, so each scale has to be tried.
"""

import numpy as np

from sblkit.inference.condition import condition_on
from sblkit.inference.conditional import Conditional
from sblkit.inference.inclusion import fit_and_penalty
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.sparse.moves import MOST_SHARE

# The ratios of a group's variance to the noise variance that are tried.
RATIOS = np.exp(np.arange(0.0, 70.0, 2.0))[:, None]

# A group is examined if one of its columns has less than this share of their mean energy, and every
# group is if the dictionary has no more entries than this.
FAINT, SMALL = 0.01, 2**14

# Inactive groups are examined about this many columns at a time.
BATCH = 256

# A move must gain this many nats beyond its price, since smaller ones are Newton's to make.
CLEAR_GAIN = 1.0


def rescaled(state: Conditional, price: float) -> Conditional | None:
    """Give one group a far other variance, if that gains enough. Entering costs ``price``."""
    problem, groups, energy = state.problem, state.problem.groups, state.problem.dictionary.energy
    m, n = problem.dictionary.shape
    examined = (energy > 0) & ((energy < FAINT) | (m * n <= SMALL))
    suspect = (groups.total(examined) > 0) & (groups.sizes > 1)
    if not suspect.any():
        return None
    active, gamma = state.subset.chosen, state.full_gamma()
    s, q = state.leave_out()
    tried = np.array(fit_and_penalty(RATIOS * state.noise, s, q))
    tried -= np.array(fit_and_penalty(state.column_gamma, s, q))[:, None]
    fit, penalty = np.zeros((2, len(RATIOS), groups.count))
    fit[:, active], penalty[:, active] = map(state.subset.groups.total_rows, tried)
    inactive, step = np.flatnonzero(suspect & (gamma == 0)), max(1, BATCH // groups.largest)
    for start in range(0, len(inactive), step):
        batch = inactive[start : start + step]
        fit[:, batch], penalty[:, batch] = _on_entering(state, batch)
        penalty[:, batch] += price

    scale = np.ones_like(fit)
    if problem.noise is None:
        # All variances would fall together, by the share of the data that the group takes over.
        scale -= np.minimum(fit / problem.n_rows, MOST_SHARE)
        fit = -problem.n_rows * np.log(scale)
    best = np.unravel_index((fit - penalty).argmax(), fit.shape)
    if problem.weight * (fit - penalty)[best] <= CLEAR_GAIN:
        return None
    gamma[best[1]] = RATIOS[best[0], 0] * state.noise
    return condition_on(problem, gamma * scale[best], max(state.noise * scale[best], NOISE_FLOOR))


def _on_entering(state: Conditional, batch: Array) -> tuple[Array, Array]:
    """Return the two terms of each inactive group's gain, with a row for each of `RATIOS`."""
    wider, groups = state.subset.extend(batch), state.problem.groups.select(batch)
    scores = dense.correlate(wider.columns[:, len(state.mean) :], state.residual) / state.noise
    s, scores = groups.diagonalize(state.added_precision(wider), scores)
    # A direction that is lost in the rounding of the strongest is taken to be that strong.
    s = np.maximum(s, dense.EPSILON * groups.spread(groups.total(np.abs(s))))
    fit, penalty = fit_and_penalty(RATIOS * state.noise, s, dense.row_energy(scores))
    return groups.total_rows(fit), groups.total_rows(penalty)
