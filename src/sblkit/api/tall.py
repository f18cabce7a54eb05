"""Fit a tall Dask array from a summary of its rows, which takes one pass over them."""

import math
import sys
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.diagnostics import ProgressBar

from sblkit.api import checks
from sblkit.api.direct import conclude, fit_direct, solve
from sblkit.api.operands import as_dictionary
from sblkit.api.options import Options
from sblkit.api.result import Centre, Result
from sblkit.api.units import standardize
from sblkit.linalg.dense import Array
from sblkit.model.summary import Summary, merge, summarize

# Summaries are merged this many at a time, so that few are ever held at once.
FAN_IN = 8

# A block is read in pieces of about this many entries, which stay in the processor's cache.
PIECE_ENTRIES = 2**17

# An array that cannot be summarised is loaded if it takes at most this many bytes.
LARGEST_LOADED = 4e9

# A summary is square, and at this many columns each one takes 0.8 GB.
MOST_COLUMNS = 10_000


def fit_tall(A: Any, y: Any, options: Options) -> Result:
    """Fit a Dask array or data frame, without holding it in memory if it is tall."""
    by_row = isinstance(options.noise_variance, str)
    if by_row or options.correlation is not None or options.solver == "matrix-free":
        raise ValueError(
            "correlation, noise_variance='per-row' and solver='matrix-free' need all rows at "
            "once, so A cannot be a Dask array; pass A.compute()"
        )
    A, y = _lazy("A", A, (2,)), _lazy("y", y, (1, 2))
    if len(y) != len(A):
        raise ValueError(f"y has shape {y.shape}, but A has {len(A)} rows")
    (m, n), Y = A.shape, y if y.ndim == 2 else y[:, None]
    if obstacle := _obstacle(m, n + Y.shape[1], options.noise_variance):
        if 8 * A.size > LARGEST_LOADED:
            raise MemoryError(
                f"A would take {8e-9 * A.size:.0f} GB in memory, and it cannot be fitted block by "
                f"block because {obstacle}. If there is room for it, pass A.compute()."
            )
        A, y = dask.compute(A, y)
        return fit_direct(A, y, options)

    # Whatever can be refused is refused before the pass, which may take long.
    checks.partition(options.groups, n)
    noise, variances = options.noise_variance, None
    if noise is not None:
        whitener, noise = checks.known_noise(noise, m)
        variances = None if whitener.is_identity else np.array(options.noise_variance, float)
    with ProgressBar(out=sys.stderr) if options.progress else nullcontext():
        summary = _summary_of(A, Y, variances, options.intercept).compute()

    # The summary's few rows stand for all m, less the one that an intercept uses up.
    rows = summary.varying_root()
    repeats = np.full(len(rows), (m - bool(options.intercept)) / len(rows))
    rows = rows / np.sqrt(repeats)[:, None]
    data = rows[:, n:].reshape(len(rows), *y.shape[1:])
    problem, units = standardize(
        as_dictionary(rows[:, :n]), data, noise, options.groups, repeats=repeats
    )
    offset = units.cost_offset + (0.0 if variances is None else float(np.log(variances).sum()))
    centre = None
    if summary.mean is not None:
        offset += math.log(summary.weight / m)
        centre = Centre(summary.mean[:n], summary.mean[n:].reshape(y.shape[1:]), summary.weight)
    units = replace(units, cost_offset=offset, given_noise=variances, centre=centre)
    return conclude(solve(problem, units, options), units, options)


def _lazy(name: str, value: Any, dimensions: tuple[int, ...]) -> Any:
    """Return a Dask array whose shape is known, which may cost a pass to count its rows."""
    if not dask.is_dask_collection(value):
        return da.from_array(checks.numbers(name, value, dimensions), name=False)
    array = da.asarray(value)
    if math.isnan(array.size):
        array = array.copy().compute_chunk_sizes()
    if array.ndim not in dimensions or not array.size:
        allowed = " or ".join(map(str, dimensions))
        raise ValueError(f"{name} must have {allowed} dimensions, none empty, not {array.shape}")
    return array


def _obstacle(m: int, columns: int, noise: Any) -> str | None:
    """Return why a summary will not do, if it will not."""
    if m <= columns:
        return "it has no more rows than A and y have columns"
    if columns > MOST_COLUMNS:
        return f"A and y have more than {MOST_COLUMNS} columns"
    if np.ndim(noise) == 2:
        return "a noise covariance ties its rows together"
    return None


def _summary_of(A: Any, Y: Any, variances: Array | None, centred: bool) -> Any:
    """Return the delayed summary of ``[A, Y]``. Its order of merging is fixed, so it repeats."""
    if A.numblocks[1] > 1:
        A = A.rechunk({0: "auto", 1: -1})
    heights = A.chunks[0]
    A_blocks = A.to_delayed(optimize_graph=False).ravel()
    Y_blocks = Y.rechunk((heights, -1)).to_delayed(optimize_graph=False).ravel()
    parts, start = [], 0
    for A_block, Y_block, height in zip(A_blocks, Y_blocks, heights, strict=True):
        weights = None if variances is None else 1 / variances[start : start + height]
        if height:
            parts.append(dask.delayed(_summarize_block)(A_block, Y_block, weights, start, centred))
        start += height
    while len(parts) > 1:
        parts = [dask.delayed(merge)(parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    return parts[0]


def _summarize_block(A: Any, Y: Any, weights: Array | None, start: int, centred: bool) -> Summary:
    n, columns = A.shape[1], A.shape[1] + Y.shape[1]
    # A piece much taller than wide costs more to summarise than its summary does to merge.
    height, parts = max(PIECE_ENTRIES // columns, 32 * columns), []
    for top in range(0, len(A), height):
        piece = slice(top, top + height)
        rows = np.hstack([checks.numbers("A", A[piece], (2,)), checks.numbers("y", Y[piece], (2,))])
        if not np.isfinite(rows).all():
            i, j = np.argwhere(~np.isfinite(rows))[0]
            name, column = ("A", j) if j < n else ("y", j - n)
            raise ValueError(
                f"{name} must be finite (no NaN or infinity), but it holds {rows[i, j]} in row "
                f"{start + top + i}, column {column}"
            )
        parts.append(summarize(rows, None if weights is None else weights[piece], centred))
    return merge(parts)
