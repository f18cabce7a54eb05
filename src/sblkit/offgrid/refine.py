"""Move waves off the grid: Gauss-Newton steps on their points and variances together.

A parameter of wave i changes the data covariance by ``u a_i^H + a_i u^H``. For a coordinate, u is
gamma times the slope of the column, and for log gamma it is half of gamma times the column. So
one formula, in S and Q over the columns and their slopes, gives every derivative.
"""

import math
import sys
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sblkit.inference.shared import Bands, SharedConditional
from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array
from sblkit.offgrid.waves import Waves

# A wave this far below the noise, after summing over the rows, is as good as absent.
FAINT = 1e-6

# Nats that a further step may promise. At 1e-3, a point is within 0.05 standard errors of its best.
TOLERANCE = 1e-3

# Even a clump of waves without noise settles in a fraction of this many steps.
MOST_STEPS = 300

# The relative error of a residual, after phases and a factorisation. It hides smaller gains.
ROUNDING = 64 * dense.EPSILON

# In one step a point moves by at most this many beamwidths, and gamma by at most this factor.
REACH = 0.3
LEAP = 10.0

# MacKay's rule stops at changes of this share, or after this many rounds.
SETTLED, REWEIGHINGS = 0.02, 4

# A descent is given up if its goal is further than this many times what the next step promises.
HOPE = 5.0

# A step succeeds if it gains the share `KEPT` of its promise, or of one nat. The damping then falls
# by `DAMPING_STEP`, and otherwise rises by as much.
KEPT, DAMPING_STEP = 0.02, 4.0

# In a clump of waves the cost has a narrow, curved valley, which every useful step leaves. Up to
# this many more steps lead back to it. They have `STIFF` times the damping that would halve the
# first, so they move across the valley and hardly along it.
CORRECTIONS, STIFF = 2, 100.0

# A valley is narrow if the curvature along it is below this share of the curvature across it.
NARROW = 0.03

# Added to the unit diagonal of the curvature, so that waves that coincide can be factored.
RIDGES = (1e-14, 1e-14, 1e-10, 1e-6, 1e-2, 1e2)


class Scene:
    """Some waves, and the posterior of their amplitudes.

    Attributes
    ----------
    points : ndarray of shape (k, dim)
    gamma : ndarray of shape (k,)
    state : SharedConditional
    converged : bool
        Set by `refine`.
    """

    def __init__(
        self, waves: Waves, bands: Bands, points: Array, gamma: Array, noise: Array
    ) -> None:
        self.waves, self.bands, self.points = waves, bands, points
        self.gamma = np.maximum(gamma, FAINT * noise.min() / bands.n_rows)
        self.phasors = waves.phasors(points)
        self.state = SharedConditional(
            bands, waves.columns(self.phasors), self.gamma.repeat(waves.width), noise
        )
        self.converged = False

    def __len__(self) -> int:
        return len(self.points)

    def moved(self, points: Array, gamma: Array, noise: Array | None = None) -> "Scene":
        """Return other waves for the same data."""
        noise = self.state.noise if noise is None else noise
        return Scene(self.waves, self.bands, self.waves.domain.confine(points), gamma, noise)

    @cached_property
    def derivatives(self) -> "Derivatives":
        """The gradient and curvature of the cost."""
        return Derivatives(self)

    @cached_property
    def step(self) -> "Step":
        """The Gauss-Newton step, without damping."""
        return _step(self, 0.0)

    @cached_property
    def covariance(self) -> Array:
        """The covariance of the points, of shape (dim, k, dim, k).

        It is at most about that of a wave which could be anywhere.
        """
        k, dim = self.points.shape
        anywhere = np.zeros((dim + 1, k))
        anywhere[1:] = 12 / (self.bands.weight * self.waves.domain.diameter**2)
        barred = self.waves.domain.barred(self.points, np.zeros((k, dim)))
        inverse = self.derivatives.solve(np.eye(k * (dim + 1)), barred, anywhere.ravel())[0]
        return inverse[k:, k:].reshape(dim, k, dim, k) / self.bands.weight


class Derivatives:
    """Derivatives of the cost in log gamma of every wave, and then in each coordinate.

    ``slope_precision`` and ``slope_scores`` are S and Q of the slopes of the columns.
    """

    def __init__(self, scene: Scene) -> None:
        waves, state = scene.waves, scene.state
        (k, dim), c = scene.points.shape, len(state.gamma)
        self._shape = (dim + 1, k, waves.width)
        self._scale = np.concatenate([scene.gamma / 2, *[scene.gamma] * dim])
        self._scales = 2 * self._scale * self._scale[:, None]
        S, Q = state.precision(waves.slopes(scene.phasors))
        count, self.slope_precision, self.slope_scores = len(S), S[:, c:, c:], Q[:, c:]
        self._S = S.reshape(count, dim + 1, c, dim + 1, c)
        edge = self._S[:, :, :, 0]
        shown = stacks.row_products(Q.reshape(count, dim + 1, c, Q.shape[2]), Q[:, None, :c])
        excess = edge.diagonal(0, 2, 3).real - shown
        self.band_gradients = 2 * self._scale * excess.reshape(count, -1, waves.width).sum(2)
        self.gradient = self.band_gradients.sum(0)
        self._crossed = np.einsum("baij,bcji->aicj", edge, edge).real
        self._usual = self._curvature(stacks.gram(stacks.adjoint(Q[:, :c])))

    def _curvature(self, moments: Array) -> Array:
        pairs = np.einsum("baicj,bji->aicj", self._S, moments).real + self._crossed
        size = len(self._scale)
        if pairs.size > size * size:
            pairs = pairs.reshape(self._shape * 2).sum((2, 5))
        return np.multiply(pairs.reshape(size, size), self._scales, order="C")

    def solve(
        self, right: Array, barred: Array, least: Array, damping: float = 0.0
    ) -> tuple[Array, Array]:
        """Solve with the curvature, its diagonal raised to ``least``, not moving along ``barred``.

        The curvature uses the amplitudes that the data show, which is what makes it right for
        coherent waves. Where that is indefinite, it uses those that the prior expects.
        """
        if not len(right):
            return right, least
        free = _projector(barred)
        for attempt, ridge in enumerate(RIDGES):
            matrix = self._curvature(self._S[:, 0, :, 0]) if attempt else self._usual.copy()
            size = np.maximum(np.abs(matrix.diagonal()), least) + sys.float_info.min
            dense.diagonal(matrix)[:] = size * (1.0 + ridge + damping)
            if free is not None:
                held = np.eye(len(free)) - free
                matrix = dense.matmul(free, dense.matmul(matrix, free))
                matrix += dense.matmul(held * size, held)
            factor = dense.cholesky(matrix)
            if factor is not None:
                return dense.cholesky_solve(
                    factor, right if free is None else dense.matmul(free, right)
                ), size
        return right / size[:, None], size


