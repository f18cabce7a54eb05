"""Options that several subcommands share."""

import codecs
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sblkit.io.source import Dialect

Command = Callable[..., None]

FILE = click.Path(path_type=Path)

outputs = click.option(
    "--output",
    "-o",
    "paths",
    type=FILE,
    multiple=True,
    help="Save the result (.npz) or its coefficients (.csv, .json). May be repeated.",
)
plot = click.option("--plot", "figure", type=FILE, help="Draw a figure (.png, .pdf or .svg).")
missing = click.option(
    "--missing",
    metavar="CODE",
    multiple=True,
    help="A code for a missing value, such as -999, which implies --drop-missing; or 'none'.",
)


def printed(default: str = "table") -> Callable[[Command], Command]:
    """Add ``--format``."""
    forms = click.Choice(["table", "csv", "json"])
    return click.option(
        "--format", "form", type=forms, default=default, help=f"What to print ({default})."
    )


def table_dialect(command: Command) -> Command:
    """Add the options that say how a table is spelt, and pass them on as ``dialect``."""

    @click.option("--separator", metavar="CHAR", help="Between cells: a character, tab or space.")
    @click.option("--decimal", metavar="MARK", help="The decimal mark: . or ,")
    @click.option("--encoding", metavar="NAME", help="The text encoding, such as cp1251.")
    @click.option("--header", type=int, metavar="LINE", help="The line of names; 0 for none.")
    @functools.wraps(command)
    def with_dialect(
        separator: str | None,
        decimal: str | None,
        encoding: str | None,
        header: int | None,
        missing: tuple[str, ...] = (),
        **others: Any,
    ) -> None:
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise ValueError(f"--separator must be one character, tab or space, not {separator!r}")
        if decimal not in (None, ".", ","):
            raise ValueError(f"--decimal must be . or , but is {decimal!r}")
        try:
            encoding = encoding and codecs.lookup(encoding).name.removesuffix("-sig")
        except LookupError:
            raise ValueError(f"--encoding {encoding} is not a known encoding") from None
        command(dialect=Dialect(separator, decimal, encoding, header, missing), **others)

    return with_dialect
