"""``sblkit show``, and the report that ``sblkit fit`` shares with it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import sblkit
from sblkit.api import result as results
from sblkit.api.result import Result
from sblkit.api.text import counted
from sblkit.cli import console, options, outputs
from sblkit.io import export
from sblkit.io.source import Source

SUFFIXES = (".npz", ".csv", ".json")

# The table lists this many terms at most; CSV and JSON have them all.
LONGEST_TABLE = 200


@click.command()
@click.argument("file", metavar="RESULT", type=options.FILE)
@options.outputs
@options.plot
@options.printed()
def show(file: Path, paths: Sequence[Path], figure: Path | None, form: str) -> None:
    """Print, export or plot a saved result."""
    result = sblkit.load(file)
    outputs.check(paths, SUFFIXES, figure, [Source(file)])
    deliver(result, paths, figure, form)


def deliver(
    result: Result, paths: Sequence[Path], figure: Path | None, form: str, title: str = ""
) -> None:
    """Write the files that were asked for, and print the result."""

    def as_text(form: str) -> str:
        columns = export.coefficient_columns(result)
        return export.as_text(form, columns, "coefficients", export.overview(result))

    with console.working("Writing"):
        for path in paths:
            if path.suffix.lower() == ".npz":
                result.save(path)
            else:
                outputs.write_text(path, as_text)
        if figure is not None:
            outputs.write_figure(figure, sblkit.plot.coefficients, result)
    if form != "table":
        print(as_text(form), end="")
        return
    if title:
        print(title, end="\n\n")
    _print_terms(result)
    _print_overview(result)


def _print_terms(result: Result) -> None:
    values, std = results.one_value_each(result), np.sqrt(result.variance)
    listed = results.strongest_terms(result, LONGEST_TABLE)
    terms = [(results.term_name(result, i), values[i], std[i], result.inclusion[i]) for i in listed]
    is_single = result.mean.ndim == 1
    if result.centre is not None and is_single:
        terms.append((export.INTERCEPT, result.intercept, result.intercept_variance**0.5, 1.0))
    if not terms:
        return
    header = ["index (from 0)" if result.names is None else "term"]
    header += ["mean", "std", "95% interval"] if is_single else ["rms of means", "std"]
    rows = (
        (name, *_estimate(value, spread)[: len(header) - 1], f"{inclusion:.2f}")
        for name, value, spread, inclusion in terms
    )
    console.print_table([*header, "inclusion"], rows)
    if len(listed) < len(result.support):
        print(f"... and {len(result.support) - len(listed)} weaker terms; --format csv lists all.")
    print()


def _estimate(value: Any, std: float) -> tuple[str, str, str]:
    """Return the value, its std and its interval, down to the second digit of the std."""
    is_complex = np.iscomplexobj(value)

    def rounded(number: Any) -> str:
        size = max(abs(number), std)
        digits = 2 + math.floor(math.log10(size)) - math.floor(math.log10(std)) if std else 6
        # Short whole numbers read better in full than with an exponent.
        if 1 <= size < 1e6 and digits <= math.log10(size) + 1:
            return f"{number:.0f}"
        return f"{number:#.{min(digits, 12)}g}"

    if is_complex:
        return rounded(value), rounded(std), f"within {rounded(results.RADIUS95 * std)}"
    half = results.Z95 * std
    return rounded(value), rounded(std), f"{rounded(value - half)} to {rounded(value + half)}"


def _print_overview(result: Result) -> None:
    n, k, noise = len(result.gamma), len(result.support), results.mean_noise(result)
    print(f"Selected {k} of {counted(n, 'column')}.")
    by_row = ", averaged over rows" if np.ndim(result.noise_variance) else ""
    print(f"Noise variance {noise:.4g} (std {math.sqrt(noise):.4g}){by_row}.")
    if result.correlation is not None:
        print(f"Neighbouring coefficients have correlation {result.correlation:.3g}.")
    print(
        f"{'Converged' if result.converged else 'NOT converged'} after "
        f"{counted(result.n_iter, 'iteration')}; log evidence {result.log_evidence:.6g}."
    )
    print(results.caveat(result))