def _projector(barred: Array) -> Array | None:
    """Return the projection onto the steps that are allowed, or None if all are."""
    if not barred.any():
        return None
    k, dim = barred.shape
    free = np.eye(k * (dim + 1))
    free[k:, k:] -= np.einsum("ia,ic,ij->aicj", barred, barred, np.eye(k)).reshape(k * dim, -1)
    return free


def refine(
    scene: Scene, tolerance: float = TOLERANCE, most_steps: int = MOST_STEPS, goal: float = math.inf
) -> Scene:
    """Descend until a step promises under ``tolerance`` nats, or a cost of ``goal`` is hopeless."""
    # Each band has a noise variance to settle, so the promises of many add up to more.
    enough = tolerance * len(scene.bands.data) ** 0.5 / scene.bands.weight
    damping = 0.0
    for _ in range(most_steps):
        state, step = scene.state, _step(scene, damping) if damping else scene.step
        rounding = ROUNDING * scene.bands.n_rows * float((state.noise**-0.5).sum())
        # Where a given noise is too small for the misfit, nats are inflated by as much.
        inflation = max(float((state.misfit / state.noise).min()) / scene.bands.n_rows, 1.0)
        scene.converged = step.promise / 2 < enough * inflation + rounding
        if scene.converged or state.cost - HOPE * (1.0 + damping) * step.promise > goal:
            break
        trial = scene.moved(step.points, step.gamma, step.noise)
        for _ in range(CORRECTIONS if step.softness < NARROW else 0):
            if trial.state.cost < state.cost:
                break
            back = _step(trial, STIFF * step.softness)
            trial = scene.moved(back.points, step.gamma, step.noise)
        if trial.state.cost < state.cost:
            scene = trial
        if state.cost - trial.state.cost > KEPT * min(step.promise, 1 / scene.bands.weight):
            damping /= DAMPING_STEP
        else:
            damping = max(damping * DAMPING_STEP, step.softness)
    return scene


class Step(NamedTuple):
    """Where a step ends, the slope of the cost's fall along it, and the damping that halves it."""

    points: Array
    gamma: Array
    noise: Array
    promise: float
    softness: float


def _step(scene: Scene, damping: float) -> Step:
    (k, dim), state, pull = scene.points.shape, scene.state, -scene.derivatives.gradient
    reach = np.concatenate([[math.inf], REACH / scene.waves.aperture]).repeat(k)
    barred = scene.waves.domain.barred(scene.points, pull[k:].reshape(dim, k).T)
    step, size = scene.derivatives.solve(pull[:, None], barred, np.abs(pull) / reach, damping)
    step = step[:, 0] / (np.abs(step[:, 0]) / reach).max(initial=1.0)
    promise, length = dense.inner(step, pull), dense.inner(step * size, step)
    softness = promise / length if promise > 0 else 1.0
    # Along a step that takes gamma below zero, no more can be had than the whole of gamma gives.
    spent = np.where(pull[:k] < 0, np.minimum(step[:k] + 1.0, 0.0), 0.0)
    promise = abs(promise - dense.inner(spent, pull[:k]))
    change = np.log(state.best_noise / state.noise)
    promise += dense.inner(state.spare, change**2) / (1.0 + damping)
    # For a strong wave the step is 2 (q - s) / (q + s), and the best factor is q / s.
    limit = 2 * (LEAP - 1) / (LEAP + 1)
    growth = np.minimum(np.maximum(step[:k], -limit), limit)
    return Step(
        scene.points + step[k:].reshape(dim, k).T,
        scene.gamma * (2 + growth) / (2 - growth),
        state.noise * np.exp(change / (1.0 + damping)),
        promise,
        softness,
    )


def reweigh(scene: Scene) -> Scene:
    """Fit the variances and the noise by MacKay's rule, leaving the points where they are."""
    for _ in range(REWEIGHINGS):
        waves, state = scene.waves, scene.state
        determined = np.maximum(waves.total(1.0 - state.left), dense.EPSILON)
        gamma = waves.total(stacks.row_energy(state.mean)) / determined
        noise = state.best_noise
        if np.abs(np.append(gamma / scene.gamma, noise / state.noise) - 1.0).max() < SETTLED:
            break
        scene = scene.moved(scene.points, gamma, noise)
    return scene
