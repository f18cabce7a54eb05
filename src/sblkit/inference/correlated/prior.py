"""What the search asks of a prior with one correlation to learn, within groups or across time."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from sblkit.inference.conditional import Conditional
from sblkit.inference.covariance import Covariance
from sblkit.inference.subset import Subset
from sblkit.linalg.dense import Array
from sblkit.model.groups import Groups
from sblkit.model.problem import Problem


class Point(NamedTuple):
    """A correlation, and the posterior of the independent variables that it mixes into x.

    The other fields are those of the core's `Step`. Only an average over supports has ``support``.
    """

    state: Conditional
    correlation: float
    converged: bool = False
    support: Array | None = None
    inclusion: Array | None = None
    inflation: float = 1.0

    @property
    def cost(self) -> float:
        """L at this point."""
        return self.state.cost


class Undone(NamedTuple):
    """A problem without correlation, and what each of its variances is worth in the original."""

    problem: Problem
    gamma_unit: Array
    noise_unit: float


class Derivatives(NamedTuple):
    """The gradient ``s - q``, a positive stand-in for the Hessian, and a way to the Hessian.

    The variables are the variances of the groups of ``subset``, then the logarithm of the noise
    variance, then the inverse hyperbolic tangent of the correlation.
    """

    subset: Subset
    s: Array
    q: Array
    metric: Array
    hessian: Callable[[], Array] | None = None


class Moments(NamedTuple):
    """The posterior of the active coefficients themselves."""

    mean: Array
    variance: Array
    covariance: Covariance


class CorrelatedPrior(ABC):
    """A standardised ``problem``, with AR(1) series of ``lengths`` entries in each group."""

    problem: Problem
    lengths: Array
    _latest: tuple[Conditional, Derivatives] | None = None

    @abstractmethod
    def at(self, chosen: Array, gamma: Array, noise: float, correlation: float) -> Point:
        """Return the posterior for positive variances of the ``chosen`` groups."""

    def derivatives(self, point: Point, candidates: Array) -> Derivatives:
        """Return the derivatives over the active groups followed by inactive ``candidates``."""
        if len(candidates):
            return self._derivatives(point, candidates)
        # Each stage of the search starts where the one before has ended.
        if self._latest is None or self._latest[0] is not point.state:
            self._latest = point.state, self._derivatives(point, candidates)
        return self._latest[1]

    @abstractmethod
    def _derivatives(self, point: Point, candidates: Array) -> Derivatives:
        """Compute `derivatives`."""

    @abstractmethod
    def undone(self, point: Point) -> Undone:
        """Return the problem after a change of variables that undoes the point's correlation."""

    @abstractmethod
    def neighbours(self, rows: Array, groups: Groups) -> tuple[Array, Array]:
        """Return the earlier and later entry of each pair of neighbours in (k, r) coefficients."""

    @abstractmethod
    def moments(self, point: Point, mean: Array, scale: Array) -> Moments:
        """Return the moments of x, given the (k, T) ``mean`` of the variables times ``scale``."""
