"""Users' text in messages, tables and plots."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# A message lists this many names at most.
LONGEST_LIST = 30


def printable(text: str) -> str:
    """Return ``text`` on one line, with the characters that would steer a terminal spelt out."""
    return "".join(
        " " if letter.isspace() else ascii(letter)[1:-1] if _is_control(letter) else letter
        for letter in text
    )


def _is_control(letter: str) -> bool:
    reorders = unicodedata.bidirectional(letter) in ("LRO", "RLO", "LRE", "RLE", "LRI", "RLI")
    return reorders or unicodedata.category(letter) in ("Cc", "Cs")


def listing(items: Sequence[str]) -> str:
    """Join ``items`` with commas, leaving out the middle of a long list."""
    if len(items) > LONGEST_LIST:
        half = LONGEST_LIST // 2
        items = [*items[:half], f"... ({len(items) - 2 * half} more)", *items[-half:]]
    return ", ".join(items)


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "2 rows"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def describe(shape: tuple[int, ...]) -> str:
    """Return a shape as "3 x 4"."""
    return " x ".join(map(str, shape)) or "1"


def table(title: str, columns: Mapping[str, tuple[Iterable[Any], str]]) -> str:
    """Return ``title`` over a table, given the values and the format of each column."""
    cells = [[name, *(format(v, spec) for v in values)] for name, (values, spec) in columns.items()]
    aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    return "\n".join([title, *map("  ".join, zip(*aligned, strict=True))])
