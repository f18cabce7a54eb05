"""The covariance when every coefficient is active: all share a variance, and some have more.

The Hessian over n features and c logits is too large to factor, so it is simplified in two ways:

- The logits are taken to be independent. Only c - 1 of their directions matter, so each counts for
  that share of a logit whose curvature is larger by the same factor. Two classes have one logit.
- Only the leading directions of the features are kept apart. The others, the bulk, have one
  posterior variance, and add a noise of their own to each row (the TAP equations).
"""

from typing import NamedTuple

import numpy as np

from sblkit.inference.labels.likelihood import RIDGE, Likelihood
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.features import Features

# Features of no higher rank than the first number have no bulk. Others have the second number of
# leading directions, which must be a small share of the rank for the bulk to look like noise.
WHOLE_RANK, LEADING = 160, 64

# There are fewer where they would hold more entries than this (256 MB).
MOST_ENTRIES = 2**25

# Newton's method reaches the variance of the bulk from below, to a few digits in this many steps.
BULK_STEPS = 8


class Variances(NamedTuple):
    """The prior variance that all coefficients have, and the (n, c) ``extra`` ones of a few."""

    shared: float
    extra: Array

    def total(self) -> Array:
        """Return the (n, c) prior variances."""
        return self.shared + self.extra


class Basis(NamedTuple):
    """Some features, their (m, r) ``columns`` along (n, r) orthonormal ``directions``, and the
    (m, 1) energy of each row along the others."""

    features: Features
    directions: Array
    columns: Array
    bulk: Array

    @classmethod
    def along(cls, features: Features, directions: Array) -> "Basis":
        """Split the features at the given directions."""
        columns = np.asfortranarray(features.times(directions))
        bulk = np.maximum(features.row_energy() - dense.row_energy(columns), 0.0)
        return cls(features, directions, columns, bulk[:, None])

    @classmethod
    def leading(cls, features: Features) -> "Basis":
        """Split the features at their leading principal components, found roughly."""
        m, n = features.shape
        rank = min(m, n) if min(m, n) <= WHOLE_RANK else LEADING
        rank = max(1, min(rank, MOST_ENTRIES // max(m, n)))
        if rank == n:
            directions = np.eye(n)
        else:
            rows = np.eye(m) if rank == m else _mixtures(features, rank)
            directions = np.ascontiguousarray(dense.orthonormalize(features.correlate(rows))[0])
        basis = cls.along(features, directions)
        return basis._replace(bulk=np.zeros((m, 1))) if rank == min(m, n) else basis

    def design(self, own: Array, intercept: bool = True) -> Array:
        """Return new columns for one logit: the intercept, the features ``own``, and the basis."""
        m, r = self.columns.shape
        design = np.empty((m, 1 + len(own) + r), order="F")
        design[:, 0], design[:, -r:] = intercept, self.columns
        if len(own):
            design[:, 1:-r] = self.features.columns(own)
        return design


def _mixtures(features: Features, count: int) -> Array:
    """Return random mixtures of the rows, with one power iteration towards the leading ones."""
    start = np.random.default_rng(0).standard_normal((features.shape[1], count))
    return features.times(features.correlate(features.times(start)))


def logit_share(c: int) -> float:
    """Return what each of c logits counts for."""
    return 1.0 - (c > 1) / c


class Spread(NamedTuple):
    """The posterior covariance of the intercepts and coefficients.

    Attributes
    ----------
    directions : ndarray of shape (n, r)
    own : list of ndarray
        For each logit, the k features that have an extra variance.
    roots : list of ndarray of shape (1 + k + r, 1 + k + r)
        For each logit, ``root^T root`` is the covariance of the weights on its `Basis.design`.
    bulk : ndarray of shape (c,)
        The variance along each of the other directions.
    log_determinant : float
        Of the posterior precision of the coefficients, in units of the prior's.
    """

    directions: Array
    own: list[Array]
    roots: list[Array]
    bulk: Array
    log_determinant: float

    @classmethod
    def at(
        cls, logits: Array, basis: Basis, likelihood: Likelihood, variances: Variances
    ) -> "Spread":
        """Return the covariance that the curvature of the likelihood at ``logits`` gives."""
        (n, r), c, intercept = basis.directions.shape, logits.shape[1], likelihood.intercept
        share, shared = logit_share(c), variances.shared
        precision = likelihood.slopes(logits)[1] / share
        bulk, log_determinant = np.full(c, shared), 0.0
        if basis.bulk.any():
            bulk = _bulk_variance(precision * basis.bulk, n - r, shared)
            load = precision * basis.bulk * bulk
            of_rows = (np.log1p(load) - load / (1.0 + load)).sum()
            log_determinant += share * (of_rows + (n - r) * np.log(shared / bulk).sum())
            precision /= 1.0 + load
        owns, roots = [np.flatnonzero(extra) for extra in variances.extra.T], []
        for own, extra, weights in zip(owns, variances.extra.T, precision.T, strict=True):
            white = basis.design(own, intercept)
            white *= np.sqrt(weights)[:, None]
            # Without an intercept, its column is zero, and a unit prior keeps it out of the sums.
            prior = np.concatenate([[1.0], extra[own], np.full(r, shared)])
            hessian = dense.gram(white)
            diagonal = dense.diagonal(hessian)
            diagonal *= 1.0 + RIDGE
            diagonal[int(intercept) :] += 1.0 / prior[int(intercept) :]
            factor = dense.cholesky(hessian)
            assert factor is not None
            pivots = np.log(factor.diagonal() ** 2 * prior)
            # A feature that stands out for one logit counts in full.
            log_determinant += share * pivots[1:].sum() + (1.0 - share) * pivots[1:-r].sum()
            roots.append(dense.invert_lower(factor))
            roots[-1][:, 0] *= intercept
        return cls(basis.directions, owns, roots, bulk, float(log_determinant))

    def times(self, slope: Array, level: Array) -> tuple[Array, Array]:
        """Return the covariance times (n, c) coefficients and (c,) intercepts."""
        product, shift, r = slope * self.bulk, level.copy(), self.directions.shape[1]
        along = dense.correlate(self.directions, slope)
        for logit, (own, root) in enumerate(zip(self.own, self.roots, strict=True)):
            vector = np.concatenate([level[logit, None], slope[own, logit], along[:, logit]])
            vector = dense.matvec(root.T, dense.matvec(root, vector))
            shift[logit] = vector[0]
            product[own, logit] += vector[1:-r]
            along[:, logit] = vector[-r:] - self.bulk[logit] * along[:, logit]
        return product + dense.matmul(self.directions, along), shift

    def of_coefficients(self, index: Array) -> Array:
        """Return the (p, c) variances of the coefficients of the features ``index``."""
        along = self.directions[index]
        variance = np.maximum(1.0 - dense.row_energy(along), 0.0)[:, None] * self.bulk
        for logit, (own, root) in enumerate(zip(self.own, self.roots, strict=True)):
            design = np.hstack([index[:, None] == own, along])
            variance[:, logit] += dense.row_energy(dense.matmul(design, root[:, 1:].T))
        return variance

    def of_logits(self, rows: Basis) -> Array:
        """Return the (p, c) variances of the logits of some rows, split at the `directions`."""
        spreads = (
            dense.column_energy(dense.lower_matmul(root, rows.design(own).T))
            for own, root in zip(self.own, self.roots, strict=True)
        )
        return np.array(list(spreads)).T + rows.bulk * self.bulk


def _bulk_variance(load: Array, size: int, prior: float) -> Array:
    """Return the v at which ``size`` directions lose as much of their variance as the rows take.

    ``load`` is each row's curvature times its energy in the bulk, for each logit.
    """
    variance = np.zeros(load.shape[1])
    for _ in range(BULK_STEPS):
        left = 1.0 / (1.0 + load * variance)
        taken = load * left
        shortfall = size * (1.0 - variance / prior) - taken.sum(0) * variance
        variance += shortfall / (size / prior + (taken * left).sum(0))
    return variance
