"""Turn the files named on the command line into the arguments of a fit."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sblkit.api.text import counted
from sblkit.io import selection
from sblkit.io.files import WORKBOOK_SUFFIXES, holds_arrays, read_array, read_table
from sblkit.io.source import Dialect, Source


class Data(NamedTuple):
    """What to fit, and a line that describes it."""

    A: Any
    y: Any
    names: tuple[str, ...] | None
    description: str


def remedy_for_gaps(dialect: Dialect, drop_missing: bool) -> str | None:
    """Return what to suggest for a missing value, or None if its row is to be left out."""
    has_codes = any(code != "none" for code in dialect.missing)
    return None if drop_missing or has_codes else "pass --drop-missing to leave such rows out"


def from_table(
    source: Source,
    target: str,
    dialect: Dialect,
    only: Sequence[str],
    exclude: Sequence[str],
    drop_missing: bool,
) -> Data:
    """Take y from the column ``target`` of a table, and A from the other columns."""
    if holds_arrays(source):
        raise ValueError(
            f"--target needs a table, but {source.path} holds arrays; name two files or "
            "variables, as in: sblkit fit data.mat:A data.mat:y"
        )
    if source.part and source.suffix not in WORKBOOK_SUFFIXES:
        raise ValueError(f"leave out ':{source.part}', and choose columns with --columns")
    table = read_table(source, dialect, [target])
    if not table.has_header:
        table.note(f"no header, so the columns are column_1 to column_{len(table.columns)}")
    position = selection.finder(table).one(target)
    columns = [*selection.predictors(table, [position], only, exclude), table.columns[position]]
    remedy = remedy_for_gaps(dialect, drop_missing)
    values, _ = selection.numbers(table, columns, dialect.missing, remedy)
    *names, name = (column.name for column in columns)
    sizes = f"{counted(len(names), 'column')} and {counted(len(values), 'row')}"
    return Data(values[:, :-1], values[:, -1], tuple(names), f"Fitted {name} to {sizes}.")


def matrix(
    source: Source, dialect: Dialect, only: Sequence[str] = (), exclude: Sequence[str] = ()
) -> tuple[Any, tuple[str, ...] | None]:
    """Return an array, or a table's numbers and the names of its columns."""
    if holds_arrays(source):
        if only or exclude:
            raise ValueError(f"--columns and --exclude need a table, but {source} is an array")
        if set(dialect.missing) - {"none"}:
            raise ValueError(f"--missing needs a table, but {source} is an array")
        return read_array(source), None
    if source.part and source.suffix not in WORKBOOK_SUFFIXES:
        only = [source.part]
    table = read_table(source, dialect, only)
    columns = selection.predictors(table, (), only, exclude)
    remedy = "fill it in, or remove that row from every file"
    values, _ = selection.numbers(table, columns, dialect.missing, remedy)
    return values, tuple(column.name for column in columns) if table.has_header else None


def dense_array(source: Source, dialect: Dialect) -> Any:
    """Return a dense array in which a single row or column is a vector."""
    values = matrix(source, dialect)[0]
    values = values.toarray() if hasattr(values, "toarray") else values
    return values.ravel() if values.ndim == 2 and 1 in values.shape else values


def from_pair(
    sources: tuple[Source, Source],
    dialect: Dialect,
    only: Sequence[str],
    exclude: Sequence[str],
    transposed: tuple[bool, bool],
) -> Data:
    """Take A and y from a file each."""
    first, second = sources
    A, names = matrix(first, dialect, only, exclude)
    y = dense_array(second, dialect)
    is_one_table = first.path.samefile(second.path) and not holds_arrays(first)
    if first == second or (is_one_table and y.shape == (len(A),) and (y == A.T).all(1).any()):
        raise ValueError(f"A would include y, as both come from {first.path}; use --target")
    if transposed[0]:
        A, names = A.T, None
    y = y.T if transposed[1] else y
    A = A.reshape(-1, 1) if A.ndim == 1 else A
    if A.ndim != 2 or y.ndim not in (1, 2):
        raise ValueError(
            f"A must be a matrix and y a vector or matrix, but {first} has shape {A.shape} and "
            f"{second} has shape {y.shape}"
        )
    m, n = A.shape
    if len(y) != m:
        hint = _hint(A.shape, y.shape, all(map(holds_arrays, sources)))
        raise ValueError(f"A ({first}) is {m} x {n}, but y ({second}) has {len(y)} rows{hint}")
    if n == 1 and y.ndim == 2:
        warnings.warn(f"A ({first}) has one column and y has many; are they swapped?", stacklevel=1)
    vectors = counted(int(np.prod(y.shape[1:])), "vector")
    return Data(A, y, names, f"Fitted {vectors} to a {m} x {n} matrix.")


def _hint(of_A: tuple[int, ...], of_y: tuple[int, ...], are_arrays: bool) -> str:
    """Guess why A and y differ in their number of rows."""
    if of_y[1:] == of_A[:1]:
        return "; pass --transpose-y if its vectors are rows"
    if of_y[0] == of_A[1]:
        return "; pass --transpose-a if A is stored transposed"
    if abs(of_y[0] - of_A[0]) == 1 and not are_arrays:
        return "; if a header was taken for data, or the reverse, pass --header 1 or --header 0"
    return ""
