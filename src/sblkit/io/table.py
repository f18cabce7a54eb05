"""A table as columns of numbers, which remember the cells that were not numbers."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from sblkit.api.text import counted
from sblkit.io.layout import COMMENT_MARKS, Layout, Row, find_layout, note_skipped
from sblkit.io.names import tidy
from sblkit.io.numbers import Spelling, is_number, is_text
from sblkit.io.source import Dialect
from sblkit.linalg.dense import Array

# The layout and the decimal mark are worked out from this many cells, in at least this many rows.
SAMPLE_CELLS, SAMPLE_ROWS = 5000, 12

# Cells are turned into numbers about this many at a time, so their text is never all in memory.
CHUNK_CELLS, CHUNK_ROWS = 50_000, 256

TOTALS = frozenset(["total", "totals", "grand total", "subtotal", "summe", "gesamt"])
AVERAGES = frozenset(["sum", "mean", "average", "median"])


@dataclass(frozen=True)
class Column:
    """One column of a table.

    Attributes
    ----------
    name : str
        From the header, or ``column_3`` for the third column if that has no name.
    named : bool
    values : ndarray of shape (m,)
        NaN where the cell is missing or is in ``texts``.
    texts : dict
        The cells that are not clearly numbers, by row.
    is_index : bool
        Whether the file itself says that the column labels the rows.
    """

    name: str
    named: bool
    values: Array
    texts: dict[int, str]
    is_index: bool = False

    @property
    def is_empty(self) -> bool:
        """Whether every cell is missing."""
        return not self.texts and bool(np.isnan(self.values).all())


@dataclass(frozen=True)
class Table:
    """Columns of equal length. ``lines`` holds each row's line, or row, in the file."""

    file: str
    columns: list[Column]
    lines: Array
    has_header: bool = True
    unit: str = "line"

    def place(self, row: int, column: Column) -> str:
        """Name a cell, for a message."""
        return f"{self.file}, {self.unit} {self.lines[row]}, column {column.name!r}"

    def note(self, message: str) -> None:
        """Tell the user what was done with this table."""
        warnings.warn(f"{self.file}: {message}", stacklevel=1)


