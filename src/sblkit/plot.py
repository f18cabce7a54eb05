"""Pictures of results. Each function draws on the axes that it is given, or on new ones.

Needs Matplotlib: ``pip install 'sblkit[plot]'``.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sblkit.api import checks
from sblkit.api.extras import require
from sblkit.api.result import Z95, Result, one_value_each, strongest_terms, term_name

require("matplotlib", "plot", "Plotting")

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from sblkit.doa import Directions
    from sblkit.linalg.dense import Array
    from sblkit.spectral import Lines

__all__ = ["coefficients", "convergence", "directions", "lines", "prediction"]

ESTIMATE, TRUTH, BACKDROP = "C0", "C1", "0.6"

# More labels, or longer ones, would not be legible.
MOST_NAMES, LONGEST_NAME = 30, 32

# A direction spectrum shows at least this many decibels below its peak.
DYNAMIC_RANGE = 30.0


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def _real(values: Array) -> Array:
    return np.abs(values) if np.iscomplexobj(values) else values


def coefficients(result: Result, ax: Axes | None = None, *, truth: Any = None) -> Axes:
    """Draw the selected coefficients with their 95% intervals.

    Named terms are listed down the side, and others are drawn against their index. Complex
    coefficients are shown by magnitude, and many vectors by the rms of their means.

    Parameters
    ----------
    result : Result
    ax : matplotlib.axes.Axes, optional
    truth : array_like of the shape of ``result.mean``, optional
        Known coefficients, to draw for comparison.

    Returns
    -------
    matplotlib.axes.Axes
    """
    known = np.zeros(len(result.gamma))
    if truth is not None:
        known = checks.finite("truth", truth, (result.mean.ndim,))
        if known.shape != result.mean.shape:
            raise ValueError(f"truth must have shape {result.mean.shape}, not {known.shape}")
        known = (
            _real(known) if known.ndim == 1 else np.asarray(np.sqrt((np.abs(known) ** 2).mean(1)))
        )
    label = "coefficient"
    if result.mean.ndim == 2 or np.iscomplexobj(result.mean):
        label = "magnitude" if result.mean.ndim == 1 else "rms over vectors"
    ax = _axes(ax)
    draw = _by_index if result.names is None else _by_name
    draw(ax, result, _real(one_value_each(result)), known, label)
    if not len(result.support):
        ax.set_title("no terms were selected")
    if known.any():
        ax.legend()
    return ax


_ESTIMATES: dict[str, Any] = {
    "fmt": "o",
    "markersize": 3.5,
    "capsize": 2,
    "color": ESTIMATE,
    "label": "estimate, 95% interval",
}
_TRUTHS: dict[str, Any] = {"markersize": 9, "fillstyle": "none", "color": TRUTH, "label": "truth"}


def _by_index(ax: Axes, result: Result, values: Array, known: Array, label: str) -> None:
    shown, true = result.support, np.flatnonzero(known)
    ax.axhline(0, color=BACKDROP, linewidth=0.8)
    ax.vlines(shown, 0, values[shown], color=BACKDROP, linewidth=0.8)
    if len(small := np.setdiff1d(result.active, shown)):
        ax.plot(small, values[small], ".", markersize=2, color=BACKDROP)
    ax.errorbar(shown, values[shown], result.margin[shown], **_ESTIMATES)
    if len(true):
        ax.plot(true, known[true], "o", **_TRUTHS)
    room = 0.5 + 0.02 * len(values)
    ax.set(xlabel="column", ylabel=label, xlim=(-room, len(values) - 1 + room))
    ax.locator_params(axis="x", integer=True)


def _by_name(ax: Axes, result: Result, values: Array, known: Array, label: str) -> None:
    shown = np.union1d(strongest_terms(result, MOST_NAMES), np.flatnonzero(known))
    rows, names = np.arange(len(shown)), [term_name(result, i) for i in shown.tolist()]
    ax.axvline(0, color=BACKDROP, linewidth=0.8)
    ax.errorbar(values[shown], rows, xerr=result.margin[shown], **_ESTIMATES)
    if known.any():
        ax.plot(known[shown], rows, "o", **_TRUTHS)
    names = [
        name if len(name) <= LONGEST_NAME else name[: LONGEST_NAME - 1] + "…" for name in names
    ]
    ax.set_yticks(rows, names, parse_math=False, usetex=False)
    # Columns in different units can differ too much in size to be read off one axis.
    figures = [
        f"{values[i]:.3g} ± {margin:.2g}"
        for i, margin in zip(shown, result.margin[shown], strict=True)
    ]
    ax.secondary_yaxis("right").set_yticks(rows, figures, color="0.35", size="small")
    ax.set(xlabel=label, ylim=(max(len(shown), 1) - 0.5, -0.5))
    if len(result.support) > MOST_NAMES:
        ax.set_title(f"the {MOST_NAMES} clearest of {len(result.support)} terms")


def convergence(result: Result, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Draw the cost at each iteration. Call it again with the same axes to compare fits.

    Parameters
    ----------
    result : Result
    ax : matplotlib.axes.Axes, optional
    label : str, optional
        For the legend; by default, the solver's name.

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = _axes(ax)
    ax.plot(result.history, marker="o", markevery=[-1], label=label or result.solver)
    # Solvers differ a hundredfold in their number of iterations.
    ax.set_xscale("symlog", linthresh=1, linscale=0.4)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlabel="iteration", ylabel="cost")
    legend = ax.legend(ax.lines, ["cost"] * len(ax.lines))
    for text, line in zip(legend.get_texts(), ax.lines, strict=True):
        text.set(text=line.get_label(), parse_math=False, usetex=False)
    return ax


def prediction(x: Any, mean: Any, std: Any, ax: Axes | None = None, *, data: Any = None) -> Axes:
    """Draw predictions with their 95% band.

    Parameters
    ----------
    x : array_like of shape (p,)
        The position of each prediction, in any order.
    mean, std : array_like of shape (p,)
        Real predictions, as any ``predict(..., return_std=True)`` returns them.
    ax : matplotlib.axes.Axes, optional
    data : pair of array_like, optional
        The positions and values of measurements, to draw as points.

    Returns
    -------
    matplotlib.axes.Axes
    """
    x, mean = np.ravel(x), checks.finite("mean", mean, (1,))
    std = checks.variances("std", std, len(mean), "prediction")
    if len(x) != len(mean):
        raise ValueError(f"x needs one entry per prediction ({len(mean)}), but has {len(x)}")
    if np.iscomplexobj(mean):
        raise ValueError("mean is complex; draw mean.real or mean.imag, with std / sqrt(2)")
    order = np.argsort(x, kind="stable")
    x, mean, half = x[order], mean[order], Z95 * std[order]
    ax = _axes(ax)
    ax.plot(x, mean, color=ESTIMATE, label="prediction")
    ax.fill_between(x, mean - half, mean + half, color=ESTIMATE, alpha=0.2, lw=0, label="95% band")
    if data is not None:
        ax.plot(*map(np.ravel, data), ".", color="0.2", markersize=4, label="data")
    ax.legend()
    return ax


def _spectrum(
    ax: Axes, curve: tuple[Array, Array, str], peaks: Array, heights: Array, floor: float
) -> None:
    grid, spectrum, name = curve
    ax.plot(grid, spectrum, color=BACKDROP, linewidth=1, label=name)
    ax.vlines(peaks, floor, heights, color=ESTIMATE, linewidth=1.2)
    ax.margins(x=0)


def directions(found: Directions, ax: Axes | None = None) -> Axes:
    """Draw the sources that `sblkit.doa` found, over the conventional beamformer's spectrum.

    Parameters
    ----------
    found : sblkit.doa.Directions
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    tiny = np.finfo(float).tiny
    beam, powers = (10 * np.log10(np.maximum(p, tiny)) for p in (found.spectrum, found.powers))
    floor = min(beam.max() - DYNAMIC_RANGE, powers.min(initial=np.inf) - 5)
    ax = _axes(ax)
    _spectrum(ax, (found.grid, beam, "beamformer"), found.angles, powers, floor)
    ax.errorbar(found.angles, powers, xerr=_bar(found.angle_errors, found.grid), **_ESTIMATES)
    angle = "angle from broadside" if found.kind == "broadside" else "azimuth"
    ax.margins(y=0.2)  # Room for the legend, which would hide a source anywhere lower.
    ax.set(xlabel=f"{angle} (degrees)", ylabel="power (dB)", ylim=(floor, None))
    ax.legend(loc="upper center", ncols=2)
    return ax


def lines(found: Lines, ax: Axes | None = None) -> Axes:
    """Draw the lines that `sblkit.spectral` found, over the periodogram.

    Parameters
    ----------
    found : sblkit.spectral.Lines
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    peaks, heights, errors = found.frequencies, found.magnitudes, found.magnitude_errors
    errors = errors if errors.ndim == 1 else errors.mean(1)
    ax = _axes(ax)
    _spectrum(ax, (found.grid, found.spectrum, "periodogram"), peaks, heights, 0.0)
    ax.errorbar(
        peaks, heights, Z95 * errors, _bar(found.frequency_errors, found.grid), **_ESTIMATES
    )
    ax.set(xlabel="frequency", ylabel="amplitude", ylim=(0, None))
    ax.legend()
    return ax


def _bar(errors: Array, grid: Array) -> Array:
    """Return the half-widths of 95% intervals, no wider than the picture."""
    return np.minimum(Z95 * errors, np.ptp(grid))
