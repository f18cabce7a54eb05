"""``sblkit doa``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import sblkit
from sblkit.api.text import counted
from sblkit.cli import console, inputs, options, outputs
from sblkit.cli.options import Format
from sblkit.io import export, selection
from sblkit.io.files import holds_arrays, read_table
from sblkit.io.names import fold
from sblkit.io.source import Dialect, Source

# Lengths in metres, for a header like "x (mm)".
UNITS = {"": 1.0, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "in": 0.0254}


def doa(
    recordings: Annotated[
        list[str],
        Argument(help="WAV files: one with every channel, or one a microphone, in order."),
    ],
    geometry: Annotated[
        str,
        Option(
            "--geometry", "-g", metavar="FILE", help="x, y and perhaps z of each microphone, in m."
        ),
    ],
    sources: Annotated[
        int | None, Option(min=1, help="The number of sources. By default it is learned.")
    ] = None,
    band: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="The frequencies to use, in Hz."),
    ] = None,
    speed: Annotated[float, Option(help="The speed of sound, in m/s.")] = 343.0,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write a .csv or .json.")
    ] = None,
    plot: options.Plot = None,
    printed: options.Printed = Format.TABLE,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
) -> None:
    """Find the directions of the sounds in a microphone array's recording."""
    from sblkit.io.audio import read_channels

    files, layout = [Source.parse(name) for name in recordings], Source.parse(geometry)
    outputs.check([output] if output else [], (".csv", ".json"), plot, [*files, layout])
    with console.working("Locating"):
        signals, rate = read_channels(files)
        dialect = options.dialect_of(separator, decimal, encoding, header, None)
        positions = _positions(layout, dialect, len(signals))
        found = sblkit.doa.from_audio(
            signals, rate, positions, speed=speed, band=band, n_sources=sources
        )
        if plot is not None:
            outputs.write_figure(plot, sblkit.plot.directions, found)

    columns = {"azimuth": found.angles.tolist(), "azimuth_std": found.angle_errors.tolist()}
    if found.elevations is not None:
        columns["elevation"] = found.elevations.tolist()
        columns["elevation_std"] = found.elevation_errors.tolist()
    columns["power"] = found.powers.tolist()
    overview = {"converged": bool(found.converged), "noise_variance": float(found.noise_variance)}
    texts = {
        Format.CSV: export.as_csv(columns),
        Format.JSON: export.as_json(columns, "sources", overview),
        Format.TABLE: found.summary() + "\n",
    }
    if output:
        outputs.write_text(output, texts[Format(output.suffix[1:].lower())])
    print(texts[printed], end="")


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
