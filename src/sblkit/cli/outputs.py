"""The files that a command writes. They are checked before the work begins."""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from sblkit.api.atomic import destination, replacing
from sblkit.io.source import Source

FIGURE_SUFFIXES = (".png", ".pdf", ".svg")
FIGURE_INCHES, FIGURE_DPI = (7.0, 4.5), 150


def check(
    paths: Sequence[Path], suffixes: Sequence[str], figure: Path | None, inputs: Iterable[Source]
) -> None:
    """Refuse outputs that cannot be written, or that would replace an input."""
    wanted = [(path, suffixes) for path in paths]
    if figure is not None:
        import_module("sblkit.plot")
        wanted.append((figure, FIGURE_SUFFIXES))
    read = [source.path for source in inputs]
    for path, allowed in wanted:
        if path.suffix.lower() not in allowed:
            raise ValueError(f"cannot write {path}: its name must end in {' or '.join(allowed)}")
        if destination(path).exists() and any(map(path.samefile, read)):
            raise ValueError(f"cannot write {path}: it is one of the inputs")


def write_text(path: Path, as_text: Callable[[str], str]) -> None:
    """Write ``as_text("csv")`` or ``as_text("json")``, as the name of the file asks."""
    form = path.suffix[1:].lower()
    text = as_text(form)
    # Excel reads UTF-8 only behind a byte-order mark.
    marked = form == "csv" and not text.isascii()
    with replacing(path) as file:
        file.write(text.encode("utf-8-sig" if marked else "utf-8", "backslashreplace"))


def write_figure(path: Path, draw: Callable[[Any, Any], Any], subject: Any) -> None:
    """Save what ``draw(subject, axes)`` draws, without opening a window."""
    from matplotlib.figure import Figure

    figure = Figure(FIGURE_INCHES, FIGURE_DPI, layout="constrained")
    draw(subject, figure.subplots())
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
