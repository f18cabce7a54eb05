"""``sblkit fit``."""

from dataclasses import replace
from typing import Annotated, Any

from typer import Argument, Option

import sblkit
from sblkit.api.options import PRIORS, SOLVER_NAMES, Options
from sblkit.api.text import printable
from sblkit.cli import console, inputs, options, outputs, show
from sblkit.io.source import Dialect, Source


def fit(
    a: Annotated[str, Argument(metavar="A", help="The matrix, or a table with --target.")],
    y: Annotated[str | None, Argument(help="The measurements: a vector, or one a column.")] = None,
    target: Annotated[
        str | None, Option("--target", "-t", metavar="NAME", help="The table's column to predict.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Use only these columns: a,b or a pattern like 'x_*'."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option("--exclude", "-x", metavar="NAMES", help="Leave out these columns."),
    ] = None,
    output: options.Outputs = None,
    plot: options.Plot = None,
    printed: options.Printed = options.Format.TABLE,
    intercept: Annotated[
        bool | None, Option(help="Fit a constant too. The default is yes with --target.")
    ] = None,
    noise_variance: Annotated[
        str | None,
        Option(metavar="NUMBER|FILE|per-row", help="Known noise, or one to learn for each row."),
    ] = None,
    prior: Annotated[str, Option(metavar="|".join(PRIORS), help="The prior on gamma.")] = "auto",
    solver: Annotated[str, Option(metavar="NAME", help=f"{', '.join(SOLVER_NAMES)}.")] = "auto",
    groups: Annotated[
        str | None, Option(metavar="SIZE|FILE", help="A block size, or a number for each column.")
    ] = None,
    correlation: Annotated[
        str | None,
        Option(metavar="block|time", help="Learn the correlation in groups, or across vectors."),
    ] = None,
    init: Annotated[
        str | None, Option(metavar="FILE", help="Start from a saved result, or a gamma vector.")
    ] = None,
    tol: Annotated[float | None, Option(help="The tolerance on optimality.")] = None,
    max_iter: Annotated[int | None, Option(help="Stop after this many iterations.")] = None,
    random_state: Annotated[int | None, Option(min=0, help="Seeds the matrix-free solver.")] = None,
    transpose_a: Annotated[bool, Option("--transpose-a", help="A is stored transposed.")] = False,
    transpose_y: Annotated[bool, Option("--transpose-y", help="y has a vector a row.")] = False,
    drop_missing: options.DropMissing = False,
    missing: options.Missing = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    progress: options.Progress = True,
) -> None:
    """Find a sparse x, with error bars, such that y = A x + noise.

    \b
      sblkit fit A.npy y.npy
      sblkit fit data.mat:Phi data.mat:t -o result.npz
      sblkit fit table.csv --target price --exclude id --plot terms.png
    """
    if (y is None) == (target is None):
        raise ValueError(_how_to_name_y(Source.parse(a)))
    if target is not None and (transpose_a or transpose_y):
        raise ValueError("--transpose-a and --transpose-y do not apply with --target")
    settings: dict[str, Any] = {
        "prior": prior,
        "solver": solver,
        "correlation": correlation,
        "intercept": target is not None if intercept is None else intercept,
        "tol": tol,
        "max_iter": max_iter,
        "random_state": random_state,
    }
    Options(**settings)  # A mistake here is found before a large file is read.
    dialect = options.dialect_of(separator, decimal, encoding, header, missing)
    source, only, exclude = Source.parse(a), columns or [], exclude or []
    extras = {
        "noise_variance": _number_or_file("--noise-variance", noise_variance, float),
        "groups": _number_or_file("--groups", groups, int),
        "init": init and Source.parse(init),
    }
    files = {key: value for key, value in extras.items() if isinstance(value, Source)}
    sources = source, Source.parse(y or a)
    # A saved start is not among these inputs: replacing it is the way to continue a fit.
    read = [*sources, *(file for key, file in files.items() if key != "init")]
    outputs.check(output or (), show.SUFFIXES, plot, read)

    with console.working("Reading", progress):
        if target is not None:
            data = inputs.from_table(source, target, dialect, only, exclude, drop_missing)
        else:
            data = inputs.from_pair(sources, dialect, only, exclude, (transpose_a, transpose_y))
        extras |= {key: _read_setting(key, file, dialect) for key, file in files.items()}
    with console.working("Fitting", progress) as update:
        result = sblkit.fit(
            data.A,
            data.y,
            callback=lambda step: update(f"iteration {step.iteration}, cost {step.cost:.6g}"),
            **settings,
            **extras,
        )
    result = replace(result, names=data.names)
    show.deliver(result, output or (), plot, printed, printable(data.description))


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


def _read_setting(key: str, source: Source, dialect: Dialect) -> Any:
    if key == "init" and source.suffix == ".npz" and source.part is None:
        return sblkit.load(source.path)
    values = inputs.dense_array(source, replace(dialect, header=None))
    # MATLAB stores a single number as a 1 x 1 matrix.
    return values.item() if values.size == 1 and key == "noise_variance" else values
