"""The ``sblkit`` command: one module for each subcommand."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from sblkit import __version__
from sblkit.cli import console, demo, doa, fit, predict, show

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (fit.fit, predict.predict, show.show, doa.doa, demo.demo):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sblkit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Sparse Bayesian learning: sparse solutions with error bars and nothing to tune."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command and exit: with 0, with 1 for bad input, or with 2 for a bad command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not cost the user a finished fit.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="sblkit")
    except (ValueError, OSError, ImportError, MemoryError) as error:
        console.say("error", console.explain(error))
        sys.exit(1)
