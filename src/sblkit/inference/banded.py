"""The exact posterior when ``A^H A`` is a band matrix, as it is for a short filter or a small A.

Reading the band takes a few hundred products, which is less than one step with probes.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from sblkit.inference.engine import Engine, Estimate
from sblkit.linalg import dense
from sblkit.linalg.arrays import Tensor, random_signs
from sblkit.linalg.banded import BandFactor
from sblkit.linalg.dense import Array
from sblkit.model.gram_band import GramBand
from sblkit.model.problem import Problem
from sblkit.model.product_problem import ProductProblem
from sblkit.model.sparse import SparseDictionary

# A pruned column is given this share of the noise as its variance, so that it has a doubt.
PRUNED = 1e-20

# The correlations between coefficients are reported from this many draws.
DRAWS = 48


class BandEngine(Engine):
    """See `Engine`. Its work is done on the host."""

    def __init__(self, problem: ProductProblem, gram: GramBand, rng: np.random.Generator) -> None:
        super().__init__(problem, False, rng)
        self.gram = gram
        self._energy = self._take(problem.energy + 0.0 * problem.reached)
        self._widest = 1.0 / (gram.rounding * self._energy)
        self._back = np.argsort(gram.order)

    def least_noise(self, estimate: Estimate) -> float:
        largest = float(self.space.xp.max(self.space.power(estimate.mean) * self.problem.energy))
        return max(self.problem.least_noise, self.gram.rounding * largest)

    def _take(self, values: Tensor) -> Array:
        """Return the last axis of ``values`` as the first, on the host, in the band's order."""
        return self.space.get(values).T[self.gram.order]

    def _give(self, values: Array) -> Tensor:
        return self.space.put(values[self._back].T)

    def _factor(self, variance: Tensor, noise: float) -> tuple[BandFactor, Array]:
        """Return the factor, and the prior variances in it, over the noise."""
        # A wider prior is as good as flat, and would magnify the band's rounding past the noise.
        ratio = np.clip(self._take(variance) / noise, PRUNED, self._widest)
        return BandFactor(self.gram.band, np.sqrt(ratio)), ratio

    def estimate(
        self, variance: Tensor, noise: float, centre: Tensor = 0.0, care: float = 1.0
    ) -> Estimate:
        problem, space, operator = self.problem, self.space, self.problem.operator
        factor, ratio = self._factor(variance, noise)
        residual = problem.data
        if not isinstance(centre, float):
            residual = residual - operator.forward(centre)
        scale = np.sqrt(ratio)[:, None]
        move = scale * factor.solve(scale * self._take(operator.backward(residual)))
        removed, left = factor.shares()
        removed = np.maximum(removed, ratio / self._widest * left)
        doubt = noise * np.maximum(ratio * left / removed, 1.0 / self._energy)
        mean = centre + self._give(move) * space.mask(variance > 0)
        cavity = centre + self._give(move / removed[:, None])
        misfit = space.total(space.abs2(problem.data - operator.forward(mean)))
        spare = max(problem.host.n_rows - float(removed.sum()), dense.EPSILON)
        return Estimate(variance, noise, mean, cavity, self._give(doubt), None, misfit, spare, True)

    @cached_property
    def local(self) -> Problem:
        # A root of the band has the same inner products as A, and its columns cost no product.
        problem, scale = self.problem, np.sqrt(self._widest)
        factor = BandFactor(self.gram.band, scale)
        scores = scale[:, None] * self._take(problem.operator.backward(problem.data))
        root = factor.root()
        root.data /= np.repeat(scale, np.diff(root.indptr))
        dictionary, data = SparseDictionary(root[:, self._back]), factor.half_solve(scores, False)
        return replace(problem.host, dictionary=dictionary, data=data)

    def sharpen(self, estimate: Estimate) -> Estimate:
        factor, ratio = self._factor(estimate.variance, estimate.noise)
        white = random_signs(self._rng, (len(ratio), DRAWS), self.problem.operator.is_complex)
        errors = (
            factor.half_solve(white, adjoint=True)
            * np.sqrt(ratio)[:, None]
            * math.sqrt(estimate.noise)
        )
        return estimate._replace(errors=self._give(errors))

    def cost(self, estimate: Estimate) -> float:
        factor = self._factor(estimate.variance, estimate.noise)[0]
        return self._cost_less_determinant(estimate) + factor.log_determinant
