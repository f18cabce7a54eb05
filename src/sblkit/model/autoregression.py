"""The AR(1) correlation matrix ``B[i, j] = rho^|i - j|``, and its lower Cholesky factor L.

B has a tridiagonal inverse, so every function of a series takes time linear in its length; series
run along the last axis. Derivatives are with respect to ``atanh(rho)``, which has no bounds.
"""

import math

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.linalg.tridiagonal import Tridiagonals, accumulate

# Newton's method takes about 12 steps to the frequencies of B at the largest correlation allowed.
FREQUENCY_STEPS = 50


def _innovation(rho: float, length: int) -> Array:
    """Return the diagonal of L: the standard deviation of each entry given the one before."""
    deviation = np.full(length, math.sqrt(1.0 - rho * rho))
    deviation[0] = 1.0
    return deviation


def color(white: Array, rho: float) -> Array:
    """Apply L."""
    return accumulate(white * _innovation(rho, white.shape[-1]), rho)


def color_adjoint(series: Array, rho: float) -> Array:
    """Apply the transpose of L."""
    return accumulate(series, rho, backwards=True) * _innovation(rho, series.shape[-1])


def whiten(series: Array, rho: float) -> Array:
    """Apply the inverse of L."""
    white = series.copy()
    white[..., 1:] -= rho * series[..., :-1]
    return white / _innovation(rho, series.shape[-1])


def whiten_adjoint(white: Array, rho: float) -> Array:
    """Apply the transposed inverse of L."""
    series = white / _innovation(rho, white.shape[-1])
    series[..., :-1] -= rho * series[..., 1:]
    return series


def root(rho: float, length: int) -> Array:
    """Return L. That of a shorter series is its leading block."""
    return color(np.eye(length), rho).T


def relative_derivative(rho: float, length: int, order: int) -> Array:
    """Return ``L^-1 B' L^-T``, or that with B'' for ``order`` 2; shorter series take its corner."""
    lag, rate = np.arange(length), 1.0 - rho * rho
    by_lag = rate * lag * rho ** np.maximum(lag - 1, 0)
    if order == 2:
        by_lag = rate**2 * lag * (lag - 1) * rho ** np.maximum(lag - 2, 0) - 2.0 * rho * by_lag
    return whiten(whiten(by_lag[np.abs(lag - lag[:, None])], rho).T, rho)


def energy_slope(series: Array, rho: float) -> float:
    """Return the derivative of the energy of ``whiten(series, rho)``."""
    white = whiten(series, rho)[..., 1:]
    earlier = math.sqrt(1.0 - rho * rho) * series[..., :-1]
    return 2.0 * dense.inner(white, rho * white - earlier)


def precisions(rho: float, length: int, added: Array) -> Tridiagonals:
    """Return the inverse of B plus each of ``added`` times the identity."""
    diagonal = np.full(length, 1.0 + rho * rho)
    diagonal[[0, -1]] = 1.0
    return Tridiagonals(diagonal / (1.0 - rho * rho) + added[:, None], -rho / (1.0 - rho * rho))


def spectrum(rho: float, length: int) -> tuple[Array, Array]:
    """Return the eigenvalues of B, largest first, and the derivatives of their logarithms.

    They are the spectral density at the frequencies where a sinusoid meets both boundary
    conditions. The phase that defines those is concave, so Newton's method rises to them.
    """
    size, target = abs(rho), np.arange(1, length + 1) * math.pi
    frequency = (target - math.pi) / length
    for _ in range(FREQUENCY_STEPS):
        sine, versine = np.sin(frequency), 2.0 * np.sin(frequency / 2) ** 2
        values = (1.0 - size * size) / ((1.0 - size) ** 2 + 2.0 * size * versine)
        phase = (length + 1) * frequency + 2.0 * np.arctan2(size * sine, 1 - size + size * versine)
        step = (target - phase) / (length + values)
        if (step <= 8 * dense.EPSILON * frequency).all():
            break
        frequency += step
    drift = -2.0 * sine * values / (length + values)
    slopes = -2.0 * size - 2.0 * values * (size - 1 + versine + size * sine * drift / (1 - size**2))
    return values, math.copysign(1.0, rho) * slopes


def independent_share(rho: float, lengths: Array) -> Array:
    """Return ``trace(B)^2 / trace(B^2)`` per entry, for series of the given ``lengths``."""
    lag = np.arange(lengths.max())
    terms = (rho * rho) ** lag
    sums = np.cumsum(terms)[lengths - 1] - np.cumsum(lag * terms)[lengths - 1] / lengths
    return 1.0 / (2.0 * sums - 1.0)
