"""The step of `sblkit.solvers.newton_step` for each problem of a stack.

The quadratic model is the same. It is minimised by projected gradients, since a product with a
small matrix takes a thirtieth of the time of factoring it.
"""

from typing import NamedTuple

import numpy as np

from sblkit.inference.stacked.stack import Stack
from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import EPSILON, Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.admission import ratio
from sblkit.solvers.newton import RIVALRY, SHORTLIST
from sblkit.solvers.newton_step import CAUTION, NOISE_FALL, RIDGE

# No more candidates are listed than this share of the rows, since most of them would not stay.
LISTED_LOAD = 0.5

# The Hessian is the information plus a share of ``information - fisher``. That share is 1 at the
# optimum and a half at this error in q / s, because far away the whole is indefinite.
HALFWAY = 0.7

# Gradient steps on each model. With fewer, more rounds are needed, and they may end elsewhere.
SWEEPS = 10

# The model is taken to curve at least this much, on the scale of its unit diagonal.
FLATTEST = 0.02

# A falling variance goes to zero once less than this share of it is left.
SPENT = 1e-3

# A step that has failed is damped by at least this, and by ten times more at each further failure.
FIRST_DAMPING = 1e-3

# The noise's own information cancels, so it is kept above this share of its value at the optimum.
LEAST_INFORMATION = 0.01


class NoiseTerms(NamedTuple):
    """The noise as one more variance, in units of its present value, in the last slot.

    ``fisher`` and ``information`` are its (P, W) rows; ``error`` is as in `noise_error`.
    """

    s: Array
    q: Array
    fisher: Array
    information: Array
    lower: Array
    error: Array


def newton_step(stack: Stack, tol: float, setbacks: Array) -> tuple[Array, Array]:
    """Return the (P, n + 1) points that a step reaches, and mark the problems that need none."""
    error, added, wanted = _shortlist(stack, tol)
    k, learning = stack.gamma.shape[1], stack.problems.learns_noise
    columns, value = np.hstack([stack.chosen, added]), np.hstack([stack.gamma, 0.0 * added])
    S, scores = stack.precision(added), np.take_along_axis(stack.scan[1], columns, 1)
    s, q = np.maximum(S.diagonal(0, 1, 2).real, EPSILON), dense.abs2(scores)
    fisher, unit, free, lower = dense.abs2(S), 1.0 / s, value > 0, -value
    rivals, order = fisher[:, k:, k:] >= _outer(RIVALRY**0.5 * s[:, k:]), np.arange(added.shape[1])
    free[:, k:] = (rivals.argmax(2) == order) & (order < wanted[:, None])
    if learning:
        explained = (scores.conj() * stacks.matvec(S, value * scores)).real
        noise = _noise_terms(stack, value, s - stacks.matvec(fisher, value), q - explained)
        s[:, -1], q[:, -1], lower[:, -1] = noise.s, noise.q, noise.lower
        unit[:, -1], error = noise.fisher[:, -1] ** -0.5, np.maximum(error, noise.error)
    free[:, -1] = learning

    descent, bound = (q - s) * unit * free, lower / unit
    far = np.abs(np.maximum(descent, bound)).max(1)
    share = ((setbacks == 0) / (1.0 + (far / HALFWAY) ** 2))[:, None]
    balanced = unit * free * np.sqrt((1.0 + share) * s / np.maximum(q, EPSILON * s))
    plain = unit * free * np.sqrt(share)
    S = S.astype(scores.dtype, copy=False)
    S *= _outer(balanced * scores.conj())
    fisher *= _outer(plain)
    hessian = np.subtract(S.real, fisher, out=fisher)
    if learning:
        edge = noise.information * balanced * balanced[:, -1:]
        hessian[:, -1] = hessian[:, :, -1] = edge - noise.fisher * plain * plain[:, -1:]
    ridge = RIDGE + CAUTION * np.minimum(far, 1.0)
    ridge = np.maximum(ridge, FIRST_DAMPING * (setbacks > 0)) * 10.0**setbacks
    stacks.diagonal(hessian)[:] += ridge[:, None]
    move = _solve_box(hessian, descent, bound)

    point = np.zeros((len(s), stack.scan[0].shape[1] + 1))
    columns[:, -1] = -1
    point[free.nonzero()[0], columns[free]] = (value + np.where(move > bound, move * unit, lower))[
        free
    ]
    point[:, -1] = stack.noise * (1.0 + point[:, -1])
    return point, (error <= tol) & (wanted == 0)


def _shortlist(stack: Stack, tol: float) -> tuple[Array, Array, Array]:
    """Return the active columns' error, the best of the others, and how many of those would enter.

    One column more is listed, to hold a slot for the noise.
    """
    (s, scores), active = stack.scan, stack.active
    excess = ratio(dense.abs2(scores), s) - 1.0
    error = np.abs(np.take_along_axis(excess, stack.chosen, 1) * active).max(1)
    wanted = np.count_nonzero(stack.place(0.0 * active, excess) > tol, 1)
    length = min(wanted.max(), SHORTLIST, int(LISTED_LOAD * stack.problems.n_rows))
    added = np.argsort(-excess, 1).take(range(length + 1), 1, mode="clip")
    return error, added, np.minimum(wanted, length)


def _noise_terms(stack: Stack, gamma: Array, fisher: Array, information: Array) -> NoiseTerms:
    """Complete the noise's rows, which follow from ``C = A G A^H + noise I``."""
    s = np.maximum(stack.spare, EPSILON)
    q, least = np.maximum(stack.misfit / stack.noise, EPSILON * s), s / stack.problems.n_rows
    fisher[:, -1] = np.maximum(s - np.vecdot(gamma, fisher), least * s)
    corner = q - np.vecdot(gamma, information)
    information[:, -1] = np.maximum(corner, LEAST_INFORMATION * least * q)
    lower = np.maximum(np.minimum(NOISE_FALL, q / s), NOISE_FLOOR / stack.noise) - 1.0
    return NoiseTerms(s, q, fisher, information, lower, np.abs(q - s) / np.maximum(s, 1.0))


def _solve_box(hessian: Array, descent: Array, lower: Array) -> Array:
    """Minimise each model above ``lower``, with the strides of Barzilai and Borwein."""
    room, pull, stride = lower.copy(), descent.copy(), np.ones(len(lower))
    for _ in range(SWEEPS):
        way = np.maximum(stride[:, None] * pull, room)
        bend, size = stacks.matvec(hessian, way), np.vecdot(way, way) + EPSILON**2
        stride = size / np.maximum(np.vecdot(way, bend), FLATTEST * size)
        length = np.minimum(np.vecdot(way, pull) * stride / size, 1.0)[:, None]
        room -= length * way
        pull -= length * bend
    return lower - np.minimum(room, 0.0) * ((room < SPENT * lower) | (pull > 0))


def _outer(v: Array) -> Array:
    return np.einsum("pi,pj->pij", v, v.conj())
