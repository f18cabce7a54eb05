"""``sblkit doa``."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

import sblkit
from sblkit.api.text import counted
from sblkit.cli import console, inputs, options, outputs
from sblkit.io import export, selection
from sblkit.io.files import holds_arrays, read_table
from sblkit.io.names import fold
from sblkit.io.source import Dialect, Source

# Lengths in metres, for a header like "x (mm)".
UNITS = {"": 1.0, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "in": 0.0254}


@click.command()
@click.argument("recordings", nargs=-1, required=True)
@click.option(
    "--geometry", "-g", metavar="FILE", required=True, help="x, y and perhaps z, in metres."
)
@click.option("--sources", type=int, help="The number of sources. By default it is learned.")
@click.option(
    "--band", type=float, nargs=2, metavar="LOW HIGH", help="The frequencies to use, in Hz."
)
@click.option("--speed", default=343.0, help="The speed of sound, in m/s (343).")
@click.option("--output", "-o", type=options.FILE, help="Write a .csv or .json.")
@options.plot
@options.printed()
@options.table_dialect
def doa(
    recordings: Sequence[str],
    geometry: str,
    sources: int | None,
    band: tuple[float, float] | None,
    speed: float,
    output: Path | None,
    figure: Path | None,
    form: str,
    dialect: Dialect,
) -> None:
    """Find the directions of the sounds in a microphone array's recording.

    RECORDINGS are WAV files: one with every channel, or one for each microphone. The geometry file
    has a row for each channel, in the same order.
    """
    from sblkit.io.audio import read_channels

    files, layout = [Source.parse(name) for name in recordings], Source.parse(geometry)
    outputs.check([output] if output else [], (".csv", ".json"), figure, [*files, layout])
    with console.working("Locating"):
        signals, rate = read_channels(files)
        positions = _positions(layout, dialect, len(signals))
        found = sblkit.doa.from_audio(
            signals, rate, positions, speed=speed, band=band, n_sources=sources
        )
        if figure is not None:
            outputs.write_figure(figure, sblkit.plot.directions, found)

    columns = {"azimuth": found.angles.tolist(), "azimuth_std": found.angle_errors.tolist()}
    if found.elevations is not None:
        columns["elevation"] = found.elevations.tolist()
        columns["elevation_std"] = found.elevation_errors.tolist()
    columns["power"] = found.powers.tolist()
    overview = {"converged": bool(found.converged), "noise_variance": float(found.noise_variance)}
    as_text = partial(export.as_text, columns=columns, key="sources", extra=overview)
    if output:
        outputs.write_text(output, as_text)
    print(found.summary() + "\n" if form == "table" else as_text(form), end="")


def _positions(source: Source, dialect: Dialect, channels: int) -> Any:
    """Return a row of coordinates for each channel."""
    positions = None if holds_arrays(source) else _named_positions(source, dialect)
    if positions is None:
        positions = inputs.dense_array(source, dialect)
    if positions.shape in ((channels, 2), (channels, 3)):
        return positions
    if positions.shape in ((2, channels), (3, channels)):
        return positions.T
    raise ValueError(
        f"the recording has {counted(channels, 'channel')}, so {source} needs {channels} rows of "
        f"x, y and perhaps z, but its shape is {positions.shape}"
    )


def _named_positions(source: Source, dialect: Dialect) -> Any:
    """Return the columns headed x, y and z in metres, or None if the table does not name them."""
    table, axes = read_table(source, dialect, "xyz"), {}
    for column in table.columns:
        name = fold(column.name)
        axis, unit = name[:1], name[1:].strip("_()[]/")
        if axis in ("x", "y", "z") and unit in UNITS:
            axes[axis] = column, UNITS[unit]
    if not {"x", "y"} <= set(axes):
        if table.has_header:
            table.note(
                "no columns are named x and y, so the numbers are taken as x, y, z in metres"
            )
        return None
    columns, scales = zip(*(axes[axis] for axis in sorted(axes)), strict=True)
    return selection.numbers(table, list(columns), (), "fill it in")[0] * scales
