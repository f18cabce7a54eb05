"""`fit_many`: check the input, hand out batches of columns, and report what went wrong."""

from collections import defaultdict
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from sblkit.api import checks
from sblkit.api.many.fitter import Fitter
from sblkit.api.many.results import Outcome, Results, missing_like
from sblkit.api.many.workers import on_cluster, on_this_machine
from sblkit.api.options import Options
from sblkit.api.result import Result
from sblkit.api.watching import progress_bar, warn

# A warning lists this many columns at most.
LISTED = 10


def fit_many(
    A: Any,
    Y: Any,
    *,
    n_jobs: int | None = None,
    client: Any = None,
    progress: bool = False,
    **options: Any,
) -> Results:
    """Fit each column of Y as its own problem, sharing the work that depends only on A.

    If the columns share their support, ``fit(A, Y)`` makes better use of them.

    Parameters
    ----------
    A : array_like, sparse matrix or linear operator of shape (m, n)
    Y : array_like of shape (m, P)
    n_jobs : int, optional
        The most processes to use; -1 is one for each core. None uses only this process, and so
        does a run that would end before the others had started.
    client : dask.distributed.Client, optional
        Run on this cluster instead. A is sent to each worker once.
    progress : bool
        Show a progress bar on standard error.
    **options
        Any keywords of `fit` but ``callback``. They apply to every column.

    Returns
    -------
    Results

    Warns
    -----
    UserWarning
        If some columns could not be fitted. Their results are NaN, and ``errors`` says why.
        If none could, the first error is raised instead.
    ConvergenceWarning
        Once, with the columns that stopped early.

    Examples
    --------
    >>> import numpy as np, sblkit as sbl
    >>> rng = np.random.default_rng(0)
    >>> A = rng.standard_normal((50, 200))
    >>> Y = 3 * A[:, [7, 90, 150]] + 0.1 * rng.standard_normal((50, 3))
    >>> results = sbl.fit_many(A, Y)
    >>> results.mean.shape, results[1].support
    ((200, 3), array([90]))
    """
    if "callback" in options:
        raise ValueError("fit_many takes no callback; pass progress=True to watch it")
    if hasattr(A, "dask"):
        raise ValueError("fit_many needs A in memory; pass A.compute(), or call fit on each column")
    if n_jobs is not None:
        if isinstance(n_jobs, bool) or not isinstance(n_jobs, int | np.integer) or not n_jobs:
            raise ValueError(f"n_jobs must be an integer other than 0, or None, not {n_jobs!r}")
        if client is not None:
            raise ValueError("pass n_jobs or client, not both: a cluster has its own workers")
    Y = checks.numbers("Y", Y, (2,))
    fitter = Fitter(A, Y.shape, Options(**options))
    batches = fitter.batches(Y)
    if client is None:
        finished = on_this_machine(fitter, batches, n_jobs)
    else:
        finished = on_cluster(fitter, batches, client)

    outcomes: list[Outcome] = []
    bar = progress_bar(Y.shape[1], "Fitting") if progress else nullcontext(lambda done, note: None)
    with closing(finished), bar as show:
        for batch in finished:
            outcomes += batch
            show(len(outcomes), f"{len(outcomes)} of {Y.shape[1]} problems")
    return _report(outcomes, tuple(map(str, A.columns)) if hasattr(A, "iloc") else None)


def _report(outcomes: list[Outcome], names: tuple[str, ...] | None) -> Results:
    """Issue each kind of warning once, and return the results."""
    answers = [answer for answer, _ in outcomes]
    errors = {i: answer for i, answer in enumerate(answers) if isinstance(answer, Exception)}
    if len(errors) == len(answers):
        raise errors[0]
    missing = missing_like(next(answer for answer in answers if isinstance(answer, Result)))
    results = [answer if isinstance(answer, Result) else missing for answer in answers]
    if names is not None:
        results = [replace(result, names=names) for result in results]

    columns = defaultdict(list)
    for i, (_, warnings) in enumerate(outcomes):
        for warning in warnings:
            columns[type(warning), str(warning)].append(i)
    for (category, message), index in columns.items():
        warn(f"{_name(index)}: {message}", category)
    if errors:
        warn(
            f"{_name(list(errors))} could not be fitted, so the results there are NaN. "
            f"results.errors has each cause; the first is: {errors[min(errors)]}"
        )
    return Results(results, {i: str(error) or repr(error) for i, error in errors.items()})


def _name(columns: list[int]) -> str:
    listed = ", ".join(map(str, columns[:LISTED]))
    rest = f" and {len(columns) - LISTED} more" if len(columns) > LISTED else ""
    return f"{'Columns' if len(columns) > 1 else 'Column'} {listed}{rest} of Y"
