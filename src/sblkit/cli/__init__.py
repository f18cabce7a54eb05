"""The ``sblkit`` command: one module for each subcommand."""

import io
import sys
from collections.abc import Sequence

import click

from sblkit import __version__
from sblkit.cli import console, demo, doa, fit, predict, show


@click.group(
    commands=[fit.fit, predict.predict, show.show, doa.doa, demo.demo],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def app() -> None:
    """Sparse Bayesian learning: sparse solutions with error bars and nothing to tune."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command and exit: with 0, with 1 for bad input, or with 2 for a bad command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not cost the user a finished fit.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        app.main(arguments or ["--help"], "sblkit", standalone_mode=False)
    except click.ClickException as error:
        console.say("error", error.format_message())
        sys.exit(error.exit_code)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        console.say("error", console.explain(error))
        sys.exit(1)
    except click.Abort:
        sys.exit(130)  # What shells report for Ctrl-C.
    sys.exit(0)
