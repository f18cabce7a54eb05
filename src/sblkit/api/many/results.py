"""What `fit_many` returns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from sblkit.api.result import Result
from sblkit.inference.covariance import RootCovariance


class Outcome(NamedTuple):
    """A column's result or error, and its warnings, which only the caller's process can issue."""

    answer: Result | Exception
    warnings: list[Warning]


def _stacked(field: str) -> Any:
    """Return a property that holds one field of every result, with the problems as last axis."""
    return cached_property(lambda self: np.stack([getattr(one, field) for one in self], -1))


class Results(Sequence[Result]):
    """A `Result` for each of P problems: ``results[i]`` belongs to column i of Y.

    Attributes
    ----------
    mean, variance, gamma, inclusion : ndarray of shape (n, P)
    noise_variance : ndarray of shape (P,)
        Of shape (m, P) or (m, m, P) if the noise is a vector or a covariance.
    intercept, log_evidence, converged : ndarray of shape (P,)
    errors : dict of int to str
        The cause for each column that could not be fitted. Its result is NaN and not converged.
    """

    def __init__(self, results: Sequence[Result], errors: dict[int, str]) -> None:
        self._results, self.errors = tuple(results), errors

    mean = _stacked("mean")
    variance = _stacked("variance")
    gamma = _stacked("gamma")
    inclusion = _stacked("inclusion")
    noise_variance = _stacked("noise_variance")
    intercept = _stacked("intercept")
    log_evidence = _stacked("log_evidence")
    converged = _stacked("converged")

    def __len__(self) -> int:
        return len(self._results)

    @overload
    def __getitem__(self, index: int) -> Result: ...

    @overload
    def __getitem__(self, index: slice) -> "Results": ...

    def __getitem__(self, index: int | slice) -> "Result | Results":
        if not isinstance(index, slice):
            return self._results[index]
        kept = enumerate(range(len(self))[index])
        errors = {new: self.errors[old] for new, old in kept if old in self.errors}
        return Results(self._results[index], errors)

    def __repr__(self) -> str:
        converged = sum(result.converged for result in self)
        return f"<Results: {len(self)} problems, {converged} converged, {len(self.errors)} failed>"


def missing_like(result: Result) -> Result:
    """Return a result with the shapes of ``result``, whose numbers and predictions are all NaN."""
    fields: dict[str, Any] = {
        name: getattr(result, name) * np.nan
        for name in ("mean", "variance", "gamma", "inclusion", "noise_variance", "log_evidence")
    }
    return replace(
        result,
        **fields,
        support=np.zeros(0, np.intp),
        converged=False,
        n_iter=0,
        history=np.full(1, np.nan),
        active=np.arange(len(result.gamma)),
        active_covariance=RootCovariance(fields["gamma"][None]),
        centre=None,
    )
