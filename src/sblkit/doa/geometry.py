"""What an array can see of a direction: its part along a line, in a plane, or all of it.

A source in the unit direction u reaches the sensor at p with the phase
``exp(2j pi p . u / wavelength)``. The search runs over the part of u in the span of the sensors.
"""

import math
from typing import Any, Literal

import numpy as np
from scipy.fft import irfft, rfft

from sblkit.api import checks
from sblkit.api.result import Z95
from sblkit.api.watching import warn
from sblkit.doa.directions import Directions
from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array
from sblkit.offgrid.aliasing import AliasingWarning, has_alias, period
from sblkit.offgrid.domain import Disc, Domain, Interval, Sphere
from sblkit.offgrid.waves import Waves

# An axis along which the sensors spread by less than this share of the widest is rounding.
FLAT = 1e-3

# Two directions differ by at most 2. At exactly 2 only the two ends of a line are confused.
OPPOSITE, SLACK = 2.0, 1e-4

# The beamformer is drawn with this many points in a beamwidth, and at least one each degree.
DRAWN = 8

# Past their argument x, Bessel functions fall below 1e-5 within this many times x^(1/3) + 1 orders.
TAIL = 4.0

# The places along an interval at which the angle is looked at.
STOPS = np.linspace(-1.0, 1.0, 17)


def positive(name: str, value: Any) -> float:
    """Return one number that is greater than zero."""
    array = checks.variances(name, value, None, "")
    checks.require(name, array, array > 0, "positive")
    return float(array)


def sensor_rows(name: str, data: Array, positions: Any) -> Array:
    """Return ``positions`` with shape (m, 3), after checking them against the rows of ``data``."""
    array = checks.finite("positions", positions, (1, 2))
    if array.dtype.kind == "c":
        raise ValueError("positions must be real")
    shape, array = array.shape, array.reshape(len(array), -1)
    if array.shape[1] > 3:
        hint = "; pass its transpose" if len(array) <= 3 else ""
        raise ValueError(f"positions must have shape (sensors, 2 or 3), not {shape}{hint}")
    if len(data) != len(array):
        hint = f"; pass the transpose of {name}" if data.shape[1:] == (len(array),) else ""
        raise ValueError(
            f"{name} has shape {data.shape}, so {len(data)} sensors, but positions lists "
            f"{len(array)}{hint}"
        )
    return np.concatenate([array, np.zeros((len(array), 3 - array.shape[1]))], 1)


