"""The likelihood of class labels, and the Gaussian problem that matches it near given logits.

Logits are an (m, c) array: one column for two classes, and one per class for more. Intercepts have
a flat prior, and are integrated out of the Gaussian problem.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import DenseDictionary
from sblkit.model.features import Features, Reweighted
from sblkit.model.groups import Singletons
from sblkit.model.problem import Problem

# A row that is confidently wrong has a slope but no curvature, so its Gaussian stand-in would lie
# at infinity. Its curvature is held above this share of its slope, which does not move the mode.
LEAST_CURVATURE = 1e-6

# No probability counts for less than this in the curvature, so that no row has zero weight.
LEAST_PROBABILITY = 1e-12

# This share is added to the diagonal of a softmax Hessian, which is singular whenever all classes
# use the same column. It does not move the mode either.
RIDGE = 1e-10


class Point(NamedTuple):
    """Coefficients on the k ``columns``, numbered ``chosen``, and the logits that they give."""

    chosen: Array
    columns: Array
    coefficients: Array
    intercepts: Array
    logits: Array


class Expansion(NamedTuple):
    """A Gaussian problem with unit noise whose slope and curvature are the likelihood's.

    Attributes
    ----------
    subset : Subset
    residual : ndarray of shape (m, c)
        The slope of the log likelihood in the logits.
    level : ndarray of shape (c,)
    centre : callable
        Given the coefficients of some columns, the intercepts have the mean
        ``level - centre(index, columns) @ coefficients``.
    spread : ndarray of shape (f, c)
        Their covariance is then ``spread^T spread``; f of them are free.
    log_determinant : float
        Of the precision of the free intercepts.
    """

    subset: Subset
    residual: Array
    level: Array
    centre: Callable[[Array, Array], Array]
    spread: Array
    log_determinant: float


class Likelihood(ABC):
    """Labels, and the columns that may explain them.

    Attributes
    ----------
    groups : Singletons
        The n columns.
    counts : ndarray of shape (m, classes)
        How often each row was seen with each label. Every row and every class has been seen.
    totals, sizes : ndarray of shapes (m,) and (classes,)
        The sums of ``counts`` for each row and for each class.
    surprise : ndarray of shape (classes,)
        The loss for one label of each class, in the model without columns.
    empty_loss : float
        That model's whole loss.
    """

    def __init__(self, n: int, counts: Array, intercept: bool) -> None:
        # Sums over the classes are much faster along columns.
        counts = np.asfortranarray(counts)
        self.groups, self.counts, self.intercept = Singletons(n), counts, intercept
        self.totals, self.sizes = counts.sum(1), counts.sum(0)
        self.surprise = -np.log(self.sizes / self.sizes.sum())
        if not intercept:
            self.surprise[:] = math.log(len(self.sizes))
        self.empty_loss = dense.inner(self.sizes, self.surprise)
        self.empty_log_determinant = intercept * (
            np.log(self.sizes).sum() - math.log(self.sizes.sum())
        )

    def empty_cost(self) -> float:
        """Return minus the Laplace log evidence of the model without columns."""
        return self.empty_loss + self.empty_log_determinant / 2

    @abstractmethod
    def columns(self, index: Array) -> Array:
        """Return the (m, k) columns ``index``."""

    @abstractmethod
    def logits(self, columns: Array, index: Array, coefficients: Array) -> Array:
        """Return the logits, without intercepts, given the `columns` ``index``."""

    @abstractmethod
    def base_rates(self) -> Array:
        """Return the best intercepts for a model without columns."""

    @abstractmethod
    def loss(self, logits: Array) -> float:
        """Return the negative log likelihood."""

    @abstractmethod
    def slopes(self, logits: Array) -> tuple[Array, Array]:
        """Return the (m, c) slopes of the log likelihood, and the diagonals of its curvature."""

    @abstractmethod
    def along(self, logits: Array) -> tuple[Array, Callable[[Array], float]]:
        """Return those slopes, and a function that gives the curvature along a step in logits."""

    @abstractmethod
    def expand(self, point: Point) -> Expansion:
        """Return the expansion at ``point``."""

    @abstractmethod
    def skew(self, logits: Array, covariance: Array) -> Array:
        """Return, per unit of count, the slope in the logits of ``trace(covariance Hessian)``.

        The rows are any p rows, and ``covariance`` has shape (p, c, c).
        """


class Logistic(Likelihood):
    """Two classes. The Gaussian problem is a weighted regression on the features themselves."""

    def __init__(self, features: Features, counts: Array, intercept: bool) -> None:
        super().__init__(features.shape[1], counts, intercept)
        self.features = features
        self._no, self._yes = counts[:, 0].copy(), counts[:, 1].copy()

    def columns(self, index: Array) -> Array:
        return self.features.columns(index)

    def logits(self, columns: Array, index: Array, coefficients: Array) -> Array:
        return dense.matmul(columns, coefficients[:, None])

    def base_rates(self) -> Array:
        return np.array([self.intercept * math.log(self.sizes[1] / self.sizes[0])])

    def loss(self, logits: Array) -> float:
        logit = logits[:, 0]
        size = np.abs(logit)
        wrong = np.where(logit > 0, self._no, self._yes)
        return dense.inner(self.totals, np.log1p(np.exp(-size))) + dense.inner(wrong, size)

    def slopes(self, logits: Array) -> tuple[Array, Array]:
        yes, no = expit(logits[:, 0]), expit(-logits[:, 0])
        residual = self._yes * no - self._no * yes
        precision = self.totals * (yes * no + LEAST_PROBABILITY)
        np.maximum(precision, LEAST_CURVATURE * np.abs(residual), out=precision)
        return residual[:, None], precision[:, None]

    def along(self, logits: Array) -> tuple[Array, Callable[[Array], float]]:
        residual, precision = self.slopes(logits)
        return residual, lambda step: dense.inner(precision, step * step)

    def expand(self, point: Point) -> Expansion:
        residual, precision = self.slopes(point.logits)
        dictionary = Reweighted(self.features, precision[:, 0], self.intercept)
        data, level = dictionary.whiten(point.logits + residual / precision)
        problem = Problem(dictionary, data, self.groups, 0.5, 1.0, len(data))
        return Expansion(
            Subset(problem, point.chosen, dictionary.whiten(point.columns)[0]),
            residual,
            level[0],
            lambda _, columns: dense.correlate(dictionary.averager, columns),
            np.full((int(self.intercept), 1), dictionary.total**-0.5),
            self.intercept * math.log(dictionary.total),
        )

    def skew(self, logits: Array, covariance: Array) -> Array:
        yes, no = expit(logits), expit(-logits)
        return covariance[:, 0] * yes * no * (no - yes)


class Softmax(Likelihood):
    """Three or more classes, and a pool of P columns that each feed the logit of one class.

    Whitening would multiply the rows by the number of classes. So the Gaussian problem is stated
    on P rows instead, by a root of the Hessian.

    Parameters
    ----------
    pool : ndarray of shape (m, P)
    owner : ndarray of shape (P,)
        The class of each column.
    """

    def __init__(self, pool: Array, owner: Array, counts: Array, intercept: bool) -> None:
        super().__init__(len(owner), counts, intercept)
        self.pool, self.owner = pool, owner
        classes = counts.shape[1]
        # Adding a constant to every logit changes nothing, so the first intercept stays at 0.
        self._free = np.arange(1, classes if intercept else 1)
        self._design = np.vstack([np.ones((len(self._free), len(pool))), pool.T]).T
        self._feeds = np.concatenate([self._free, owner])
        self._members = [np.flatnonzero(self._feeds == label) for label in range(classes)]

    def columns(self, index: Array) -> Array:
        return dense.take_columns(self.pool, index)

    def logits(self, columns: Array, index: Array, coefficients: Array) -> Array:
        owned = self.owner[index, None] == np.arange(self.counts.shape[1])
        return dense.matmul(columns, owned * coefficients[:, None])

    def base_rates(self) -> Array:
        return self.intercept * np.log(self.sizes / self.sizes[0])

    def loss(self, logits: Array) -> float:
        return -dense.inner(self.counts.T, _log_shares(logits).T)

    def slopes(self, logits: Array) -> tuple[Array, Array]:
        probability = _shares(logits)
        residual = self.counts - self.totals[:, None] * probability
        # The complement of a probability near 1 is mostly rounding, which the floor outweighs.
        precision = self.totals[:, None] * (probability * (1 - probability) + LEAST_PROBABILITY)
        return residual, np.maximum(precision, LEAST_CURVATURE * np.abs(residual))

    def along(self, logits: Array) -> tuple[Array, Callable[[Array], float]]:
        probability = _shares(logits)
        expected = self.totals[:, None] * probability

        def bend(step: Array) -> float:
            step = step - (probability * step).sum(1, keepdims=True)
            return float((expected * step * step).sum())

        return self.counts - expected, bend

    def expand(self, point: Point) -> Expansion:
        size, classes = len(self.owner), self.counts.shape[1]
        residual, precision = self.slopes(point.logits)
        free, f = self._free, len(self._free)
        hessian = self._hessian(_shares(point.logits), precision)
        slope = dense.correlate(self._design, residual)[np.arange(f + size), self._feeds]
        value = np.zeros(f + size)
        value[:f], value[f + point.chosen] = point.intercepts[free], point.coefficients

        # With the intercepts first, the last rows of the root are the problem without them.
        factor = dense.cholesky(hessian)
        assert factor is not None
        data = dense.matvec(factor.T, value + dense.cholesky_solve(factor, slope))
        spread = np.zeros((f, classes))
        spread[:, free] = dense.invert_lower(factor[:f, :f])
        centre = dense.matmul(factor[f:, :f], spread).T
        root = DenseDictionary(np.asfortranarray(factor[f:, f:].T))
        problem = Problem(root, data[f:, None], self.groups, 0.5, 1.0, size + 1)
        return Expansion(
            Subset(problem, point.chosen),
            residual,
            dense.matvec(spread.T, data[:f]),
            lambda index, _: centre[:, index],
            spread,
            dense.log_determinant(factor[:f, :f]),
        )

    def skew(self, logits: Array, covariance: Array) -> Array:
        probability = _shares(logits)
        own = np.einsum("paa->pa", covariance) - 2 * np.einsum(
            "pab,pb->pa", covariance, probability
        )
        return probability * (own - (probability * own).sum(1, keepdims=True))

    def _hessian(self, probability: Array, precision: Array) -> Array:
        """Return the Hessian over the free intercepts and the pool, given that of `slopes`."""
        design, owner = self._design, self._feeds
        hessian = -dense.gram(design * (probability * np.sqrt(self.totals)[:, None])[:, owner])
        white = design * np.sqrt(precision)[:, owner]
        for own in self._members:
            hessian[own[:, None], own] = dense.gram(dense.take_columns(white, own))
        diagonal = dense.diagonal(hessian)
        diagonal += RIDGE * diagonal + LEAST_PROBABILITY * self.totals.sum()
        return hessian


def _shares(logits: Array) -> Array:
    """Return the softmax of each row. SciPy's takes three times as long on a small array."""
    powers = np.exp(logits - logits.max(1, keepdims=True))
    powers /= powers.sum(1, keepdims=True)
    return powers


def _log_shares(logits: Array) -> Array:
    logits = logits - logits.max(1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))
