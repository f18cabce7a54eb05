"""First guesses at the waves, from a sparse fit on a grid."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sblkit.api import checks
from sblkit.api.units import Units, standardize
from sblkit.inference.condition import condition_on
from sblkit.inference.conditional import Conditional
from sblkit.inference.shared import Bands, Columns
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import Dictionary
from sblkit.model.noise import Whitener
from sblkit.offgrid.waves import Waves
from sblkit.solvers.driver import Step, drive
from sblkit.solvers.sparse.priced import descend

# The least noise variance, as a share of the data's power. It is above the core's, because the
# phase of a wave is rounded in proportion to its number of cycles.
NOISE_FLOOR = 1e-16

# Grid points in a beamwidth, along each axis.
OVERSAMPLING = 4.0

# A grid cannot match a wave that lies between its points, and at high SNR the core would spend
# many columns on the difference. So it is told of extra noise: this share of the strongest wave's
# energy, in every row. Waves that this hides are found later, in the residual.
MISMATCH = 3e-3

# Guesses need no more precision than this, and no more steps.
TOLERANCE, MOST_STEPS = 0.3, 30


class Grid(NamedTuple):
    """Candidate waves.

    Attributes
    ----------
    points : ndarray of shape (n, dim)
    columns : Columns
    select : callable or None
        Maps `Bands` to a sparse gamma of shape (n,). Without it, waves enter one at a time.
    """

    points: Array
    columns: Columns
    select: Callable[[Bands], Array] | None = None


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


def _priced_fit(start: Conditional) -> Conditional:
    """Run the core's sparse prior without its second start, which costs more than it finds."""

    def steps() -> Iterator[Step]:
        yield (yield from descend(start, TOLERANCE))

    return drive(steps(), MOST_STEPS).step.state


def narrowband(
    waves: Waves, points: Array, dictionary: Dictionary, y: Array, noise: float | None
) -> tuple[Bands, Grid, Units]:
    """Return the one band of the whitened data ``y``, the grid of ``dictionary``, and the units.

    Real waves have lost a row to centring.
    """
    problem, units = standardize(dictionary, y, noise, waves.width)
    problem = replace(problem, n_rows=problem.n_rows - waves.is_real)
    scale = units.groups.total(units.coefficient**2) / (waves.width * units.power)

    def select(bands: Bands) -> Array:
        power = dense.energy(bands.data) / problem.n_rows
        if not power:
            return np.zeros(len(points))
        unit = bands.data[0] / power**0.5
        extra = MISMATCH * float(dense.row_energy(problem.dictionary.correlate(unit)).max())
        blurred = replace(problem, data=unit, weight=bands.weight)
        if bands.most_noise < math.inf:
            blurred = replace(blurred, noise=bands.most_noise / power + extra)
        else:
            blurred = replace(blurred, outside=extra * problem.n_rows)
        empty = condition_on(blurred, np.zeros(len(points)), blurred.noise or 1.0 + extra)
        return _priced_fit(empty).full_gamma() * scale * power

    least = max(problem.noise or 0.0, NOISE_FLOOR)
    most = math.inf if noise is None else least
    columns = Columns(
        lambda vectors: dictionary.correlate(vectors[0])[None], dictionary.energy[None]
    )
    bands = Bands(problem.data[None], problem.weight, problem.n_rows, least, most)
    return bands, Grid(points, columns, select), units