class Geometry:
    """Sensors at ``positions`` (m, 3), whose angles are of the given ``kind``.

    Attributes
    ----------
    axes : ndarray of shape (dim, 3)
        The principal axes along which the sensors spread.
    positions : ndarray of shape (m, dim)
        Centred, along those axes.
    """

    def __init__(self, positions: Array, kind: Literal["broadside", "azimuth"]) -> None:
        self.kind, centred = kind, positions - positions.mean(0)
        if (positions == positions[0]).all():
            raise ValueError("a direction needs sensors in at least two different places")
        _, spread, axes = np.linalg.svd(np.concatenate([centred, np.zeros((1, 3))]), False)
        self.dim = int(np.count_nonzero(spread > FLAT * spread[0]))
        self.axes = axes[: self.dim]
        if self.dim == 1:
            if abs(axes[0, 2]) > FLAT:
                raise ValueError(
                    "the sensors lie on a line that is not horizontal, which gives no azimuth; "
                    "pass their distances along it as positions, to get angles from the line"
                )
            self.axes = _facing(axes[0], (0, 1))[None]
            self._normal = np.array([-self.axes[0, 1], self.axes[0, 0], 0.0])
        else:
            self._normal = _facing(axes[2], (2, 1, 0)) * (self.dim == 2)
        self.positions = dense.matmul(centred, self.axes.T)

    def waves(self, scales: Array) -> Waves:
        """Return the waves at 1 / wavelength = ``scales``, and warn if even the longest aliases."""
        positions, domain = self.positions * scales.min(), self.domain()
        aliased = self.dim > 1 and has_alias(positions, OPPOSITE - SLACK)
        if self.dim == 1 and (repeat := period(positions[:, 0], OPPOSITE + SLACK)):
            aliased = repeat.length < OPPOSITE - SLACK
            if len(scales) == 1 and repeat.exact:
                half = min(repeat.length / 2, 1.0)
                domain = Interval(-half, half, periodic=True)
        if aliased:
            advice = "Each angle may be an alias of the true one."
            if isinstance(domain, Interval) and domain.high < 1:
                limit = math.degrees(math.asin(domain.high))
                advice = f"Sources are reported within {limit:.1f} degrees of broadside."
            warn(
                "The sensors are more than half a wavelength apart in a regular pattern, so "
                f"different directions give the same data. {advice}",
                AliasingWarning,
            )
        return Waves(self.positions, domain, scales)

    def domain(self) -> Domain:
        """Return the set of the parts of unit vectors that the sensors see."""
        return (Interval(-1.0, 1.0), Disc(), Sphere())[self.dim - 1]

    def angles(self, points: Array) -> Array:
        """Return the angle and the elevation of each point in degrees, as (2, k)."""
        points = self.domain().confine(points)
        if self.kind == "broadside":
            return np.degrees([np.arcsin(points[:, 0]), np.zeros(len(points))])
        height = np.sqrt(np.maximum(1.0 - dense.row_energy(points), 0.0))
        x, y, z = (dense.matmul(points, self.axes) + np.outer(height, self._normal)).T
        return np.degrees([np.arctan2(y, x) % (2 * math.pi), np.arctan2(z, np.hypot(x, y))])

    def errors(self, domain: Domain, points: Array, covariance: Array) -> Array:
        """Return the standard errors of `angles`, given the covariance (dim, k, dim, k).

        The slope of an angle is infinite at the ends of a line and in the plane of an array. So
        each point is moved through its 95% interval along each axis, and the farthest angle
        counts. In a periodic ``domain`` that may be at the other end of the line.
        """
        variances, axes = np.linalg.eigh(np.einsum("aici->iac", covariance))
        reach = np.minimum(Z95 * np.sqrt(np.abs(variances)), OPPOSITE)
        path = points + np.multiply.outer(STOPS, (axes * reach[:, None]).transpose(2, 0, 1))
        angles = self.angles(domain.confine(path.reshape(-1, self.dim)))
        moves = angles.reshape(2, *path.shape[:-1]) - self.angles(points)[:, None, None]
        return np.sqrt((((moves + 180) % 360 - 180) ** 2).max(1).sum(1)) / Z95

    def beamform(self, waves: Waves, data: Array, elevation: float) -> tuple[Array, Array]:
        """Return angles, and the power that the beamformer draws from ``data`` (B, m, r)."""
        # Round the circle the power is a short Fourier series, so a few points give all the rest.
        phase = 4 * math.pi * waves.scales.max() * dense.row_energy(self.positions).max() ** 0.5
        turn = np.linspace(0, 2 * math.pi, 2 * int(phase + TAIL * (phase ** (1 / 3) + 1)), False)
        if self.kind == "broadside":
            points = -np.cos(turn)[:, None]
        else:
            tilt = math.radians(elevation)
            around = np.cos(turn) * math.cos(tilt), np.sin(turn) * math.cos(tilt)
            units = np.column_stack([*around, np.full(len(turn), math.sin(tilt))])
            points = dense.matmul(units, self.axes.T)
        bands, m, _ = data.shape
        # Single precision is ample for a picture, and its sines are many times faster.
        peak = float(np.abs(data).max()) or 1.0
        data = (data.conj() / peak).astype(np.complex64)
        beams = (
            stacks.row_energy(stacks.matmul(waves.phasors(points[part], np.float32).mT, data))
            for part in dense.chunks(len(points), bands * m)
        )
        series = rfft(np.concatenate([beam.sum(0, float) for beam in beams]), norm="forward")
        count = max(180, math.ceil(DRAWN * math.pi * waves.aperture.max()), len(series))
        power = np.maximum(irfft(series, 2 * count, norm="forward"), 0.0) * (peak / m) ** 2
        grid = np.arange(2 * count) * 180 / count
        if self.kind == "broadside":
            return grid[: count + 1] - 90, power[: count + 1]
        return grid, power

    def directions(
        self,
        waves: Waves,
        points: Array,
        covariance: Array,
        powers: Array,
        data: Array,
        **rest: Any,
    ) -> Directions:
        """Return the sources at ``points`` in the caller's terms; ``data`` is for the spectrum."""
        order = np.argsort(points[:, 0] if self.kind == "broadside" else -powers, kind="stable")
        angles = self.angles(points)[:, order]
        errors = self.errors(waves.domain, points, covariance)[:, order]
        grid, spectrum = self.beamform(waves, data, angles[1, 0] if len(order) else 0.0)
        return Directions(
            angles=angles[0],
            angle_errors=errors[0],
            kind=self.kind,
            elevations=angles[1] if self.dim > 1 else None,
            elevation_errors=errors[1] if self.dim > 1 else None,
            powers=powers[order],
            grid=grid,
            spectrum=spectrum,
            **rest,
        )


def _facing(vector: Array, axes: tuple[int, ...]) -> Array:
    """Return ``vector`` or its opposite: the one that is positive on the first ``axes`` it has."""
    return vector * next(np.sign(vector[axis]) for axis in axes if abs(vector[axis]) > FLAT)
