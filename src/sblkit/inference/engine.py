"""What the matrix-free solver asks of the posterior, whichever way that is found.

Every variance follows from one number per column, its *doubt*: the variance with which the data
determine that coefficient, given the priors of the others. With prior variance v, the posterior
variance is ``v doubt / (v + doubt)``.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sblkit.linalg.arrays import Tensor
from sblkit.linalg.iterative import TINY
from sblkit.model.problem import Problem
from sblkit.model.product_problem import ProductProblem

# A mean that may be reported is solved this much more accurately than one that only steers.
FINAL_CARE = 10.0

# Its solve is taken up this many times at most, since no later step will go on with it.
ATTEMPTS = 5


class Estimate(NamedTuple):
    """The posterior under independent Gaussian priors.

    Attributes
    ----------
    variance : array of shape (n,)
        The prior variances.
    mean : array of shape (r, n)
    cavity : array of shape (r, n)
        What the data say of each coefficient, without its own prior.
    doubt : array of shape (n,) or (1,)
        The variance of that.
    errors : array of shape (p, n), or None
        Draws from the posterior, less its mean. `Engine.sharpen` always gives them.
    misfit : float
        The energy of the residual.
    spare : float
        The number of measurements that the coefficients leave unexplained.
    solved : bool
        Whether the mean reached its accuracy.
    """

    variance: Tensor
    noise: float
    mean: Tensor
    cavity: Tensor
    doubt: Tensor
    errors: Tensor
    misfit: float
    spare: float
    solved: bool


class Engine(ABC):
    """Finds one posterior after another.

    Attributes
    ----------
    pooled : bool
        Whether neighbouring columns share a doubt, as they can unless columns are coherent.
    """

    def __init__(self, problem: ProductProblem, pooled: bool, rng: np.random.Generator) -> None:
        self.problem, self.pooled, self.space, self._rng = problem, pooled, problem.space, rng

    @abstractmethod
    def estimate(
        self, variance: Tensor, noise: float, centre: Tensor = 0.0, care: float = 1.0
    ) -> Estimate:
        """Return the posterior for priors with this ``centre`` and ``variance``, which may be 0.

        The squared error of the mean is divided by ``care``.
        """

    @abstractmethod
    def sharpen(self, estimate: Estimate) -> Estimate:
        """Return a polished estimate with doubts and errors that are fit to report."""

    @abstractmethod
    def cost(self, estimate: Estimate) -> float:
        """Return L, for an estimate whose priors are centred on zero."""

    @cached_property
    def local(self) -> Problem:
        """A problem with the same ``A^H A`` and ``A^H y``, whose columns are cheapest to fetch."""
        return self.problem.host

    def least_noise(self, estimate: Estimate) -> float:
        """Return the noise variance below which rounding would decide the next estimate."""
        return self.problem.least_noise

    def polish(self, variance: Tensor, last: Estimate) -> Estimate:
        """Return the posterior to report, for priors of this ``variance`` centred on zero."""
        for _ in range(ATTEMPTS):
            if last.variance is variance and last.solved:
                break
            last = self.estimate(variance, last.noise, care=FINAL_CARE)
        return last

    def rough_cost(self, estimate: Estimate) -> float:
        """Approximate L without any product: each column is given half of the others' doubt."""
        xp = self.space.xp
        doubt = xp.sqrt(estimate.doubt * estimate.noise / self.problem.energy)
        determinant = self.space.total(xp.log1p(estimate.variance / doubt))
        return self._cost_less_determinant(estimate) + determinant

    def _cost_less_determinant(self, estimate: Estimate) -> float:
        size = self.space.total(self.space.power(estimate.mean) / (estimate.variance + TINY))
        noise = estimate.noise
        return self.problem.host.n_rows * math.log(noise) + estimate.misfit / noise + size
