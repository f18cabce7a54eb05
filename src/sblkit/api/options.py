"""The keywords of `fit`, checked against each other once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sblkit.api import checks
from sblkit.linalg.dense import Array
from sblkit.solvers.select import SOLVERS

PRIORS = tuple(dict.fromkeys(prior for _, prior in SOLVERS))
SOLVER_NAMES = ("auto", *dict.fromkeys(solver for solver, _ in SOLVERS), "matrix-free")


@dataclass(frozen=True)
class Iteration:
    """What a callback sees after each iteration, in the caller's units.

    Attributes
    ----------
    iteration : int
        Counted from 1.
    cost : float
    gamma : ndarray of shape (n,)
    noise_variance : float or ndarray
    """

    iteration: int
    cost: float
    gamma: Array
    noise_variance: float | Array


@dataclass(frozen=True)
class Options:
    """See `sblkit.fit`. Keywords that depend on the shape of A are checked where they are used."""

    noise_variance: Any = None
    prior: str = "auto"
    solver: str = "auto"
    groups: Any = None
    correlation: str | None = None
    intercept: bool = False
    init: Any = None
    tol: float | None = None
    max_iter: int | None = None
    callback: Callable[[Iteration], Any] | None = None
    progress: bool = False
    random_state: Any = None

    def __post_init__(self) -> None:
        checks.choice("prior", self.prior, PRIORS)
        checks.choice("solver", self.solver, SOLVER_NAMES)
        checks.choice("correlation", self.correlation, (None, "block", "time"))
        checks.flag("intercept", self.intercept)
        if isinstance(self.noise_variance, str) and self.noise_variance != "per-row":
            raise ValueError(
                "noise_variance must be None, 'per-row', a number, a vector or a matrix, "
                f"not {self.noise_variance!r}"
            )
        offered = [prior for solver, prior in SOLVERS if solver == self.solver]
        if offered and self.prior not in offered:
            if self.prior != "auto":
                raise ValueError(
                    f"solver={self.solver!r} cannot use prior={self.prior!r}; "
                    f"pass prior={offered[0]!r} or solver='newton'"
                )
            object.__setattr__(self, "prior", offered[0])
        if self.tol is not None:
            checks.variances("tol", self.tol, None, "")
        if self.max_iter is not None:
            checks.count("max_iter", self.max_iter)
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function, not {self.callback!r}")
