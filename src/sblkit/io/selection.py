"""Choose the columns and rows of a table that go into a fit, and say what was left out."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sblkit.api.text import counted, listing
from sblkit.io.names import Finder, fold
from sblkit.io.numbers import is_number, readings
from sblkit.io.table import Column, Table
from sblkit.linalg.dense import Array

# What pandas, R and people call a column that only numbers the rows, after `fold`.
_INDEX_NAME = re.compile(r"unnamed:_\d+|\.\.\.1|row_?names|row|index|idx|id|no\.|nr\.?|")

# A column with such a name holds dates if its values lie within one of these ranges: a
# spreadsheet's days, MATLAB's days, yyyymmdd, and Unix time in seconds or finer.
_DATE_NAME = re.compile(r"(.*_)?(date|datum|date_?time|time_?stamp)(_.*)?")
DATE_RANGES = ((1e4, 8e4), (6.9e5, 7.7e5), (1.9e7, 2.1e7), (1e8, 5e18))

# Under any other name, only whole numbers within about 2000 to 2040 are suspect.
RECENT_DATES = ((36_500, 51_200), (730_400, 745_100), (2e7, 2.04e7), (9.4e8, 2.2e9))

_QUANTITY = re.compile(r"[<>~≈≤≥]? ?(?P<number>[-+]?\d[\d.,]*) ?[^\d\s:/-]{0,6}(/[^\d\s]+)?")

# Instruments mark gaps with values like -200, -999 or 9999. Such a value is suspect when it lies
# farther from the rest than these span, and they are varied enough to show their range.
_NINES = (99, 999, 9999, 99999, 999999)
VARIED = 10


def finder(table: Table) -> Finder:
    """Return a way to look up the table's columns."""
    return Finder([column.name for column in table.columns], table.file)


def predictors(
    table: Table, taken: Sequence[int] = (), only: Sequence[str] = (), exclude: Sequence[str] = ()
) -> list[Column]:
    """Return the columns in ``only``, or else those that hold data, less ``exclude``."""
    find = finder(table)
    wanted = find.every(only) if only else set(range(len(table.columns)))
    columns = [table.columns[j] for j in sorted(wanted - find.every(exclude) - set(taken))]
    if not only:
        columns = _holding_data(table, columns)
    if not columns:
        raise ValueError(f"{table.file} has no columns of numbers left to use")
    name, copies = Counter(column.name for column in columns).most_common(1)[0]
    if copies > 1:
        raise ValueError(f"{table.file} has {copies} columns named {name!r}; rename them")
    return columns


def _holding_data(table: Table, columns: list[Column]) -> list[Column]:
    kept, left_out = [], []
    for column in columns:
        if reason := _reason_to_leave_out(table, column):
            left_out.append(f"{column.name!r} ({reason})")
            continue
        if table.has_header and not column.named:
            row = int(np.isnan(column.values).argmin())
            raise ValueError(
                f"{table.place(row, column)} holds a number, but the header gives that column no "
                f"name; name it, or pass --exclude {column.name}"
            )
        if (doubt := _doubt(column.values)) and len(table.columns) > 1:
            table.note(f"{column.name!r} {doubt} but is used; --exclude would leave it out")
        kept.append(column)
    if left_out:
        table.note(f"left out {listing(left_out)}")
    return kept


def _reason_to_leave_out(table: Table, column: Column) -> str | None:
    values = column.values
    if column.is_empty:
        return "empty"
    if column.is_index or (table.has_header and not column.named and column is table.columns[0]):
        return "row labels"
    if np.isnan(values).all():
        example = next(iter(column.texts.values()))
        # A column of "12 kg" is data, and a fit without it would be the wrong fit.
        quantity = _QUANTITY.fullmatch(example)
        if not is_number(quantity["number"] if quantity else example):
            return f"text or dates, such as {example[:30]!r}"
    elif _DATE_NAME.fullmatch(fold(column.name)):
        low, high = np.nanmin(values.real), np.nanmax(values.real)
        if any(first <= low and high <= last for first, last in DATE_RANGES):
            return "dates stored as numbers"
    elif _INDEX_NAME.fullmatch(fold(column.name)):
        is_whole = bool((values == values.round()).all())
        if is_whole and len(np.unique(values)) == len(values):
            return "row numbers"
    return None


def _doubt(values: Array) -> str | None:
    """Return why a column may not be data, whatever its name."""
    if len(values) <= 3 or not (values == values.round()).all():
        return None
    if values[0] in (0, 1) and (np.diff(values) == 1).all():
        return "counts the rows"
    low, high = values.real.min(), values.real.max()
    is_recent = any(first <= low < high <= last for first, last in RECENT_DATES)
    return "looks like dates stored as numbers" if is_recent else None


def numbers(
    table: Table, columns: list[Column], codes: Sequence[str], remedy: str | None
) -> tuple[Array, Array]:
    """Return the complete rows of ``columns`` as a matrix, and which rows those are.

    ``codes`` stand for missing values; if there are none, values that look like such codes are
    refused. A missing value is an error that suggests ``remedy``, unless that is None.
    """
    for column in columns:
        _require_numbers(table, column)
    matrix = np.array([column.values for column in columns]).T
    known = [value for code in codes for value in set(readings(code).values())]
    missing = np.isnan(matrix) | np.isin(matrix, known)
    complete = ~missing.any(1)
    if remedy is not None and not complete.all():
        row, j = np.argwhere(missing)[0].tolist()
        raise ValueError(
            f"{table.place(row, columns[j])} has no value "
            f"({counted(int((~complete).sum()), 'row')} of {len(matrix)} incomplete); {remedy}"
        )
    if not codes:
        for column in columns:
            _refuse_codes(table, column)
    if complete.all():
        return matrix, complete
    gaps = missing.sum(0)
    worst = f"{columns[gaps.argmax()].name!r} lacks {gaps.max()}"
    if not complete.any():
        raise ValueError(f"every row of {table.file} has a missing value; {worst}")
    table.note(f"left out {(~complete).sum()} of {len(matrix)} rows for missing values; {worst}")
    return matrix[complete], complete


def _require_numbers(table: Table, column: Column) -> None:
    for row, text in column.texts.items():
        if is_number(text):
            raise ValueError(
                f"{table.place(row, column)} holds {text!r}, whose decimal mark is unclear; "
                "pass --decimal . or --decimal ,"
            )
        raise ValueError(
            f"{table.place(row, column)} holds {text[:40]!r}, which is not a number; correct it, "
            "or leave the column out"
        )
    if (infinite := np.isinf(column.values)).any():
        raise ValueError(f"{table.place(int(infinite.argmax()), column)} is infinite")


def _refuse_codes(table: Table, column: Column) -> None:
    values = column.values.real
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    for code in (low, high):
        is_nines = abs(code) in _NINES
        if not (is_nines or (code == low <= -9 and code.is_integer())):
            continue
        marked = values == code
        rest = np.unique(values[~marked & ~np.isnan(values)])
        stands_apart = len(rest) >= VARIED and np.abs(rest - code).min() > np.ptp(rest)
        if stands_apart and (is_nines or marked.sum() > 1):
            raise ValueError(
                f"{table.place(int(marked.argmax()), column)} holds {code:g}, which looks like a "
                f"code for a missing value ({counted(int(marked.sum()), 'row')}); pass "
                f"--missing={code:g} if it is, or --missing=none if it is real"
            )
