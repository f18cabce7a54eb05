"""Parquet tables."""

from typing import Any

import numpy as np

from sblkit.api.extras import require
from sblkit.io.names import tidy
from sblkit.io.numbers import Spelling
from sblkit.io.source import Dialect, Source
from sblkit.io.table import SAMPLE_CELLS, Column, Table
from sblkit.linalg.dense import Array


def read_parquet(source: Source, dialect: Dialect) -> Table:
    """Read a Parquet file."""
    parquet = require("pyarrow.parquet", "files", "Reading Parquet files")
    with source.parsed_as("a Parquet file"), source.path.open("rb") as file:
        stored = parquet.ParquetFile(file).read()
        index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
        columns = [
            Column(tidy(name), True, *_values(values, dialect), is_index=name in index)
            for name, values in zip(stored.column_names, stored.columns, strict=True)
        ]
    if not stored.num_rows:
        raise ValueError(f"{source.path} holds no rows")
    return Table(str(source.path), columns, np.arange(1, stored.num_rows + 1), unit="row")


def _values(column: Any, dialect: Dialect) -> tuple[Array, dict[int, str]]:
    from pyarrow import types

    kinds = types.is_integer, types.is_floating, types.is_boolean, types.is_decimal
    if any(is_kind(column.type) for is_kind in kinds):
        return column.cast("float64", safe=False).to_numpy(), {}
    if types.is_temporal(column.type) and not types.is_duration(column.type):
        column = column.cast("string")
    cells = ["" if value is None else str(value) for value in column.to_pylist()]
    return Spelling.of(cells[:SAMPLE_CELLS], dialect.decimal, "", dialect.missing).read(cells)
