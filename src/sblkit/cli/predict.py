"""``sblkit predict``."""

from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import sblkit
from sblkit.api.result import Result
from sblkit.api.text import counted
from sblkit.cli import console, inputs, options, outputs
from sblkit.io import export, selection
from sblkit.io.files import holds_arrays, read_table
from sblkit.io.source import Dialect, Source
from sblkit.linalg.dense import Array


@click.command()
@click.argument("file", metavar="RESULT", type=options.FILE)
@click.argument("rows")
@click.option(
    "--output", "-o", type=options.FILE, help="Write a .csv or .json instead of printing."
)
@options.printed("csv")
@click.option("--drop-missing", is_flag=True, help="Give incomplete rows empty predictions.")
@options.missing
@options.table_dialect
def predict(
    file: Path, rows: str, output: Path | None, form: str, drop_missing: bool, dialect: Dialect
) -> None:
    """Predict new measurements, with a std that includes the noise.

    ROWS is a table, whose columns are matched by name, or a matrix.
    """
    result, source = sblkit.load(file), Source.parse(rows)
    outputs.check([output] if output else [], (".csv", ".json"), None, [source])
    with console.working("Predicting"):
        if holds_arrays(source):
            A_new = inputs.matrix(source, dialect)[0]
            if A_new.ndim == 1:
                A_new = A_new.reshape((-1, 1) if len(result.gamma) == 1 else (1, -1))
            present = np.ones(A_new.shape[:1], bool)
        else:
            A_new, present = _from_table(result, source, dialect, drop_missing)
        mean, std = result.predict(A_new, return_std=True)
        columns = export.prediction_columns(mean, std, present)

    as_text = partial(export.as_text, columns=columns, key="predictions", extra={})
    if output:
        outputs.write_text(output, as_text)
    elif form == "table":
        numbered = enumerate(zip(*columns.values(), strict=True), 1)
        console.print_table(["row", *columns], ((str(i), *map(_short, row)) for i, row in numbered))
    else:
        print(as_text(form), end="")


def _short(value: Any) -> str:
    return "" if value is None else f"{value:.6g}"


def _from_table(
    result: Result, source: Source, dialect: Dialect, drop_missing: bool
) -> tuple[Array, Array]:
    table, n = read_table(source, dialect, result.names or ()), len(result.gamma)
    numbered = all(name.startswith("column_") for name in result.names or ())
    if result.names and (table.has_header or (numbered and len(table.columns) != n)):
        find = selection.finder(table)
        positions = [find.one(name) for name in result.names]
        if len(set(positions)) < n:
            raise ValueError(f"{table.file} lacks a column whose name is like another's")
        columns = [table.columns[j] for j in positions]
    else:
        columns = selection.predictors(table)
        if len(columns) != n:
            raise ValueError(
                f"{table.file} has {counted(len(columns), 'column')} of numbers, but the fit had "
                f"{n}, and there are no names to match them by"
            )
        if result.names or table.has_header:
            table.note("columns were matched by position, for want of names")
    remedy = inputs.remedy_for_gaps(dialect, drop_missing)
    return selection.numbers(table, columns, dialect.missing, remedy)