def from_rows(
    rows: Iterable[Row],
    file: str,
    dialect: Dialect,
    separator: str,
    expected: Sequence[str],
    shortcut: Callable[[int, Layout, Spelling], list[Array] | None] | None = None,
) -> Table:
    """Build a table from rows of text. ``expected`` names help to find the header.

    ``shortcut`` returns the columns below a line, as numbers or text, if they are quite regular.
    """
    filled = (row for row in rows if any(map(str.strip, row.cells)))
    sample = _first_rows(filled, dialect.header or 0)
    layout = find_layout(sample, dialect.header, expected, separator, file)
    cells = [cell for row in layout.data for cell in row.pick(layout.numeric)]
    if any(cell.endswith("%") and is_number(cell) for cell in cells):
        warnings.warn(f"{file}: read percentages as fractions, so 12% is 0.12", stacklevel=1)
    spelling = Spelling.of(cells, dialect.decimal, separator, dialect.missing)

    last = sample[-1].line
    rest = shortcut(last, layout, spelling) if shortcut else None
    if rest is not None and any(_has_summary(cells) for cells in rest if cells.dtype == object):
        rest = None
    data = _data_rows(chain(layout.data, filled if rest is None else ()), layout, separator, file)
    blocks = _blocks(data, max(CHUNK_ROWS, CHUNK_CELLS // layout.width))
    if rest is not None:
        blocks = chain(blocks, [(range(last + 1, last + 1 + len(rest[0])), rest)])

    lines: list[int] = []
    pieces: list[list[Array]] = [[] for _ in range(layout.width)]
    texts: list[dict[int, str]] = [{} for _ in range(layout.width)]
    for block_lines, block in blocks:
        for j, column in enumerate(block):
            is_read = isinstance(column, np.ndarray) and column.dtype == float
            values, odd = (column, {}) if is_read else spelling.read(column)
            pieces[j].append(values)
            texts[j].update((len(lines) + i, text) for i, text in odd.items())
        lines.extend(block_lines)
    if not lines:
        raise ValueError(f"{file} holds no rows of numbers")
    columns, gaps = _named_columns(layout.names or [], list(map(np.concatenate, pieces)), texts)
    table = Table(file, columns, np.array(lines), layout.names is not None)
    if gaps and not table.has_header:
        table.note(f"left out {counted(gaps, 'empty column')}, so the later ones are renumbered")
    return table


def _blocks(rows: Iterator[Row], size: int) -> Iterator[tuple[Sequence[int], Iterable[Any]]]:
    """Yield the lines and the columns of ``size`` rows at a time."""
    while chunk := list(islice(rows, size)):
        yield [row.line for row in chunk], zip(*(row.cells for row in chunk), strict=True)


def _as_label(cell: str) -> str:
    return cell.strip(" :").lower()


def _has_summary(cells: Array) -> bool:
    return not (TOTALS | AVERAGES).isdisjoint(map(_as_label, set(cells)))


def _first_rows(rows: Iterator[Row], header_line: int) -> list[Row]:
    sample, size = [], 0
    for row in rows:
        sample.append(row)
        size += sum(map(bool, row.cells)) * (row.line > header_line)
        if size >= SAMPLE_CELLS and len(sample) >= SAMPLE_ROWS:
            break
    return sample


def _named_columns(
    names: list[str], values: list[Array], texts: list[dict[int, str]]
) -> tuple[list[Column], int]:
    """Return the columns that have a name or any content, and how many empty ones lay between."""
    parts = zip(chain(names, repeat("")), values, texts, strict=False)
    columns = (Column(name, bool(name), numbers, text) for name, numbers, text in parts)
    kept = {j: column for j, column in enumerate(columns) if column.named or not column.is_empty}
    gaps = max(kept) - min(kept) + 1 - len(kept) if kept else 0
    numbered = enumerate(kept.values(), 1)
    return [c if c.named else replace(c, name=f"column_{j}") for j, c in numbered], gaps


def _data_rows(rows: Iterable[Row], layout: Layout, separator: str, file: str) -> Iterator[Row]:
    """Yield rows of equal width, less comments, repeated headers and totals."""
    width, probe = layout.width, min(layout.numeric, default=0)
    label = min(set(range(width)) - set(layout.numeric), default=0)
    skipped: list[Row] = []
    # "Average" may be a category. It labels a summary only if it is new and no data follows.
    held: list[Row] = []
    is_category = False
    for row in rows:
        is_plain = len(row.cells) == width and is_number(row.cells[probe])
        if not is_plain and _is_remark(row, layout):
            skipped.append(row)
            continue
        row = _padded(row, width, separator, file)
        word = _as_label(row.cells[label if is_plain else probe])
        if word in TOTALS:
            skipped.append(row)
        elif word in AVERAGES and not is_category:
            held.append(row)
        else:
            is_category = is_category or bool(held)
            yield from held
            held.clear()
            yield row
    note_skipped(file, sorted(skipped + held), "as a remark or a summary")


def _padded(row: Row, width: int, separator: str, file: str) -> Row:
    if len(row.cells) == width:
        return row
    # Where white space separates cells, there is no telling which one is missing.
    if separator == " " or any(map(str.strip, row.cells[width:])):
        raise ValueError(
            f"{file}, line {row.line} has {counted(len(row.cells), 'cell')} where "
            f"{width} are expected: {row.excerpt()}"
        )
    return Row(row.line, [*row.cells, *[""] * width][:width])


def _is_remark(row: Row, layout: Layout) -> bool:
    first = row.cells[0].strip()
    if list(map(tidy, row.cells)) == layout.names:
        return True
    if first.startswith(COMMENT_MARKS) and is_text(first) and layout.numeric[:1] == [0]:
        return True
    # With one column of numbers, a word is more likely a mistyped value than a remark.
    cells = row.pick(layout.numeric)
    is_wordy = len(layout.numeric) > 1 and (not cells or any(map(is_text, cells)))
    return is_wordy and not any(map(is_number, cells))
