"""Move waves off the grid: Gauss-Newton steps on their points and variances together.

A parameter of wave i changes the data covariance by ``u a_i^H + a_i u^H``. For a coordinate, u is
gamma times the slope of the column, and for log gamma it is half of gamma times the column. So
one formula, in S and Q over the columns and their slopes, gives every derivative.
"""

import math
from functools import cached_property

import numpy as np

from sblkit.inference.shared import Bands, SharedConditional
from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array
from sblkit.offgrid.waves import Waves

# A wave this far below the noise, after summing over the rows, is as good as absent.
FAINT = 1e-6

# Nats that a further step may promise. At 1e-3, a point is within 0.05 standard errors of its best.
TOLERANCE = 1e-3
MOST_STEPS = 300

# The relative error of a residual, after phases and a factorisation. It hides smaller gains.
ROUNDING = 64 * dense.EPSILON

# In one step a point moves by at most this many beamwidths, and gamma falls by at most this factor.
REACH = 0.3
FALL = 0.1

# MacKay's rule is within a few per cent after this many rounds, for waves above the noise.
REWEIGHINGS = 3

# A descent is given up if its goal is further than this many times what the next step promises.
HOPE = 5.0

# After a step that fails, this share of the diagonal is added to the curvature, and then more.
FIRST_DAMPING, DAMPING_STEP = 0.1, 4.0

# Added to the unit diagonal of the curvature, so that waves that coincide can be factored.
RIDGES = (1e-10, 1e-6, 1e-2, 1e2)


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

    def joined(self, points: Array, gamma: Array) -> "Scene":
        """Return these waves and some more."""
        return self.moved(np.vstack([self.points, points]), np.append(self.gamma, gamma))

    @cached_property
    def derivatives(self) -> "Derivatives":
        """The gradient and curvature of the cost."""
        return Derivatives(self)

    def covariance(self) -> Array:
        """Return the covariance of the points, of shape (dim, k, dim, k).

        It is at most about that of a wave which could be anywhere.
        """
        k, dim = self.points.shape
        anywhere = np.zeros((dim + 1, k))
        anywhere[1:] = 12 / (self.bands.weight * self.waves.domain.diameter**2)
        barred = self.waves.domain.barred(self.points, np.zeros((k, dim)))
        inverse = self.derivatives.solve(np.eye(k * (dim + 1)), barred, anywhere.ravel())
        return inverse[k:, k:].reshape(dim, k, dim, k) / self.bands.weight


class Derivatives:
    """Derivatives of the cost in log gamma of every wave, and then in each coordinate."""

    def __init__(self, scene: Scene) -> None:
        waves, state = scene.waves, scene.state
        (k, dim), c = scene.points.shape, len(state.gamma)
        self._shape = (dim + 1, k, waves.width)
        self._scale = np.concatenate([scene.gamma / 2, *[scene.gamma] * dim])
        S, Q = state.precision(waves.slopes(scene.phasors))
        count = len(S)
        self._S = S.reshape(count, dim + 1, c, dim + 1, c)
        self._seen = stacks.gram(stacks.adjoint(Q[:, :c]))
        edge = self._S[:, :, :, 0]
        shown = stacks.row_products(Q.reshape(count, dim + 1, c, Q.shape[2]), Q[:, None, :c])
        excess = edge.diagonal(0, 2, 3).real - shown
        self.band_gradients = 2 * self._scale * excess.reshape(count, -1, waves.width).sum(2)
        self.gradient = self.band_gradients.sum(0)
        self._crossed = np.einsum("baij,bcji->aicj", edge, edge).real

    def _curvature(self, moments: Array) -> Array:
        pairs = np.einsum("baicj,bji->aicj", self._S, moments).real + self._crossed
        size = len(self._scale)
        pairs = pairs.reshape(self._shape * 2).sum((2, 5)).reshape(size, size)
        return 2 * pairs * self._scale * self._scale[:, None]

    def solve(self, right: Array, barred: Array, least: Array, damping: float = 0.0) -> Array:
        """Solve with the curvature, its diagonal raised to ``least``, not moving along ``barred``.

        The curvature uses the amplitudes that the data show, which is what makes it right for
        coherent waves. Where that is indefinite, it uses those that the prior expects.
        """
        if not len(right):
            return right
        free = _projector(barred)
        attempts = [(self._seen, RIDGES[0]), *((self._S[:, 0, :, 0], ridge) for ridge in RIDGES)]
        for moments, ridge in attempts:
            matrix = np.ascontiguousarray(self._curvature(moments))
            size = np.maximum(np.abs(matrix.diagonal()), least) + np.finfo(float).tiny
            dense.diagonal(matrix)[:] = size * (1.0 + ridge + damping)
            if free is not None:
                held = np.eye(len(free)) - free
                matrix = dense.matmul(free, dense.matmul(matrix, free))
                matrix += dense.matmul(held * size, held)
            factor = dense.cholesky(matrix)
            if factor is not None:
                return dense.cholesky_solve(
                    factor, right if free is None else dense.matmul(free, right)
                )
        return right / size[:, None]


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
        state = scene.state
        points, gamma, noise, promise = _step(scene, damping)
        rounding = ROUNDING * scene.bands.n_rows * float((state.noise**-0.5).sum())
        scene.converged = promise / 2 < enough + rounding
        if scene.converged or state.cost - HOPE * (1.0 + damping) * promise > goal:
            break
        trial = scene.moved(points, gamma, noise)
        if trial.state.cost < state.cost:
            scene, damping = trial, damping / DAMPING_STEP**2
        else:
            damping = max(damping * DAMPING_STEP, FIRST_DAMPING)
    return scene


def _step(scene: Scene, damping: float) -> tuple[Array, Array, Array, float]:
    """Return the next points, gamma and noise, and the slope of the cost's fall towards them."""
    (k, dim), state, pull = scene.points.shape, scene.state, -scene.derivatives.gradient
    reach = np.concatenate([[math.inf], REACH / scene.waves.aperture]).repeat(k)
    barred = scene.waves.domain.barred(scene.points, pull[k:].reshape(dim, k).T)
    step = scene.derivatives.solve(pull[:, None], barred, np.abs(pull) / reach, damping)[:, 0]
    step /= (np.abs(step) / reach).max(initial=1.0)
    promise = dense.inner(step, pull)
    # Along a step that takes gamma below zero, no more can be had than the whole of gamma gives.
    spent = np.where(pull[:k] < 0, np.minimum(step[:k] + 1.0, 0.0), 0.0)
    promise = abs(promise - dense.inner(spent, pull[:k]))
    change = np.log(state.best_noise() / state.noise)
    promise += dense.inner(state.spare(), change**2) / (1.0 + damping)
    return (
        scene.points + step[k:].reshape(dim, k).T,
        scene.gamma * np.maximum(1.0 + step[:k], FALL),
        state.noise * np.exp(change / (1.0 + damping)),
        promise,
    )


def reweigh(scene: Scene) -> Scene:
    """Fit the variances and the noise by MacKay's rule, leaving the points where they are."""
    for _ in range(REWEIGHINGS):
        waves, state = scene.waves, scene.state
        determined = np.maximum(waves.total(1.0 - state.left), dense.EPSILON)
        gamma = waves.total(stacks.row_energy(state.mean)) / determined
        scene = scene.moved(scene.points, gamma, state.best_noise())
    return scene
