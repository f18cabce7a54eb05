"""Find the header and the data among the first rows of a table."""

import warnings
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from sblkit.io.names import fold, tidy
from sblkit.io.numbers import is_number, is_text

COMMENT_MARKS = ("#", "%", "//")


class Row(NamedTuple):
    """The cells of one row, and its line in the file."""

    line: int
    cells: Sequence[str]

    def pick(self, columns: list[int]) -> list[str]:
        """Return the cells in those of ``columns`` that the row reaches."""
        return [self.cells[j] for j in columns if j < len(self.cells)]

    def excerpt(self) -> str:
        """Return the start of the row, for a message."""
        text = " ".join(" ".join(self.cells).split())
        return repr(text if len(text) <= 40 else text[:37] + "...")


class Layout(NamedTuple):
    """The names (None without a header), the columns that hold numbers, and the rows of data."""

    names: list[str] | None
    numeric: list[int]
    data: list[Row]
    width: int


def find_layout(
    rows: list[Row], header_line: int | None, expected: Sequence[str], separator: str, file: str
) -> Layout:
    """Divide ``rows`` into titles, a header and data. The header may hold ``expected`` names."""
    body = [row for row in rows if row.line > (header_line or 0) and any(map(is_number, row.cells))]
    if not body:
        raise ValueError(f"{file} holds no rows of numbers")
    # The later rows cannot be titles.
    body = body[len(body) // 2 :]
    width = mode(len(row.cells) for row in reversed(body))
    numeric = [j for j in range(width) if _mostly_numbers(body, j)]

    if header_line is None:
        header = _find_header(rows, numeric, width, separator, expected, file)
    else:
        header = next((row for row in rows if row.line == header_line), None)
        if header is None and header_line:
            raise ValueError(f"--header {header_line} points at an empty line of {file}")
    below = (row for row in rows if header is None or row.line > header.line)
    first = next((row for row in below if _is_data(row.pick(numeric), header)), body[0])
    skipped = [row for row in rows if row.line < first.line and row is not header]
    note_skipped(file, skipped, "above the data")
    data = [row for row in rows if row.line >= first.line]
    if header is None:
        return Layout(None, numeric, data, width)
    names = _names(header, data, width, separator)
    return Layout(names, numeric, data, max(width, len(names)))


def note_skipped(file: str, rows: list[Row], reason: str) -> None:
    """Tell the user of ``rows`` that were not taken as data."""
    if rows:
        first = f"line {rows[0].line} ({rows[0].excerpt()})"
        more = f" and {len(rows) - 1} more" if len(rows) > 1 else ""
        warnings.warn(f"{file}: skipped {first}{more}, {reason}", stacklevel=1)


def _mostly_numbers(rows: list[Row], column: int) -> bool:
    cells = [row.cells[column] for row in rows if column < len(row.cells)]
    numbers = sum(map(is_number, cells))
    return numbers == len(cells) or numbers >= max(1, sum(map(is_text, cells)))


def _is_data(cells: list[str], header: Row | None) -> bool:
    numbers, texts = sum(map(is_number, cells)), sum(map(is_text, cells))
    # Under a header, only a row without numbers (one of units, say) is not yet data.
    return not texts or numbers > (texts if header is None else 0)


def _find_header(
    rows: list[Row],
    numeric: list[int],
    width: int,
    separator: str,
    expected: Sequence[str],
    file: str,
) -> Row | None:
    """Return the best row of names that stands above the first full row of numbers."""
    wanted = set(map(fold, expected))
    candidates: list[Row] = []
    for position, row in enumerate(rows):
        cells = row.pick(numeric)
        numbers, texts = sum(map(is_number, cells)), sum(map(is_text, cells))
        if 2 * numbers > len(numeric):
            if not candidates and (texts or _numbers_the_columns(rows[position:], numeric)):
                warnings.warn(
                    f"{file}: took line {row.line} ({row.excerpt()}) as the header; if it is "
                    "data, pass --header 0",
                    stacklevel=1,
                )
                return row
            break
        # A comment is a header only if it has a name for each column.
        names = _uncommented(row, width)
        is_prose = names[0] in COMMENT_MARKS and separator == " "
        is_prose |= row.cells[0].startswith(COMMENT_MARKS) and len(names) != width
        if texts and 2 * (numbers + texts) >= len(numeric) and not is_prose:
            candidates.append(row)

    def merit(row: Row) -> tuple[int, int, int]:
        names = set(map(fold, row.cells))
        return len(names & wanted), len(set(map(fold, row.pick(numeric))) - {""}), row.line

    best = max(candidates, key=merit, default=None)
    is_title = best and len(numeric) > 1 and sum(map(bool, map(tidy, best.cells))) == 1
    return None if is_title and best and best.cells[0].strip() else best


def _numbers_the_columns(rows: list[Row], numeric: list[int]) -> bool:
    """Return whether the first row reads 0, 1, 2, ... above rows that are not whole numbers."""
    cells = [cell.strip() for cell in rows[0].pick(numeric)]
    has_index = not cells[0]
    cells = cells[has_index:]
    if cells != [str(j) for j in range(len(cells))] or len(rows) < 2:
        return False
    whole = all(cell.strip().lstrip("-").isdigit() for cell in rows[1].pick(numeric))
    return has_index or (len(cells) > 1 and not whole)


def _uncommented(header: Row, width: int) -> list[str]:
    """Return the names in a header, which NumPy writes as a comment."""
    first, *rest = map(tidy, header.cells)
    if first in COMMENT_MARKS and len(rest) == width:
        return rest
    return [first.removeprefix("# "), *rest]


def _names(header: Row, data: list[Row], width: int, separator: str) -> list[str]:
    names = _uncommented(header, width)
    if len(names) == width - 1 and separator != "," and any(r.cells[-1].strip() for r in data):
        # R's write.table leaves out the cell above its row names.
        labels = [row.cells[0].strip() for row in data]
        if len(set(labels)) == len(labels) and all(x.isdigit() or is_text(x) for x in labels):
            return ["", *names]
    return names
