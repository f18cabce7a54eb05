"""What a search starts from: the data in its own units, the noise, and the grid."""

import math
from typing import Any, NamedTuple

import numpy as np

from sblkit.api import checks
from sblkit.api.units import LARGEST_SCALE
from sblkit.inference.shared import Bands
from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array
from sblkit.model.noise import Whitener
from sblkit.offgrid.waves import Waves

# The least noise variance, as a share of the data's power. It is above the core's, because the
# phase of a wave is rounded in proportion to its number of cycles.
NOISE_FLOOR = 1e-16

# Grid points in a beamwidth, along each axis.
OVERSAMPLING = 4.0


class Noise(NamedTuple):
    """The map that makes the noise white, its variance after that, and what the caller gave."""

    whitener: Whitener = Whitener()
    variance: float | None = None
    given: float | Array | None = None


def noise_from(value: Any, m: int, row: str) -> Noise:
    """Read ``noise_variance``. The whitener keeps a wave's energy near m, as `Scene` assumes."""
    if value is None:
        return Noise()
    if np.ndim(value) == 1:
        checks.variances("noise_variance", value, m, row)
    whitener, variance = checks.known_noise(value, m)
    if whitener.weights is None:
        return Noise(whitener, variance, variance)
    variance = m / dense.energy(whitener.weights)
    return Noise(Whitener(whitener.weights * variance**0.5), variance, np.array(value) * 1.0)


def grid_points(waves: Waves, most: int, remedy: str) -> Array:
    """Return the grid for ``waves``, unless it would have more than ``most`` points."""
    density = OVERSAMPLING * waves.aperture
    if (size := waves.domain.size(density)) > most:
        raise ValueError(
            f"the search would need a grid of {size:.3g} points, and the limit is {most}; {remedy}"
        )
    return waves.domain.grid(density)


def condense(Y: Array) -> Array:
    """Return Z, no wider than tall, with ``Z Z^H`` the mean of ``y y^H`` over the columns of Y."""
    if Y.shape[1] <= len(Y):
        return Y / Y.shape[1] ** 0.5
    # The Gram matrix is several times quicker, but rounds away noise that is very faint.
    root = dense.accurate_cholesky(stacks.gram(Y.T[None])[0].T)
    if root is None:
        root = dense.adjoint(dense.triangular_root(dense.adjoint(Y)))
    return root / Y.shape[1] ** 0.5


def narrowband(root: Array, vectors: int, noise: float | None) -> tuple[Bands, float]:
    """Return one band of unit power, and the power that it had.

    ``root`` is `condense` of that many whitened ``vectors``. Real ones have lost a row to centring.
    """
    is_real = root.dtype.kind != "c"
    rows, peak = len(root) - is_real, float(np.abs(root).max())
    size = peak and peak * math.sqrt(dense.energy(root / peak) / rows)
    size = max(size, math.sqrt(noise or 0.0)) or 1.0
    if not 1 / LARGEST_SCALE < size < LARGEST_SCALE:
        raise ValueError("the size of the data is beyond 1e±140; rescale them")
    least = max((noise or 0.0) / size**2, NOISE_FLOOR)
    most = math.inf if noise is None else least
    return Bands(root[None] / size, vectors / (1 + is_real), rows, least, most), size**2
