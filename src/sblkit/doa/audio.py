"""Directions from a recording made with several microphones."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len
from scipy.spatial.distance import pdist

from sblkit.api import checks
from sblkit.api.watching import warn_of
from sblkit.doa import wideband
from sblkit.doa.bins import Bins, analyse, root
from sblkit.doa.directions import Directions
from sblkit.doa.geometry import Geometry, positive, sensor_rows
from sblkit.inference.shared import Bands, SharedConditional
from sblkit.linalg import stacks
from sblkit.linalg.dense import Array
from sblkit.offgrid.waves import Waves

# A frame lasts this many seconds, over which speech is steady. It is longer if sound takes more
# than 1 / `CROSSINGS` of that to cross the array, and shorter if there would be too few frames.
FRAME, CROSSINGS = 0.032, 16
FEWEST_FRAMES, SHORTEST_FRAME = 16, 32

# The default band runs between these numbers of wavelengths across the array: below, it cannot
# resolve, and above, the waves are no longer plane. It stops short of the anti-alias filter.
LOWEST, HIGHEST, BELOW_RATE = 0.15, 6.0, 0.45

# The window lets a constant offset leak into the bins below this one.
FIRST_BIN = 2

# When powers are shared out among the sources, the noise is taken to be this share of the whole.
SHARING_NOISE = 0.01


def from_audio(
    signals: ArrayLike,
    rate: float,
    positions: ArrayLike,
    *,
    speed: float = 343.0,
    band: tuple[float, float] | None = None,
    n_sources: int | None = None,
    noise_variance: float | None = None,
) -> Directions:
    """Find the talkers, or other fixed sources of sound, in a recording.

    All frequency bins share one gamma, and each learns its own noise. Echoes are fitted too, and
    are left out of the result. The microphones need not have equal gains.

    Parameters
    ----------
    signals : array_like of shape (channels, samples)
        Real, of any scale.
    rate : float
        Samples per second.
    positions : array_like of shape (channels, 3), (channels, 2) or (channels,)
        In metres. See `locate` for what a plane or a line of microphones reports.
    speed : float
        Of sound, in metres per second.
    band : (float, float), optional
        The frequencies to use, in Hz. By default, those at which the array is 0.15 to 6
        wavelengths across.
    n_sources : int, optional
        By default, the number is found.
    noise_variance : float, optional
        The variance of the white noise in each channel. Reverberation is still learned.

    Returns
    -------
    Directions
        With azimuths and elevations in degrees, strongest source first.

    Warns
    -----
    AliasingWarning
        If different directions give the same data at even the lowest frequency that holds sound.
    """
    signals, peak = _recording(signals)
    geometry = Geometry(sensor_rows("signals", signals, positions), "azimuth")
    rate, speed = positive("rate", rate), positive("speed", speed)
    count = None if n_sources is None else checks.count("n_sources", n_sources, 0)
    if noise_variance is not None:
        noise_variance = float(checks.variances("noise_variance", noise_variance, None, ""))
    crossing = float(pdist(geometry.positions).max()) / speed
    length = _frame_length(signals.shape[1], rate, crossing)
    first, stop = _bin_range(band, rate, crossing, length)
    bins = analyse(signals, peak, length, first, stop)

    points, covariance = np.zeros((0, geometry.dim)), np.zeros((geometry.dim, 0) * 2)
    gamma = np.zeros(0)
    used, converged = wideband.informative(bins, bool(count)), True
    if count and not len(used):
        raise ValueError(f"signals are silent in the band, so they hold no {count} sources")
    if len(used):
        waves = geometry.waves(bins.cycles[used] * rate / speed)
        selected = Bins(*(field[used] for field in bins))
        scene = wideband.arrivals(waves, selected, count or 0, (noise_variance or 0.0) / peak**2)
        chosen, converged = wideband.sources(scene, count), scene.converged
        points, covariance = scene.points[chosen], wideband.source_covariance(scene, chosen)
        gamma = scene.gamma[chosen] / scene.gamma.max(initial=0.0)
        warn_of(None if converged else "the off-grid refinement was still moving")

    frequencies = np.arange(first, stop) * rate / length
    waves, data = (
        Waves(geometry.positions, geometry.domain(), frequencies / speed),
        root(bins.plain),
    )
    powers, noise = _share_out(waves, points, gamma, data)
    noise = noise * peak**2 if noise_variance is None else np.full(len(noise), noise_variance)
    # A bin is 2 / length of the range up to half the rate.
    per_bin = 2 / length * peak**2
    return geometry.directions(
        waves,
        points,
        covariance,
        powers * per_bin,
        data * per_bin**0.5,
        noise_variance=float(noise.mean()) if noise_variance is None else noise_variance,
        converged=converged,
        frequencies=frequencies,
        noise_spectrum=noise,
    )


def _recording(signals: Any) -> tuple[Array, float]:
    """Return the samples, and the size of the largest."""
    array = checks.numbers("signals", signals, (2,))
    if array.dtype.kind == "c":
        raise ValueError("signals must be real; for complex snapshots of one frequency, use locate")
    peak = max(float(array.max()), -float(array.min()))
    if not math.isfinite(peak):
        checks.finite("signals", array, (2,))
    return array, peak or 1.0


def _frame_length(samples: int, rate: float, crossing: float) -> int:
    """Return an even number of samples, given the seconds that sound takes to cross the array."""
    least = max(SHORTEST_FRAME, math.ceil(CROSSINGS / 4 * crossing * rate))
    if samples < least * FEWEST_FRAMES:
        raise ValueError(
            f"signals has {samples} samples in a channel, but this array and rate need "
            f"{least * FEWEST_FRAMES}; check that the positions are in metres"
        )
    wanted = max(FRAME, CROSSINGS * crossing) * rate
    return 2 * next_fast_len(int(max(min(wanted, samples / FEWEST_FRAMES), least) / 2), True)


def _bin_range(band: Any, rate: float, crossing: float, length: int) -> tuple[int, int]:
    """Return the first bin of ``band`` and the one past its last."""
    if band is None:
        high = min(HIGHEST / crossing, BELOW_RATE * rate)
        low = min(LOWEST / crossing, high / 8)
    else:
        low, high = checks.variances("band", band, 2, "end")
        if not low < high <= rate / 2:
            raise ValueError(f"band must rise, and end by half the rate ({rate / 2:g}), not {band}")
    last = length // 2 - 1
    first = min(max(round(low * length / rate), FIRST_BIN), last)
    return first, min(max(round(high * length / rate), first), last) + 1


def _share_out(waves: Waves, points: Array, gamma: Array, data: Array) -> tuple[Array, Array]:
    """Return the power of each source, summed over the bins, and the noise of each bin."""
    count, m, _ = data.shape
    state = SharedConditional(
        Bands(data, 1.0, m, 0.0),
        waves.phasors(points),
        gamma,
        np.full(count, SHARING_NOISE),
    )
    total = stacks.energy(data) / m
    noise = np.minimum(state.best_noise, total)
    fitted = stacks.row_energy(state.mean) + np.finfo(float).tiny
    return ((total - noise)[:, None] * fitted / fitted.sum(1, keepdims=True)).sum(0), noise
