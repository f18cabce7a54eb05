"""Directions from the complex snapshots of one frequency."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sblkit.api import checks
from sblkit.api.watching import warn
from sblkit.doa.directions import Directions
from sblkit.doa.geometry import Geometry, positive, sensor_rows
from sblkit.inference.shared import Columns
from sblkit.linalg import stacks
from sblkit.linalg.dense import Array
from sblkit.offgrid.find import find
from sblkit.offgrid.pursuit import Grid
from sblkit.offgrid.seeds import condense, grid_points, narrowband, noise_from

# The grid's dictionary is held in memory, and may have this many entries (1 GB).
LARGEST_DICTIONARY = 2**26


def ula(
    Y: ArrayLike, spacing: float = 0.5, *, n_sources: int | None = None, noise_variance: Any = None
) -> Directions:
    """Find the sources that a uniform linear array sees.

    Sensor k sees a source as ``exp(2j pi k spacing sin(angle))``. Sources may be coherent, and
    one snapshot is enough.

    Parameters
    ----------
    Y : array_like of shape (sensors, snapshots) or (sensors,)
        Complex (baseband) samples.
    spacing : float
        The distance between neighbours, in wavelengths.
    n_sources : int, optional
        By default, the number is found.
    noise_variance : float, or array_like of shape (sensors,) or (sensors, sensors), optional
        By default, one variance is learned.

    Returns
    -------
    Directions
        With ``angles`` in degrees from broadside, in ascending order.

    Warns
    -----
    AliasingWarning
        If ``spacing`` is above 0.5.

    Examples
    --------
    >>> import numpy as np, sblkit as sbl
    >>> y = np.exp(1j * np.pi * np.arange(8) * np.sin(np.radians(20.3)))
    >>> sbl.doa.ula(y)
    <Directions: 20.30 degrees (broadside)>
    """
    Y = checks.finite("Y", Y, (1, 2))
    if len(Y) < 2:
        raise ValueError(f"Y needs a row for each of two or more sensors, but has shape {Y.shape}")
    positions = np.outer(np.arange(len(Y)) * positive("spacing", spacing), [1.0, 0.0, 0.0])
    return _from_snapshots(Y, Geometry(positions, "broadside"), n_sources, noise_variance)


def locate(
    Y: ArrayLike,
    positions: ArrayLike,
    wavelength: float = 1.0,
    *,
    n_sources: int | None = None,
    noise_variance: Any = None,
) -> Directions:
    """Find the sources that an array of any shape sees.

    The sensor at p sees a source in the unit direction u as ``exp(2j pi p . u / wavelength)``.
    A plane of sensors cannot tell its two sides apart, and reports the upper one. A line of
    sensors gives no elevation, and reports the azimuth on its left: 0 to 180 for the x axis.

    Parameters
    ----------
    Y : array_like of shape (sensors, snapshots) or (sensors,)
        Complex (baseband) samples.
    positions : array_like of shape (sensors, 3), (sensors, 2) or (sensors,)
        x, y and z; those left out are 0.
    wavelength : float
        In the units of ``positions``.
    n_sources, noise_variance
        As for `ula`.

    Returns
    -------
    Directions
        With azimuths and elevations in degrees, strongest source first.

    Warns
    -----
    AliasingWarning
        If different directions give the same data.
    """
    Y = checks.finite("Y", Y, (1, 2))
    rows = sensor_rows("Y", Y, positions) / positive("wavelength", wavelength)
    return _from_snapshots(Y, Geometry(rows, "azimuth"), n_sources, noise_variance)


def _from_snapshots(Y: Array, geometry: Geometry, count: Any, noise_variance: Any) -> Directions:
    m = len(Y)
    whitener, noise, given_noise = noise_from(noise_variance, m, "sensor")
    snapshots = Y.reshape(m, -1).astype(complex, copy=False)
    waves = replace(geometry.waves(np.ones(1)), whiten=lambda stack: whitener(stack[0])[None])
    remedy = "check that the positions and the wavelength are in the same units"
    points = grid_points(waves, LARGEST_DICTIONARY // m, remedy)
    rows = stacks.adjoint(waves.columns(waves.phasors(points)))
    grid = Grid(points, Columns(partial(stacks.matmul, rows), stacks.row_energy(rows)))
    root = condense(snapshots)
    bands, power = narrowband(whitener(root), snapshots.shape[1], noise)
    found = find(waves, bands, grid, count, "n_sources")
    scene = found.scene
    if Y.dtype.kind != "c" and len(scene) > 1:
        warn(
            "Y is real, so every source appears with its mirror image. Pass complex (baseband) "
            "snapshots, or use from_audio for recorded signals."
        )
    learned_noise = float(scene.state.noise[0]) * power
    return geometry.directions(
        waves,
        scene.points,
        found.whole_covariance(),
        scene.gamma * power,
        root[None],
        noise_variance=learned_noise if given_noise is None else given_noise,
        converged=found.converged,
    )
