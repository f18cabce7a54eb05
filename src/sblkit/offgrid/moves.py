"""The changes to a set of waves that are worth trying. `search` judges them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sblkit.inference.shared import Bands
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.offgrid.refine import Scene
from sblkit.offgrid.seeds import Grid
from sblkit.offgrid.waves import Waves
from sblkit.solvers.admission import ratio

# A move is tried if it shows this share of its price before the other waves have adjusted.
PROMISING = 0.6

# Guesses closer than this many beamwidths stand for one wave, until the data ask for two.
SAME = 0.45

# Two waves are tried as one if they are within this many beamwidths of each other, and their
# separation is worth less than this many prices in the Gaussian approximation.
NEAR, DOUBTFUL = 1.5, 8.0


class Candidate(NamedTuple):
    """A wave that could enter: its gain in nats, its point (1, dim) and its gamma (1,)."""

    gain: float
    point: Array
    gamma: Array


def best_candidate(scene: Scene, grid: Grid) -> Candidate:
    """Return the point of the grid that gains most by entering alone."""
    state, waves = scene.state, scene.waves
    s, q = (part.reshape(len(part), -1, waves.width) for part in state.scan(grid.columns))
    band_s, band_q = np.einsum("bnc->bn", s), np.einsum("bnc->bn", q)

    def entering(index: int, gamma: float) -> Candidate:
        gamma = max(float(gamma), 0.0)
        gain = scene.bands.weight * state.entry_gain(s[:, index], q[:, index], gamma)
        return Candidate(gain, grid.points[[index]], np.array([gamma]))

    # A weak wave that is in every band shows in the sums, and takes one step of Fisher scoring.
    index = int(ratio(band_q.sum(0), band_s.sum(0)).argmax())
    step = ratio((q[:, index] - s[:, index]).sum(), (s[:, index] ** 2).sum(dtype=float))
    weak = entering(index, float(step))
    if len(s) == 1:
        return weak
    # A strong wave in only some bands has raised their noise, so it hardly counts in those sums.
    theta = ratio(band_q, band_s)
    index = int(theta.sum(0).argmax())
    strong = entering(index, ratio(np.maximum(theta[:, index] - 1, 0), band_s[:, index]).mean())
    return max(weak, strong, key=lambda candidate: candidate.gain)


def guesses(waves: Waves, grid: Grid, bands: Bands) -> tuple[Array, Array]:
    """Return the centre and the gamma of each huddle in the grid's fit, strongest first."""
    gamma = np.zeros(len(grid.points)) if grid.select is None else grid.select(bands)
    return huddles(waves, grid.points[gamma > 0], gamma[gamma > 0], SAME)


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


def reductions(scene: Scene, price: float, batch: bool = True) -> Iterator[Scene]:
    """Yield scenes with fewer waves that may save ``price`` nats a wave, the boldest first."""
    loss = scene.bands.weight * scene.waves.total(scene.state.exit_losses())
    offsets, distances = scene.waves.offsets(scene.points)
    near = distances < NEAR
    # Neighbours stand in for each other, so only the weakest of them may leave in a batch.
    leaving = (loss < price) & (loss <= np.where(near, loss, np.inf).min(1))
    if batch and leaving.sum() > 1:
        yield scene.moved(scene.points[~leaving], scene.gamma[~leaving])
    if PROMISING * loss.min() < price:
        staying = np.arange(len(scene)) != loss.argmin()
        yield scene.moved(scene.points[staying], scene.gamma[staying])
    first, second = np.triu(near, 1).nonzero()
    if len(first):
        gaps = offsets[first, second]
        worth = _separation_worth(scene.covariance(), first, second, gaps)
        for pair in np.argsort(worth, kind="stable")[: np.count_nonzero(worth < DOUBTFUL * price)]:
            i, j = first[pair], second[pair]
            points, gamma = scene.points.copy(), scene.gamma.copy()
            gamma[i] += gamma[j]
            points[i] += gaps[pair] * gamma[j] / gamma[i]
            yield scene.moved(np.delete(points, j, 0), np.delete(gamma, j))


def _separation_worth(covariance: Array, first: Array, second: Array, gaps: Array) -> Array:
    """Return the nats lost by closing the gap between each pair of waves."""
    spread = covariance[:, first, :, first] + covariance[:, second, :, second]
    spread -= 2 * covariance[:, first, :, second]
    return ratio(dense.row_energy(gaps) ** 2, 2 * np.einsum("pa,pac,pc->p", gaps, spread, gaps))
