"""Run a solver: the one place that counts iterations, keeps the history and decides to stop."""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

from sblkit.inference.conditional import Conditional
from sblkit.linalg.dense import Array


class ConvergenceWarning(UserWarning):
    """A fit stopped before its optimality conditions held."""


class Step(NamedTuple):
    """Where a solver stands. Its first step is its start; it ends if it can go no further.

    ``support`` (groups) and ``inclusion`` (per group) are given by solvers that know better than
    the state does. ``inflation`` is the factor by which the state understates predictive variance.
    """

    state: Conditional
    converged: bool = False
    support: Array | None = None
    inclusion: Array | None = None
    inflation: float = 1.0

    @property
    def cost(self) -> float:
        """L at this step."""
        return self.state.cost


class AnyStep(Protocol):
    """What the driver needs of a step."""

    @property
    def cost(self) -> float: ...

    @property
    def converged(self) -> bool: ...


S = TypeVar("S", bound=AnyStep)


class Outcome(NamedTuple, Generic[S]):
    """The last step, the cost at every step, and why the run ended early, if it did."""

    step: S
    history: list[float]
    complaint: str | None


def drive(
    steps: Iterator[S], max_iter: int, watch: Callable[[int, S], bool] | None = None
) -> Outcome[S]:
    """Take steps until one has converged, ``max_iter`` is spent or ``watch`` returns True."""
    history = []
    complaint = "rounding errors hide any further progress; try a larger tol"
    for iteration, step in enumerate(steps):
        history.append(step.cost)
        interrupted = iteration > 0 and watch is not None and watch(iteration, step)
        if step.converged:
            return Outcome(step, history, None)
        if interrupted:
            complaint = "the callback asked to stop"
            break
        if iteration >= max_iter:
            complaint = f"max_iter={max_iter} was reached; raise max_iter or tol"
            break
    return Outcome(step, history, complaint)
