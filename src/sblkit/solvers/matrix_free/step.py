"""What the stages of the matrix-free solver share."""

from typing import NamedTuple

from sblkit.inference.engine import Estimate
from sblkit.linalg.arrays import Tensor
from sblkit.model.prior import marginal_price
from sblkit.model.product_problem import ProductProblem
from sblkit.solvers.admission import entry_bar

# What turns back slows by the first factor, and what keeps its direction speeds up by the second.
BRAKE, RELEASE = 0.6, 1.15

# What still wanders after this many steps is slowed by this factor at each further one.
PATIENCE, COOLING = 30, 0.9


class ProbedStep(NamedTuple):
    """Where the solver stands.

    Attributes
    ----------
    gamma : array of shape (n,)
    estimate : Estimate
        The latest posterior.
    inclusion : array with one entry per group, or None
        What propagation found, if it ran.
    averaged : bool
        Whether the mean is an average over supports, so that not every active group is in the
        support. ``gamma`` is then the prior centred on zero that has that mean.
    surprise : float
        The variance with which propagation would predict a row that was left out; 0 if unknown.
    """

    gamma: Tensor
    estimate: Estimate
    cost: float
    converged: bool = False
    inclusion: Tensor | None = None
    averaged: bool = False
    surprise: float = 0.0


def strength(problem: ProductProblem, estimate: Estimate) -> Tensor:
    """Return each group's ``q / s`` without its own prior: 1 on average if it is zero."""
    return problem.groups.mean(problem.space.power(estimate.cavity) / estimate.doubt)


def bar(problem: ProductProblem, k: float) -> Tensor:
    """Return the `strength` at which a group pays the sparse prior's price, after ``k`` others."""
    price = marginal_price(int(k), problem.groups.count) / problem.host.weight
    return problem.groups.by_size(lambda size: entry_bar(price / size))
