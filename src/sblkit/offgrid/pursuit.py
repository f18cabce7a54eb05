"""First guesses at new waves: a greedy fit, on the grid, of what the present ones leave.

Each pick updates s and q of the whole grid with two products, and moves no other wave. So a
pursuit of many waves costs about as much as one step of `refine`.
"""

import math
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from sblkit.inference.shared import Columns
from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array
from sblkit.offgrid.refine import Scene

# A column of which less than this share is unexplained has an s that is mostly rounding.
SPANNED = 1e-5

# The grid, and the pull of the other waves, make a pick miss up to this share of its wave's energy.
MISSED = 0.1

# What is missed hides weaker waves, which are found later. So a shortlist ends at a pick with
# `HIDDEN` times the energy of the first, or, once it pays, with a likeness above `REPEAT`.
HIDDEN, REPEAT = 0.02, 0.4

# A pick is given the benefit of this many nats, since a refinement judges it afterwards.
SLACK = 2.0

# In few vectors, waves can mask each other, as those not yet found pass for noise. So if the first
# pick explains the share `LOUD` of the residual, picks go on until they are `PATIENCE` prices short
# of their best total. A residual below that share of the data is seldom more than noise.
LOUD, PATIENCE, QUIET_PATIENCE = 0.03, 2.0, 0.5


class Grid(NamedTuple):
    """Candidate waves: their ``points`` (n, dim), and their ``columns`` in each band."""

    points: Array
    columns: Columns


class Pick(NamedTuple):
    """A wave that could enter after the picks before it.

    Attributes
    ----------
    gain : float
        In nats.
    energy : float
        What it would explain.
    likeness : float
        Its largest squared correlation with a wave or an earlier pick.
    point : ndarray of shape (dim,)
    gamma : float
    noise : ndarray of shape (B,)
        What it would leave.
    """

    gain: float
    energy: float
    likeness: float
    point: Array
    gamma: float
    noise: Array


def pursue(scene: Scene, grid: Grid) -> Iterator[Pick]:
    """Yield the best wave of the grid, then the best one to follow it, and so on without end."""
    waves, bands, state, offer = scene.waves, scene.bands, scene.state, grid.columns
    known, basis, residual, noise = state.columns, state.basis, state.residual, state.noise
    misfit, spare, width = state.misfit, state.spare, waves.width
    # Here s and q are those of unit noise, so that q / s is the energy that a column explains.
    s, q = offer.energy - offer.reach(basis), offer.reach(residual)
    spanned = SPANNED * offer.energy
    while True:
        free = np.where(s > spanned, s, np.inf)
        explained = q / free
        score = explained[0] if len(s) == 1 else np.einsum("b,bn->n", 1 / noise, explained)
        index = int((score if width == 1 else score[::2] + score[1::2]).argmax())
        own = slice(index * width, (index + 1) * width)
        own_s = np.maximum(s[:, own], spanned[:, own], dtype=float)
        energy = explained[:, own].sum(1)

        floor = SPANNED * misfit
        lower = bands.bounded(np.maximum(misfit - energy, floor) / np.maximum(spare - width, 1.0))
        gamma = _shared_gamma(energy - width * lower, own_s.sum(1), width * lower)
        prior = gamma / lower[:, None]
        reach = prior * own_s
        taken = reach / (1.0 + reach)
        left = np.maximum(misfit - (taken * explained[:, own]).sum(1), floor)
        lower = bands.bounded(left / spare)
        fall = misfit / noise - left / lower + spare * np.log(noise / lower)
        gain = bands.weight * float(fall.sum() - np.log1p(reach).sum())
        point = grid.points[index]
        columns = waves.columns(waves.phasors(point[None]))
        overlap = waves.total(stacks.row_energy(stacks.correlate(known, columns))).max(initial=0.0)
        likeness = overlap * width / dense.energy(stacks.energy(columns))
        yield Pick(gain, float(energy.sum()), float(likeness), point, gamma, lower)

        known = np.concatenate([known, columns], 2)
        columns = columns * np.sqrt(prior)[:, None]
        for part in range(width):
            column = columns[:, :, part : part + 1]
            outside = column - stacks.matmul(basis, stacks.correlate(basis, column))
            size = np.sqrt(1.0 + np.abs(stacks.correlate(column, outside)))
            unit, shown = outside / size, stacks.correlate(residual, column) / size
            # The second vector gives the change in q, without a product for each data vector.
            lost = 2 * stacks.matmul(residual, shown) - unit * stacks.correlate(shown, shown)
            products = offer.correlate(np.concatenate([unit, lost], 2))
            changes = (products * products[:, :, :1].conj()).real
            s, q = s - changes[:, :, 0], q - changes[:, :, 1]
            basis = np.concatenate([basis, unit], 2)
            residual = residual - unit * stacks.adjoint(shown)
        misfit, spare = stacks.energy(residual), np.maximum(spare - taken.sum(1), dense.EPSILON)
        noise = bands.bounded(misfit / spare)


def _shared_gamma(excess: Array, s: Array, noise: Array) -> float:
    """Return the gamma for which each band's ``excess`` of energy is about gamma times its s."""
    gamma = max(float(excess.sum() / s.sum()), 0.0)
    if len(s) == 1:
        return gamma
    # One step of Fisher scoring, in which quiet bands count for more.
    weights = s / (noise + gamma * s) ** 2
    return max(dense.inner(weights, excess) / dense.inner(weights, s), 0.0)


def shortlist(
    scene: Scene, grid: Grid, most: int, price: Callable[[int], float]
) -> tuple[list[Pick], int]:
    """Return some picks, and how many of them may pay together; the j-th costs ``price(j)``."""
    bands, noise = scene.bands, scene.state.noise
    pursuit = islice(pursue(scene, grid), most)
    first = next(pursuit)
    may_mask = bands.is_scant and first.gain < price(1)
    may_mask &= bool(first.energy > LOUD * scene.state.misfit[0])
    patience = may_mask * price(1) * (PATIENCE if noise[0] > LOUD else QUIET_PATIENCE)
    picks: list[Pick] = []
    surplus, best, paying = 0.0, 0.0, 0
    for pick in chain([first], pursuit):
        repeats = pick.likeness > REPEAT and surplus > SLACK * len(picks)
        if repeats or pick.energy < HIDDEN * first.energy:
            break
        picks.append(pick)
        surplus += pick.gain + SLACK - price(len(picks))
        hope = surplus
        if may_mask:
            # Part of what seems to be noise will go when the picks leave the grid.
            missed = MISSED * (noise[0] / pick.noise[0] - 1.0)
            hope -= bands.weight * bands.n_rows * math.log(max(1.0 - missed, MISSED))
        if hope > best:
            best, paying = hope, len(picks)
        elif hope < best - patience:
            break
    return picks, paying


def joined(scene: Scene, picks: list[Pick]) -> Scene:
    """Return ``scene`` with ``picks`` added."""
    points = np.concatenate([scene.points, [pick.point for pick in picks]])
    gamma = np.concatenate([scene.gamma, [pick.gamma for pick in picks]])
    return scene.moved(points, gamma, picks[-1].noise)
