"""Tell the caller how a fit is going: the callback, the progress bar and warnings."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from sblkit.api.options import Iteration, Options
from sblkit.solvers.driver import ConvergenceWarning, Outcome, S, drive

# Unlike the filters of the warnings module, this is safe to set in one thread of many.
_HELD: ContextVar[list[Warning] | None] = ContextVar("held", default=None)


@contextmanager
def progress_bar(total: int | None, label: str) -> Iterator[Callable[[int, str], None]]:
    """Show a bar on standard error, and yield a function that takes the count done and a note."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = label, BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, note: bar.update(task, completed=done, description=note)


def run_watched(
    steps: Iterator[S], max_iter: int, options: Options, describe: Callable[[int, S], Iteration]
) -> Outcome[S]:
    """Drive a solver, showing each step as ``options`` ask; ``max_iter`` is its default."""
    max_iter = options.max_iter or max_iter

    def ask(iteration: int, step: S) -> bool:
        return options.callback is not None and bool(options.callback(describe(iteration, step)))

    if not options.progress:
        return drive(steps, max_iter, ask)
    with progress_bar(None, "Fitting") as show:

        def show_and_ask(iteration: int, step: S) -> bool:
            show(iteration, f"iteration {iteration}, cost {describe(iteration, step).cost:.6g}")
            return ask(iteration, step)

        return drive(steps, max_iter, show_and_ask)


@contextmanager
def held_warnings() -> Iterator[list[Warning]]:
    """Yield a list that gathers this thread's warnings from `warn`, which are then not issued."""
    held: list[Warning] = []
    token = _HELD.set(held)
    try:
        yield held
    finally:
        _HELD.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the first line outside this package."""
    if (held := _HELD.get()) is not None:
        held.append(category(message))
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == "sblkit":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of(complaint: str | None) -> None:
    """Warn that a fit ended early, if ``complaint`` says that it did."""
    if complaint is not None:
        warn(f"The fit did not converge: {complaint}.", ConvergenceWarning)
