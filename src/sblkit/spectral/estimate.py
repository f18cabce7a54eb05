"""`lines`: choose the band, find the waves in it, and read off their posterior."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from sblkit.api import checks
from sblkit.api.watching import warn
from sblkit.inference.shared import Columns
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.noise import Whitener
from sblkit.offgrid.aliasing import AliasingWarning, period, typical_gap
from sblkit.offgrid.domain import FOLDS, Folded, Interval
from sblkit.offgrid.find import Found, find
from sblkit.offgrid.pursuit import Grid
from sblkit.offgrid.seeds import condense, grid_points, narrowband, noise_from
from sblkit.offgrid.waves import Waves
from sblkit.spectral.curve import Curve, Twins
from sblkit.spectral.fourier import FourierDictionary
from sblkit.spectral.result import Lines, real_times

# Times that lie on a lattice are searched up to its Nyquist frequency, if it has at most this many
# sites, or this many for each sample. A finer lattice is only the rounding of the times.
FEW_SITES, SITES_PER_SAMPLE = 8192, 16

# Uneven times show lines well above their mean rate. The grid reaches `FOLDS` times that rate
# while it stays cheap, at up to this many cycles over the record.
FEW_CYCLES = 1024

# If times miss their lattice by more than this share of its step (rms), a fast line shows too
# little below the Nyquist frequency to be found from there, and the grid must reach it.
JITTER = 0.02

# In real data, a line of fewer cycles than this over the samples is not told from a slower one.
FEWEST_CYCLES = 0.1

# A band may exceed the period of the aliases by this share without a warning, for rounding.
SLACK = 1e-6

# One transform of a grid this long takes about a second and 1 GB.
LARGEST_GRID = 2**23


def lines(
    y: ArrayLike,
    t: ArrayLike | None = None,
    *,
    band: tuple[float, float] | None = None,
    n_lines: int | None = None,
    noise_variance: Any = None,
) -> Lines:
    """Find the lines of ``y(t) = sum of a exp(2j pi f t) + noise``, at any frequencies.

    Parameters
    ----------
    y : array_like of shape (m,) or (m, T)
        Real or complex; T vectors share their frequencies. Real data also get an offset.
    t : array_like of shape (m,), optional
        The times, in any order and with any gaps. By default 0, 1, 2, ...
    band : (float, float), optional
        The frequencies to search. By default, up to the Nyquist frequency if the times lie on a
        lattice. Otherwise up to 1 over their median gap, or for short records up to 5 times
        their mean rate. Complex data have both signs.
    n_lines : int, optional
        By default, the number is found.
    noise_variance : float, or array_like of shape (m,) or (m, m), optional
        By default, one variance is learned.

    Returns
    -------
    Lines

    Warns
    -----
    AliasingWarning
        If ``band`` holds different frequencies that give the same samples.

    Examples
    --------
    >>> import numpy as np, sblkit as sbl
    >>> t = np.random.default_rng(0).uniform(0, 10, 50)
    >>> found = sbl.spectral.lines(3 * np.cos(2 * np.pi * 1.234 * t), t)
    >>> found.frequencies.round(6), found.magnitudes.round(6)
    (array([1.234]), array([3.]))
    """
    y = checks.finite("y", y, (1, 2))
    m, is_real = len(y), y.dtype.kind != "c"
    times = _times(t, y)
    whitener, noise, given_noise = noise_from(noise_variance, m, "sample")
    if is_real and np.iscomplexobj(noise_variance):
        raise ValueError("noise_variance is complex, but y is real")
    if is_real:
        whitener = whitener.centering(m)
    centre = float(times.mean())
    plain = Waves((times - centre)[:, None], _domain(times, band, is_real), is_real=is_real)
    waves = replace(plain, whiten=lambda stack: whitener(stack[0])[None])
    points = grid_points(waves, LARGEST_GRID, "pass a narrower band")
    dictionary, Y = FourierDictionary(plain, points).whitened(whitener), y.reshape(m, -1)
    grid = Grid(
        points, Columns(lambda v: dictionary.correlate(v[0])[None], dictionary.energy[None])
    )
    bands, power = narrowband(condense(whitener(Y)), Y.shape[1], noise)
    found = find(waves, bands, grid, n_lines, "n_lines")

    order = np.argsort(found.scene.points[:, 0])
    curve = _curve(found, order, Y, whitener, centre, power)
    amplitudes, errors, magnitude_errors = (a.reshape(-1, *y.shape[1:]) for a in curve.at_origin())
    periodogram = grid.columns.reach(bands.data) * power
    typical_energy = dictionary.energy.mean()
    learned_noise = float(found.scene.state.noise[0]) * power
    return Lines(
        frequencies=curve.frequencies,
        frequency_errors=np.sqrt(found.whole_covariance()[0, :, 0].diagonal()[order]),
        amplitudes=amplitudes,
        amplitude_errors=errors,
        magnitude_errors=magnitude_errors,
        offset=curve.offset().reshape(y.shape[1:])[()],
        noise_variance=learned_noise if given_noise is None else given_noise,
        is_real=is_real,
        converged=found.converged,
        grid=points[:, 0],
        spectrum=np.sqrt(waves.total(periodogram)) / typical_energy,
        curve=curve,
    )


def _times(t: Any, y: Array) -> Array:
    times = np.arange(len(y), dtype=float) if t is None else real_times(t, (1,))
    if len(times) != len(y):
        hint = "; pass the transpose of y" if y.shape[1:] == times.shape else ""
        raise ValueError(f"y has shape {y.shape}, but t has {len(times)} times{hint}")
    if times.min() == times.max():
        raise ValueError("a frequency needs samples at two or more different times")
    return times


def _domain(times: Array, band: Any, is_real: bool) -> Interval:
    """Return the frequencies to search, and warn if some of them are aliases of others."""
    span, gap = float(np.ptp(times)), typical_gap(times)
    slowest = FEWEST_CYCLES / span
    if band is None:
        repeat = period(times, max(max(FEW_SITES, SITES_PER_SAMPLE * len(times)) / span, 2 / gap))
        top = max(1 / gap, min(FOLDS * len(times), FEW_CYCLES) / span)
        if repeat is not None:
            top = repeat.length / 2 if repeat.error < JITTER else max(top, repeat.length / 2)
        if repeat is None or repeat.exact:
            return Interval(slowest if is_real else -top, top, bool(repeat) and not is_real)
        return Folded(slowest if is_real else -top, top, rate=repeat.length)
    ends = checks.finite("band", band, (1,))
    if ends.shape != (2,) or ends.dtype.kind == "c" or not ends[0] < ends[1]:
        raise ValueError(f"band must be (low, high) with low < high, not {band}")
    low, high = map(float, ends)
    if is_real and high <= 0:
        raise ValueError(f"real data have their lines at positive frequencies, but band is {band}")
    if is_real:
        low = max(low, min(slowest, high / 2))
    # Real data also confuse f with period - f, so their aliases fold at every half period.
    repeat = period(times, (2 * high if is_real else high - low) * (1 + SLACK))
    if repeat is None:
        return Interval(low, high)
    turns = (high - low) / repeat.length
    fold = (math.floor(2 * low / repeat.length + SLACK) + 1) * repeat.length / 2
    if high > fold * (1 + SLACK) if is_real else turns > 1 + SLACK:
        warn(
            f"The samples cannot tell apart frequencies that differ by {repeat.length:.6g}"
            f"{', or sum to a multiple of it' if is_real else ''}, and band holds such pairs. "
            "Each line may be an alias of the true one.",
            AliasingWarning,
        )
    return Interval(low, high, not is_real and repeat.exact and abs(turns - 1) <= SLACK)


def _curve(
    found: Found, order: Array, Y: Array, whitener: Whitener, centre: float, power: float
) -> Curve:
    """Return the posterior in the caller's units, with the lines in the given ``order``."""
    scene, waves, state = found.scene, found.scene.waves, found.scene.state
    k = len(scene)

    def as_amplitudes(rows: Array) -> Array:
        return (rows[0::2] - 1j * rows[1::2] if waves.is_real else rows)[order]

    root = as_amplitudes(state.root[0] * np.sqrt(state.gamma * power)[:, None])
    if not waves.is_real:
        root = np.hstack([root, 1j * root]) / math.sqrt(2)
    uptake = as_amplitudes(state.regress(waves.slopes(scene.phasors))[0])
    pair = (uptake[:, 0::2], -uptake[:, 1::2]) if waves.is_real else (uptake, 1j * uptake)
    variances, axes = eigh(found.covariance[0, :, 0], check_finite=False)
    averager = np.zeros((1, len(Y))) if whitener.averager is None else whitener.averager.T
    phasors = scene.phasors[0][:, order]
    twins = []
    for rival in found.rivals:
        shifts, chances = rival.likely()
        turns = np.exp(-1j * np.angle(waves.phasors(shifts)[0].sum(0)))
        twins.append(Twins(int(np.argmax(order == rival.wave)), shifts[:, 0], turns, chances))
    return Curve(
        centre=centre,
        frequencies=scene.points[order, 0],
        frequency_root=(axes * np.sqrt(np.abs(variances)))[order],
        amplitudes=as_amplitudes(state.regress(whitener(Y)[None])[0]),
        root=root,
        uptake=np.stack(pair).reshape(2, k, k)[:, :, order],
        level=dense.matmul(averager, Y.real)[0],
        level_variance=float(state.noise[0]) * power / whitener.count,
        mean_waves=dense.matmul(averager, phasors)[0],
        mean_slopes=dense.matmul(2j * math.pi * averager * waves.positions.T, phasors)[0],
        is_real=waves.is_real,
        twins=twins,
    )
