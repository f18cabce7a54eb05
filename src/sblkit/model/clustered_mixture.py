"""A prior of zeros and a few Gaussians, in which neighbours may be alike.

It is learned from readings: each coefficient plus Gaussian noise whose variance is its doubt.
"""

import math
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from sblkit.linalg.arrays import Tensor
from sblkit.linalg.dense import Array
from sblkit.linalg.iterative import TINY
from sblkit.model.product_problem import ProductProblem

# The first guess at the slabs' variances, over their mean. They start equally likely.
SPREADS = np.array([0.05, 0.25, 0.8, 2.9])

# The first guess at the number of non-zeros, per row of A or per column, whichever is less.
DENSITY = 0.25

# The least variances of the slabs, in doubts: with slabs that may be hard to tell from noise,
# and without them. They are staggered, because slabs that meet never part again.
FAINT, PLAIN = np.array([0.3, 2.0, 4.0, 8.0]), np.array([20.0, 25.0, 30.0, 35.0])

# Faint slabs must be worth this many nats, after so many steps of EM on the mixture without them.
FAINT_PRICE, PLAIN_STEPS = 4.0, 3

# A probability of being zero that is smaller than this may be only rounding.
ROUNDED = 1e-12

# How often a group may be like one of its neighbours. Wavelets mostly are.
KINSHIPS = (0.1, 0.3, 0.6, 0.85, 0.95)

# Once adjacent groups prove alike, the neighbours become those at this many distances, on both
# sides. The distances are learned, and so include the length of an image's rows.
DISTANCES = 4

# The distances are learned after this many steps with kinship: early, and on clearer readings.
SURVEYS = (2, 6)

# While there is no kinship, it is looked for once in this many steps.
RETRY = 5

# Each step up that list must gain this many nats, so that chance alone does not climb it.
KINSHIP_PRICE = 5.0

# Each component is credited with this many members, so that none dies for good.
PSEUDO_COUNT = 0.01

# EM crawls on the weight of a faint slab, so its step is made up to this many times longer.
# What that adds stays within these factors.
LONGEST, LEAP = 10.0, (0.25, 1.5)


class Belief(NamedTuple):
    """The posterior of each coefficient, given its reading.

    Attributes
    ----------
    shrinkage : array of shape (n,)
        The posterior mean over the reading.
    left : array of shape (n,)
        One less that, accurate when it is tiny.
    variance : array of shape (n,)
    inclusion : array with one entry per group
    evidence : float
        The log odds of the readings against all coefficients being zero.
    """

    shrinkage: Tensor
    left: Tensor
    variance: Tensor
    inclusion: Tensor
    evidence: float


