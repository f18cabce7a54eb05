"""What the user sees: tables on standard output; notes, errors and progress on standard error."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sblkit.api.text import printable

# Work that ends within this many seconds shows no progress bar.
PATIENCE = 0.7

# Output that goes to a file or a pipe is never wrapped.
UNLIMITED_WIDTH = 100_000


def say(kind: str, message: str) -> None:
    """Write one line to standard error."""
    print(f"{kind}: {printable(message)}", file=sys.stderr)


def explain(error: Exception) -> str:
    """Return the sentence that tells the user of ``error``."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"there is not enough memory. {error}"
    return str(error)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column names its rows. No cell is read as markup."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(Text(title), justify="right" if position else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH).print(table)


@contextmanager
def working(label: str, progress: bool = True) -> Iterator[Callable[[str], None]]:
    """Run one stage of a command, and yield a function that takes news of its progress.

    Warnings are shown as notes once the stage has succeeded, so a failure is a single line.
    """
    bar = _delayed_bar(label) if progress and sys.stderr.isatty() else _no_bar()
    with warnings.catch_warnings(record=True) as caught, bar as update:
        warnings.simplefilter("always", UserWarning)
        yield update
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        say("note", message)


@contextmanager
def _no_bar() -> Iterator[Callable[[str], None]]:
    yield lambda news: None


@contextmanager
def _delayed_bar(label: str) -> Iterator[Callable[[str], None]]:
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = label, BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("", total=None)
    timer = threading.Timer(PATIENCE, bar.start)
    timer.start()
    try:
        yield lambda news: bar.update(task, description=news)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
