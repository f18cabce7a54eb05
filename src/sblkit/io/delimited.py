"""Tables as text: separated by commas, semicolons, tabs, bars or white space."""

import csv
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from statistics import mode

import numpy as np

from sblkit.io.layout import Layout, Row
from sblkit.io.numbers import Spelling, is_number
from sblkit.io.source import Dialect, Source
from sblkit.io.table import Table, from_rows
from sblkit.linalg.dense import Array

# In order of preference when they explain a file equally well. " " stands for any white space.
SEPARATORS = ("\t", ";", "|", ",", " ")
ONE_COLUMN = "\x1f"

# What editors and spreadsheets write. With more code pages, short files are often misjudged.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]

# The separator is judged on this many lines from each end of the file, cut to this length.
SAMPLE_LINES, SAMPLE_LENGTH = 15, 500


def read_delimited(source: Source, dialect: Dialect, expected: Sequence[str]) -> Table:
    """Read a table from a text file."""
    file = str(source.path)
    lines = io.StringIO(_decode(source, dialect.encoding), newline=None).readlines()
    separator = dialect.separator or _find_separator(lines, dialect.decimal, file)
    shortcut = partial(_regular_columns, lines, separator)
    return from_rows(_rows(lines, separator, file), file, dialect, separator, expected, shortcut)


def _regular_columns(
    lines: list[str], separator: str, after: int, layout: Layout, spelling: Spelling
) -> list[Array] | None:
    """Read the lines ``after`` one with NumPy, which is much faster but allows no irregularity."""
    lines, has_commas = lines[after:], spelling.mark == ","
    while lines and lines[-1].isspace():
        lines.pop()
    if not lines or not (spelling.trust_points or (has_commas and separator != ",")):
        return None
    numeric = set(layout.numeric)
    try:
        records = np.loadtxt(
            map(_swap_marks, lines) if has_commas else lines,
            [(str(j), float if j in numeric else object) for j in range(layout.width)],
            delimiter=separator.strip(" ") or None,
            comments=None,
            quotechar='"',
            ndmin=1,
        )
    except ValueError:
        return None
    # An empty line, or a line break within quotes, would put later line numbers out.
    if len(records) != len(lines):
        return None
    columns = [records[str(j)] for j in range(layout.width)]
    for j in set(range(layout.width)) - numeric if has_commas else ():
        columns[j][:] = list(map(_swap_marks, columns[j]))
    return columns


def _swap_marks(text: str) -> str:
    return text.replace(".", "\0").replace(",", ".").replace("\0", ",")


def _decode(source: Source, encoding: str | None) -> str:
    import charset_normalizer

    source.limit_text(source.path.stat().st_size)
    # No threshold: rows of digits and punctuation look like noise to a test made for prose.
    match = charset_normalizer.from_bytes(
        source.path.read_bytes(), threshold=1e9, cp_isolation=[encoding] if encoding else ENCODINGS
    ).best()
    if match is None or "\0" in str(match):
        raise ValueError(
            f"{source.path} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}; "
            "name its --encoding, or give it the extension of its format"
        )
    if match.encoding == "cp1252" and not encoding:
        warnings.warn(
            f"{source.path}: read as Windows-1252; if names look wrong, pass --encoding",
            stacklevel=1,
        )
    return str(match).removeprefix("\ufeff").removesuffix("\x1a")


def _reader(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == " ":
        lines = (" ".join(line.split()) + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _rows(lines: list[str], separator: str, file: str) -> Iterator[Row]:
    if not any('"' in line for line in lines):
        # Twice as fast as the csv module, which is needed only for quotes.
        for number, line in enumerate(lines, 1):
            yield Row(number, line.rstrip("\n").split(None if separator == " " else separator))
        return
    reader, start = _reader(lines, separator), 1
    try:
        for cells in reader:
            end = reader.line_num  # type: ignore[attr-defined]
            if end > start and any(_swallowed_a_row(cell, cells, separator) for cell in cells):
                raise csv.Error
            yield Row(start, cells)
            start = end + 1
    except csv.Error:
        raise ValueError(f"{file}, line {start} has a quotation mark that is not closed") from None


def _swallowed_a_row(cell: str, cells: list[str], separator: str) -> bool:
    return "\n" in cell and cell.count(separator) >= max(len(cells) - 1, separator == " ")


def _find_separator(lines: list[str], decimal: str | None, file: str) -> str:
    """Return the separator that leaves the fewest characters outside numbers."""
    filled = [line for line in lines if not line.isspace()]
    sample = filled[:SAMPLE_LINES] + filled[SAMPLE_LINES:][-SAMPLE_LINES:]
    sample = [line[:SAMPLE_LENGTH].strip("\n") for line in sample]
    visible = [s for s in SEPARATORS[:-1] if 3 * sum(s in line for line in sample) > len(sample)]

    def misfit(separator: str) -> tuple[int, int]:
        unexplained, widths = 0, []
        for cells in (next(_reader([line], separator), []) for line in sample):
            texts = [cell for cell in cells if not is_number(cell)]
            # Spaces within a label, as in "Item 12", do not outvote a visible separator.
            spoilt = cells if texts and visible and separator == " " else texts
            unexplained += len("".join("".join(spoilt).split()))
            widths.append(len(cells))
        return unexplained, len(widths) - widths.count(mode(widths or [0]))

    misfits = {separator: misfit(separator) for separator in (*visible, " ", ONE_COLUMN)}
    best = min(misfits, key=misfits.__getitem__)
    if best == "," and misfits[","] == misfits[ONE_COLUMN] and '"' not in sample[-1]:
        if decimal is None:
            raise ValueError(
                f"{file} has lines like {sample[-1]!r}, which may be one number or two; "
                "pass --decimal , or --decimal ."
            )
        return ONE_COLUMN if decimal == "," else ","
    return best