class ClusteredMixture:
    """Each group is zero, or is drawn from one of the Gaussian slabs.

    With a learned probability, the kinship, it takes the component of one of its neighbours.

    Parameters
    ----------
    scale : array of shape (n,) or (1,)
        Multiplies the variances of the slabs, column by column. Its mean is 1.
    clustered : bool
        Whether the kinship may be above zero.
    """

    def __init__(self, problem: ProductProblem, scale: Tensor, clustered: bool) -> None:
        self._problem, self._scale, n = problem, scale, problem.operator.shape[1]
        density = DENSITY * min(problem.host.n_rows / n, 1.0)
        self.weights = np.append(1.0 - density, np.full(len(SPREADS), density / len(SPREADS)))
        self.variances = SPREADS * problem.host.n_rows / (n * density)
        self._floors = FAINT
        self._clustered = clustered and problem.groups.count > 2 * DISTANCES
        self._distances, self._steps, self._kin_steps, self.kinship = [1], 0, 0, 0.0

    def update(self, power: Tensor, doubt: Tensor, learn: bool = True) -> Belief:
        """Return the belief for readings of this ``power``, and ``learn`` by a step of EM."""
        problem = self._problem
        space, xp, groups = problem.space, problem.space.xp, problem.groups
        clarity = self._scale / doubt
        # Columns that the data hardly see must not raise the floors of the others.
        typical = (problem.n_reached + TINY) / (space.total(clarity * problem.reached) + TINY)
        # A floor that held more power than the data would raise the doubts, and so itself.
        most = problem.host.n_rows / (power.shape[0] * self.weights[1:])
        floors = np.minimum(self._floors * typical, most)
        reach = space.put(np.maximum(self.variances, floors)[:, None]) * clarity
        gains, weight = reach / (1.0 + reach), problem.host.weight
        fits = gains * (power * (weight / doubt))
        fits -= weight * xp.log1p(reach)
        members, evidence = self._classify(groups.total(fits))
        inclusion = xp.sum(members, axis=0)
        first = groups.spread(members) * gains
        shrinkage, masses = xp.sum(first, axis=0), xp.sum(first, axis=1)
        first *= gains
        if learn:
            self._learn_weights(members, inclusion)
            self.variances = space.get(first @ (power / self._scale) / (masses + TINY))
        scatter = xp.clip(xp.sum(first, axis=0) - shrinkage * shrinkage, 0.0, None)
        variance = shrinkage * doubt + power * scatter
        # Rounding hides what a wide slab leaves, so the least that any slab leaves is a floor.
        left = xp.maximum(1.0 - shrinkage, 1.0 / (1.0 + xp.max(reach, axis=0)))
        return Belief(shrinkage, left, variance, inclusion, evidence)

    def plainer(self, power: Tensor, doubt: Tensor, belief: Belief) -> tuple[Self, Belief] | None:
        """Return this mixture without faint slabs, if more doubt explains the readings as well.

        Faint slabs and noise trade off almost freely, so EM alone may never make up its mind.
        """
        if self._floors is PLAIN:
            return None
        problem, space, plain = self._problem, self._problem.space, copy(self)
        plain._floors, strength, count = PLAIN, power / doubt, problem.n_reached
        other, inflation = plain.update(power, doubt), 1.0
        for _ in range(PLAIN_STEPS):
            if problem.host.noise is None:
                zero = problem.groups.spread(1.0 - other.inclusion)
                zero = zero * space.mask(zero > ROUNDED) * problem.reached
                inflation = max(1.0, space.total(zero * strength) / (space.total(zero) + TINY))
            other = plain.update(power, inflation * doubt)
        null = space.total(strength) * (1.0 - 1.0 / inflation) - count * math.log(inflation)
        gain = other.evidence + problem.host.weight * null - belief.evidence
        return (plain, other) if gain > -FAINT_PRICE else None

    def around(self, moment: Tensor) -> Tensor:
        """Return each column's second ``moment``, averaged over its group and the neighbours."""
        groups, count = self._problem.groups, 2 * len(self._distances)
        own = groups.mean(moment / self._scale)
        return groups.spread((own + count * self._neighbours(own)) / (1 + count)) * self._scale

    def _neighbours(self, values: Tensor) -> Tensor:
        """Return the mean over each group's neighbours, along the last axis."""
        shifts = [side * distance for distance in self._distances for side in (-1, 1)]
        xp, n, far = self._problem.space.xp, values.shape[-1], max(self._distances)
        ring = xp.concat([values[..., n - far :], values, values[..., :far]], axis=-1)
        total = xp.zeros_like(values)
        for shift in shifts:
            total += ring[..., far + shift : far + shift + n]
        total *= 1.0 / len(shifts)
        return total

    def _classify(self, fits: Tensor) -> tuple[Tensor, float]:
        """Return each group's probability of each slab, given their log likelihoods over zero's."""
        space, xp = self._problem.space, self._problem.space.xp
        top = xp.clip(xp.max(fits, axis=0), 0.0, None)
        fits -= top
        slabs, zero = xp.exp(fits), xp.exp(-top)
        total = float(self.weights[0]) * zero + space.put(self.weights[1:]) @ slabs
        slabs *= 1.0 / total
        members = slabs * space.put(self.weights[1:, None])
        evidence = space.total(top + xp.log(total))
        self._steps += 1
        if not self._clustered or not (self.kinship or self._steps % RETRY == 1):
            return members, evidence
        # The neighbours are judged on their own readings, or a group would hear its own echo.
        near = self._neighbours(members)
        zero *= xp.clip(1.0 - xp.sum(near, axis=0), 0.0, None) / total
        near *= slabs
        advantage = xp.sum(near, axis=0) + zero - 1.0
        kinship, gain = self._kinship(advantage)
        self.kinship = kinship
        if kinship:
            self._kin_steps += 1
            if self._kin_steps in SURVEYS:
                self._distances = _likest(space.get(xp.sum(members, axis=0)))
            members = (members + kinship * (near - members)) / (1.0 + kinship * advantage)
        # Each pair of neighbours was counted from both sides.
        return members, evidence + gain / 2

    def _kinship(self, advantage: Tensor) -> tuple[float, float]:
        """Return it and its gain, given how much better each group's neighbours predict it."""
        space, chosen, best = self._problem.space, 0.0, 0.0
        for kinship in KINSHIPS:
            evidence = space.total(space.xp.log1p(kinship * advantage))
            if evidence < best + KINSHIP_PRICE:
                break
            chosen, best = kinship, evidence
        return chosen, best

    def _learn_weights(self, members: Tensor, inclusion: Tensor) -> None:
        """Take a step of EM, lengthened by the share of the information that it lacks."""
        space, count = self._problem.space, members.shape[1]
        counts = space.get(space.xp.sum(members, axis=1))
        sure = space.get(members @ inclusion)
        length = np.minimum((counts + 1.0) / (sure + 1.0), LONGEST)
        counts = np.append(max(count - counts.sum(), 0.0), counts) + PSEUDO_COUNT
        counts[1:] *= np.clip((counts / (count * self.weights))[1:] ** (length - 1.0), *LEAP)
        self.weights = counts / counts.sum()


def _likest(inclusion: Array) -> list[int]:
    """Return the distances at which groups are most alike."""
    spectrum = np.fft.rfft(inclusion - inclusion.mean())
    likeness = np.fft.irfft(np.abs(spectrum) ** 2, len(inclusion))[1 : len(inclusion) // 2 + 1]
    return [int(i) + 1 for i in np.argsort(-likeness, kind="stable")[:DISTANCES]]
