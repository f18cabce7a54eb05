"""The changes to a set of waves that are worth trying. `search` judges them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array
from sblkit.offgrid.refine import RIDGES, Scene
from sblkit.offgrid.waves import Waves
from sblkit.solvers.admission import ratio

# A move is tried if it shows this share of its price before the other waves have adjusted.
PROMISING = 0.6

# Waves within this many beamwidths of each other are neighbours.
NEAR = 1.5

# Merging different pairs of a clump leads to the same few answers, so only this many are tried.
MOST_MERGES = 3

# A split is tried if it shows this share of its price. The new wave starts `APART` beamwidths away.
SPLITTING, APART = 0.3, 0.25


class Care(NamedTuple):
    """How hard a search looks.

    Attributes
    ----------
    rough : float
        The nats that a further step may promise when moves are compared.
    promising : float
        A wave is dropped on trial if this share of its loss is below its price.
    doubtful : float
        Neighbours are tried as one wave if their separation is worth less than this many prices
        in the Gaussian approximation.
    """

    rough: float
    promising: float
    doubtful: float


THOROUGH = Care(rough=0.05, promising=PROMISING, doubtful=8.0)


def huddles(waves: Waves, points: Array, gamma: Array, radius: float) -> tuple[Array, Array]:
    """Pool the waves that lie within ``radius`` beamwidths of a stronger one."""
    offsets, distances = waves.offsets(points)
    free, centres, totals = np.ones(len(points), bool), [], []
    for leader in np.argsort(-gamma, kind="stable"):
        if free[leader]:
            members = free & (distances[leader] < radius)
            free &= ~members
            size = np.sqrt(gamma[members])
            centres.append(
                points[leader] + dense.matvec(offsets[leader, members].T, size / size.sum())
            )
            totals.append(gamma[members].sum())
    return np.reshape(centres, (-1, points.shape[1])), np.array(totals)


def reductions(scene: Scene, price: float, care: Care, batch: bool = True) -> Iterator[Scene]:
    """Yield scenes with fewer waves that may save ``price`` nats a wave, the boldest first."""
    loss = scene.bands.weight * scene.waves.total(scene.state.exit_losses())
    offsets, distances = scene.waves.offsets(scene.points)
    near = distances < NEAR
    # Neighbours stand in for each other, so only the weakest of them may leave in a batch.
    leaving = (loss < price) & (loss <= np.where(near, loss, np.inf).min(1))
    if batch and leaving.sum() > 1:
        yield scene.moved(scene.points[~leaving], scene.gamma[~leaving])
    if care.promising * loss.min() < price:
        staying = np.arange(len(scene)) != loss.argmin()
        yield scene.moved(scene.points[staying], scene.gamma[staying])
    first, second = near.nonzero()
    first, second = first[first < second], second[first < second]
    if len(first):
        gaps = offsets[first, second]
        worth = _separation_worth(scene.covariance, first, second, gaps)
        doubtful = np.count_nonzero(worth < care.doubtful * price)
        for pair in np.argsort(worth, kind="stable")[: min(doubtful, MOST_MERGES)]:
            i, j = first[pair], second[pair]
            points, gamma = scene.points.copy(), scene.gamma.copy()
            gamma[i] += gamma[j]
            points[i] += gaps[pair] * gamma[j] / gamma[i]
            yield scene.moved(np.delete(points, j, 0), np.delete(gamma, j))


def splits(scene: Scene, price: float) -> Iterator[Scene]:
    """Yield the scene with one more wave inside a clump, if the residual asks for it.

    No pick shows such a wave, because its neighbours have moved to take up most of it. But what
    they leave lies along their slopes, out of phase with their amplitudes.
    """
    (k, dim), bands, state = scene.points.shape, scene.bands, scene.state
    S, Q = scene.derivatives.slope_precision[0].copy(), scene.derivatives.slope_scores[0]
    dense.diagonal(S)[:] *= 1.0 + RIDGES[0]
    spare = float(state.spare[0]) - len(S)
    if spare < 1 or (factor := dense.cholesky(S)) is None:
        return
    shares = stacks.row_products(dense.cholesky_solve(factor, Q), Q)
    left = max(1.0 - float(ratio(shares.sum() * state.noise, state.misfit)[0]), dense.EPSILON)
    chance = bands.weight * len(S) - k * dim / 2
    if -bands.weight * spare * math.log(left) - chance > SPLITTING * price:
        axis, wave = divmod(int(np.abs(shares).argmax()) // scene.waves.width, k)
        gamma = np.append(scene.gamma, scene.gamma[wave])
        for side in APART, -APART:
            points = np.concatenate([scene.points, scene.points[[wave]]])
            points[-1, axis] += side / scene.waves.aperture[axis]
            yield scene.moved(points, gamma)


def _separation_worth(covariance: Array, first: Array, second: Array, gaps: Array) -> Array:
    """Return the nats lost by closing the gap between each pair of waves."""
    spread = covariance[:, first, :, first] + covariance[:, second, :, second]
    spread -= 2 * covariance[:, first, :, second]
    return ratio(dense.row_energy(gaps) ** 2, 2 * np.einsum("pa,pac,pc->p", gaps, spread, gaps))
