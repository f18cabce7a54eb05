"""`fit`: the front door."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sblkit.api.options import Iteration, Options
from sblkit.api.result import Result
from sblkit.api.route import route


def fit(
    A: Any,
    y: Any,
    *,
    noise_variance: Any = None,
    prior: str = "auto",
    solver: str = "auto",
    groups: Any = None,
    correlation: str | None = None,
    intercept: bool = False,
    init: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callable[[Iteration], Any] | None = None,
    progress: bool = False,
    random_state: Any = None,
) -> Result:
    """Find a sparse x, with error bars, such that ``y = A x + noise``.

    Parameters
    ----------
    A : array_like, sparse matrix or linear operator of shape (m, n)
        Real or complex. It is never modified.
    y : array_like of shape (m,) or (m, T)
        One measurement vector, or T that share their support.
    noise_variance : None, "per-row", float, or array_like of shape (m,) or (m, m)
        None learns one variance, and "per-row" one for each row. Otherwise it is known: one
        variance, one per row, or a covariance.
    prior : {"auto", "sparse", "flat"}
        "flat" is plain type-II maximum likelihood. "sparse" charges for each active column.
        "auto" is "sparse" unless the data are better explained with many small coefficients
        too; with a textbook solver it is "flat".
    solver : {"auto", "newton", "em", "mackay", "convex", "matrix-free"}
    groups : int or array_like of shape (n,), optional
        A block size, or a label for each column. The columns of a group share one gamma, so they
        should share their units too.
    correlation : {None, "block", "time"}
        Also learn the correlation within groups, or across the columns of y.
    intercept : bool
        Add a constant to the model, with a flat prior.
    init : array_like of shape (n,) or Result, optional
        The gamma to start from.
    tol : float, optional
        The relative error allowed in the optimality conditions. Each solver has a default.
    max_iter : int, optional
    callback : callable, optional
        Called after each iteration with an `Iteration`. Returning True stops the fit.
    progress : bool
        Show a progress bar on standard error.
    random_state : int or numpy.random.Generator, optional
        Seeds the probes of the matrix-free solver. The default is a fixed seed.

    Returns
    -------
    Result

    Warns
    -----
    ConvergenceWarning
        If the fit stops before its optimality conditions hold.

    Examples
    --------
    >>> import numpy as np, sblkit as sbl
    >>> rng = np.random.default_rng(0)
    >>> A = rng.standard_normal((50, 200))
    >>> y = 3 * A[:, 7] - 2 * A[:, 90] + 0.1 * rng.standard_normal(50)
    >>> sbl.fit(A, y).support
    array([ 7, 90])
    """
    options = Options(
        noise_variance=noise_variance,
        prior=prior,
        solver=solver,
        groups=groups,
        correlation=correlation,
        intercept=intercept,
        init=init,
        tol=tol,
        max_iter=max_iter,
        callback=callback,
        progress=progress,
        random_state=random_state,
    )
    result = route(A, y, options)
    if hasattr(A, "iloc"):
        return replace(result, names=tuple(map(str, A.columns)))
    return result
