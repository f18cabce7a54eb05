"""Options that several subcommands share."""

import codecs
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from sblkit.io.source import Dialect


class Format(StrEnum):
    """What is written to standard output."""

    TABLE = "table"
    CSV = "csv"
    JSON = "json"


Printed = Annotated[Format, Option("--format", help="What to print on standard output.")]
Outputs = Annotated[
    list[Path] | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Save the result (.npz) or its coefficients (.csv, .json). May be repeated.",
    ),
]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw a figure (.png, .pdf or .svg).")]
Progress = Annotated[bool, Option(help="Show a bar during long work, in a terminal.")]

Separator = Annotated[
    str | None, Option(metavar="CHAR", help="What separates cells: a character, tab or space.")
]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, such as cp1251.")]
Header = Annotated[
    int | None, Option(min=0, metavar="LINE", help="The line with the names; 0 if there is none.")
]
Missing = Annotated[
    list[str] | None,
    Option(
        metavar="CODE",
        help="A code for a missing value, such as -999, or 'none'. Implies --drop-missing.",
    ),
]
DropMissing = Annotated[bool, Option("--drop-missing", help="Leave out rows with missing values.")]


def dialect_of(
    separator: str | None,
    decimal: str | None,
    encoding: str | None,
    header: int | None,
    missing: list[str] | None,
) -> Dialect:
    """Check what the user said about the spelling of a table."""
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator must be one character, tab or space, not {separator!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be . or , but is {decimal!r}")
    try:
        encoding = encoding and codecs.lookup(encoding).name.removesuffix("-sig")
    except LookupError:
        raise ValueError(f"--encoding {encoding} is not a known encoding") from None
    return Dialect(separator, decimal, encoding, header, tuple(missing or ()))
