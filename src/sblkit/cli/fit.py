"""``sblkit fit``."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import sblkit
from sblkit.api.options import PRIORS, SOLVER_NAMES, Options
from sblkit.api.text import printable
from sblkit.cli import console, inputs, options, outputs, show
from sblkit.io.source import Dialect, Source


@click.command()
@click.argument("a")
@click.argument("y", required=False)
@click.option("--target", "-t", metavar="NAME", help="The column of a table to predict.")
@click.option("--columns", "only", metavar="NAMES", multiple=True, help="Use only a,b or 'x_*'.")
@click.option("--exclude", "-x", metavar="NAMES", multiple=True, help="Leave out these columns.")
@options.outputs
@options.plot
@options.printed()
@click.option("--intercept/--no-intercept", default=None, help="The default is on with --target.")
@click.option("--noise-variance", metavar="NUMBER|FILE", help="Known noise; or per-row, to learn.")
@click.option("--prior", type=click.Choice(PRIORS), default="auto", help="flat is classical SBL.")
@click.option("--solver", type=click.Choice(SOLVER_NAMES), default="auto", help="The algorithm.")
@click.option("--groups", metavar="SIZE|FILE", help="A block size, or a number for each column.")
@click.option("--correlation", metavar="block|time", help="Learn it in groups, or across vectors.")
@click.option("--init", metavar="FILE", help="Start from a saved result, or a vector of gammas.")
@click.option("--tol", type=float, help="The relative error allowed in the optimality conditions.")
@click.option("--max-iter", type=int, help="Stop after this many iterations.")
@click.option("--random-state", type=int, help="Seeds the matrix-free solver.")
@click.option("--transpose-a", is_flag=True, help="A is stored transposed.")
@click.option("--transpose-y", is_flag=True, help="Each row of Y is a vector.")
@click.option("--progress/--no-progress", default=True, help="A bar for long work, in a terminal.")
@click.option("--drop-missing", is_flag=True, help="Leave out rows with missing values.")
@options.missing
@options.table_dialect
def fit(
    a: str,
    y: str | None,
    target: str | None,
    only: Sequence[str],
    exclude: Sequence[str],
    paths: Sequence[Path],
    figure: Path | None,
    form: str,
    transpose_a: bool,
    transpose_y: bool,
    progress: bool,
    drop_missing: bool,
    dialect: Dialect,
    **keywords: Any,
) -> None:
    """Find a sparse x, with error bars, such that y = A x + noise.

    A and Y are files, or variables in them. With --target, both come from one table.

    \b
      sblkit fit A.npy y.npy
      sblkit fit data.mat:Phi data.mat:t -o result.npz
      sblkit fit table.csv --target price --exclude id --plot terms.png
    """
    sources, transposed = (Source.parse(a), Source.parse(y or a)), (transpose_a, transpose_y)
    if (y is None) == (target is None):
        raise ValueError(_how_to_name_y(sources[0]))
    if target is not None and any(transposed):
        raise ValueError("--transpose-a and --transpose-y do not apply with --target")
    keywords |= {
        "intercept": bool(target) if keywords["intercept"] is None else keywords["intercept"],
        "noise_variance": _number_or_file("--noise-variance", keywords["noise_variance"], float),
        "groups": _number_or_file("--groups", keywords["groups"], int),
        "init": Source.parse(keywords["init"]) if keywords["init"] else None,
    }
    Options(**keywords)  # A mistake here is found before a large file is read.
    files = {key: value for key, value in keywords.items() if isinstance(value, Source)}
    # A saved start is not protected: replacing it is the way to continue a fit.
    protected = [*sources, *(file for file in files.values() if not _is_saved_start(file, files))]
    outputs.check(paths, show.SUFFIXES, figure, protected)

    with console.working("Reading", progress):
        if target is not None:
            data = inputs.from_table(sources[0], target, dialect, only, exclude, drop_missing)
        else:
            data = inputs.from_pair(sources, dialect, only, exclude, transposed)
        for key, file in files.items():
            is_saved = _is_saved_start(file, files)
            keywords[key] = sblkit.load(file.path) if is_saved else _read_values(key, file, dialect)
    with console.working("Fitting", progress) as update:
        result = sblkit.fit(
            data.A,
            data.y,
            callback=lambda step: update(f"iteration {step.iteration}, cost {step.cost:.6g}"),
            **keywords,
        )
    show.deliver(
        replace(result, names=data.names), paths, figure, form, printable(data.description)
    )


def _how_to_name_y(source: Source) -> str:
    if source.suffix in (".mat", ".npz") and source.part is None:
        # If the file holds several variables, this fails with a list of them.
        inputs.matrix(source, Dialect())
    return "give either two files, A and y, or one table and --target NAME"


def _number_or_file(option: str, text: str | None, kind: type) -> Any:
    if text is None or (text == "per-row" and kind is float):
        return text
    try:
        return kind(text)
    except ValueError:
        pass
    try:
        return Source.parse(text)
    except ValueError:
        number = "a number" if kind is float else "a whole number"
        raise ValueError(f"{option} needs {number} or a file, but {text!r} is neither") from None


def _is_saved_start(source: Source, files: dict[str, Source]) -> bool:
    return source is files.get("init") and source.suffix == ".npz" and source.part is None


def _read_values(key: str, source: Source, dialect: Dialect) -> Any:
    values = inputs.dense_array(source, replace(dialect, header=None))
    # MATLAB stores a single number as a 1 x 1 matrix.
    return values.item() if values.size == 1 and key == "noise_variance" else values
