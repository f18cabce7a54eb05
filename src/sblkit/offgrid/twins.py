"""Twins: points far from a wave whose columns are nearly the same as its own.

Samples in clumps, such as nights of observation or distant groups of sensors, give every wave a
comb of them. They differ by less than a grid misses each, and no small step leads from one to the
next. So each is moved to its own peak, and the peaks are compared.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sblkit.api.result import Z95
from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array
from sblkit.offgrid.pursuit import Grid
from sblkit.offgrid.refine import REACH, Scene

# A twin has this squared correlation with the wave or more, and is this many beamwidths away.
ALIKE, APART = 0.5, 0.8

# Only the most alike are looked at. The rest come into view once the wave has moved towards them.
MOST_TWINS = 200

# From a grid point, this many Gauss-Newton steps reach the peak to rounding.
CLIMBS = 3

# The least likely twins, up to this probability in all, are left out of a standard error. They lie
# so far away that they would swell it, and 95% intervals cover without them.
NEGLECTED = 0.04


class Rivals(NamedTuple):
    """Where else a ``wave`` may be: ``shifts`` (j, dim), and the log ``odds`` (j,) of each."""

    wave: int
    shifts: Array
    odds: Array

    def likely(self) -> tuple[Array, Array]:
        """Return the shifts that are not negligible, and their probabilities."""
        order = np.argsort(self.odds, kind="stable")
        chances = np.exp(self.odds - np.logaddexp.reduce(self.odds, initial=0.0))[order]
        kept = chances.cumsum() > NEGLECTED
        return self.shifts[order][kept], chances[kept]

    def spread(self) -> Array:
        """Return a covariance (dim, dim) whose 95% intervals reach every likely twin."""
        shifts, chances = self.likely()
        moments = shifts.T * chances @ shifts
        reach = (shifts**2).sum(1).max(initial=0.0) / Z95**2
        return moments * reach / moments.trace() if reach > moments.trace() else moments


def rivals(scene: Scene, grid: Grid) -> list[Rivals]:
    """Return the twins of each wave that has some. Several bands have none in common."""
    waves, found = scene.waves, []
    if len(waves.scales) > 1:
        return []
    for index, (point, alike) in enumerate(zip(scene.points, _likeness(scene, grid), strict=True)):
        near = (alike > ALIKE).nonzero()[0]
        near = near[(-alike[near]).argsort(kind="stable")[:MOST_TWINS]]
        starts = np.concatenate([grid.points[near], waves.domain.images(point)])
        starts = starts[waves.lengths(waves.domain.shortest(starts - point)) > APART]
        if len(starts):
            found.append(_compared(scene, index, starts))
    return found


def _likeness(scene: Scene, grid: Grid) -> Iterator[Array]:
    """Yield the squared correlation of each wave with every point of the grid."""
    waves, w, n = scene.waves, scene.waves.width, len(grid.points)
    columns, energy = scene.state.columns, waves.total(grid.columns.energy)
    own = waves.total(stacks.row_energy(columns.mT)) / w
    for part in dense.chunks(len(scene), n * w * w) if len(scene) else ():
        products = dense.abs2(grid.columns.correlate(columns[:, :, part.start * w : part.stop * w]))
        yield from np.einsum("nakc->kn", products.reshape(n, w, -1, w)) / energy / own[part, None]


def _compared(scene: Scene, index: int, starts: Array) -> Rivals:
    """Climb from ``starts`` with the other waves held, and weigh the distinct peaks."""
    waves, point, others = scene.waves, scene.points[index], np.arange(len(scene)) != index
    rest, ridge = scene.moved(scene.points[others], scene.gamma[others]), 1 / scene.gamma[index]
    points, gains = np.vstack([point, starts]), np.empty(len(starts) + 1)
    for part in dense.chunks(len(points), 8 * len(waves.positions)):
        for _ in range(CLIMBS):
            steps, gains[part] = _climb(rest, points[part], ridge)
            points[part] = waves.domain.confine(points[part] + steps)
    odds = scene.bands.weight * gains - waves.domain.surcharge(points)
    order = np.argsort(-odds, kind="stable")
    shifts, odds = waves.domain.shortest(points - point)[order], (odds - odds[0])[order]
    repeated = np.tril(waves.offsets(shifts)[1] < APART, -1).any(1)
    kept = ~repeated & (waves.lengths(shifts) > APART)
    return Rivals(index, shifts[kept], odds[kept])


def _climb(rest: Scene, points: Array, ridge: float) -> tuple[Array, Array]:
    """Return a step for each point, and the fall in cost if a wave joined ``rest`` there alone."""
    waves, (j, dim), w = rest.waves, points.shape, rest.waves.width
    phasors = waves.phasors(points)
    both = np.concatenate([waves.columns(phasors), waves.slopes(phasors)], 2)
    shown = stacks.correlate(both, rest.state.residual) / rest.state.noise
    own, weighted, Q = (
        a.reshape(dim + 1, j, w, -1).swapaxes(0, 1).reshape(j, (dim + 1) * w, -1)
        for a in (both.mT, rest.state.weigh(both).mT, shown)
    )
    # On long records, ``@`` would wake the threads of NumPy's BLAS beside those of SciPy's.
    S = np.einsum("jam,jcm->jac", own.conj(), weighted)
    inverse = np.linalg.pinv(S[:, :w, :w] + ridge * np.eye(w), hermitian=True)
    x, taken = inverse @ Q[:, :w], S[:, w:, :w] @ inverse
    left = (Q[:, w:] - taken @ Q[:, :w]).reshape(j, dim, w, -1)
    outside = (S[:, w:, w:] - taken @ S[:, :w, w:]).reshape(j, dim, w, dim, w)
    pull = np.einsum("jwr,jawr->ja", x.conj(), left).real
    curvature = np.einsum("jawcv,jvw->jac", outside, x @ stacks.adjoint(x)).real
    steps = (np.linalg.pinv(curvature, hermitian=True) @ pull[:, :, None])[:, :, 0]
    steps /= np.maximum(waves.lengths(steps) / REACH, 1.0)[:, None]
    return steps, stacks.row_products(x, Q[:, :w]).sum(1)
