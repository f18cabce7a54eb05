"""Two ways in which the noise of a real response differs from white noise of a known covariance.

Its samples are not independent. And ongoing activity all over the brain is seldom as strong in the
response as where the covariance was measured. Either would pass for sources.
"""

import numpy as np
from scipy.fft import fft

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# The strengths of the background that are tried, as its power in its strongest direction over
# that of the other noise.
BACKGROUNDS = np.append(0.0, np.geomspace(0.05, 1e7, 80))


def independent_share(series: Array, white: float = 0.0) -> float:
    """Return the number of independent samples per time point in rows of noise.

    By Bartlett's formula, a sum of squares of correlated samples varies as if there were fewer of
    them, by the flatness of their spectrum. The rows count as topped up with ``white`` times
    their energy in white noise.
    """
    spectrum = dense.abs2(fft(series)).sum(0)
    if not spectrum.any():
        return 1.0
    spectrum = spectrum / spectrum.mean() + white
    return float(spectrum.mean() ** 2 / np.mean(spectrum**2))


def with_background(power: Array, free: Array, misfit: Array) -> Array:
    """Return noise variances for the rows, of product 1, with the likeliest background added.

    Parameters
    ----------
    power : ndarray of shape (m,)
        What equal, independent sources at every location would give each row.
    free, misfit : ndarray of shape (m,)
        The share of each row that the sources leave free, and the energy of its residual.
    """
    shapes = 1.0 + np.outer(BACKGROUNDS, power / power.max())
    level = (misfit / shapes).sum(1).clip(np.finfo(float).tiny)
    best = shapes[(free.sum() * np.log(level) + (free * np.log(shapes)).sum(1)).argmin()]
    return best / np.exp(np.log(best).mean())
