"""The model's formulas written out with dense inverses, and seeded problems to try them on.

Nothing here uses sblkit, so agreement with it is evidence. ``noise`` is a variance, one variance
per row, or a covariance.
"""

from typing import Any, NamedTuple

import numpy as np


def noise_matrix(noise, m):
    noise = np.asarray(noise)
    return noise if noise.ndim == 2 else np.diag(np.broadcast_to(noise, m))


def data_covariance(A, gamma, noise):
    return (A * gamma) @ A.conj().T + noise_matrix(noise, len(A))


def cost(A, y, gamma, noise):
    """Return ``log det C + y^H C^-1 y``, averaged over the vectors."""
    C, Y = data_covariance(A, gamma, noise), y.reshape(len(y), -1)
    return np.linalg.slogdet(C)[1] + np.vdot(Y, np.linalg.solve(C, Y)).real / Y.shape[1]


def log_evidence(A, y, gamma, noise):
    total = cost(A, y, gamma, noise) * y.size / len(y)
    if np.iscomplexobj(A) or np.iscomplexobj(y):
        return -(total + y.size * np.log(np.pi))
    return -(total + y.size * np.log(2 * np.pi)) / 2


def posterior(A, y, gamma, noise):
    """Return the mean and the covariance of x."""
    gain = gamma[:, None] * A.conj().T @ np.linalg.inv(data_covariance(A, gamma, noise))
    return gain @ y, np.diag(gamma) - gain @ A * gamma


def second_moment(A, y, gamma, noise):
    """Return the posterior mean of ``|x|^2``, averaged over the vectors."""
    mean, covariance = posterior(A, y.reshape(len(y), -1), gamma, noise)
    return np.mean(np.abs(mean) ** 2, 1) + covariance.diagonal().real


def slopes(A, y, gamma, noise):
    """Return s and q for each column: the gradient of the cost in gamma is ``s - q``."""
    whitened = np.linalg.solve(data_covariance(A, gamma, noise), A).conj().T
    q = np.mean(np.abs(whitened @ y.reshape(len(y), -1)) ** 2, 1)
    return np.einsum("ij,ji->i", whitened, A).real, q


def noise_slopes(A, y, gamma, noise):
    """Return s and q for a single noise variance."""
    inverse, Y = np.linalg.inv(data_covariance(A, gamma, noise)), y.reshape(len(y), -1)
    return inverse.trace().real, np.sum(np.abs(inverse @ Y) ** 2) / Y.shape[1]


def group_mean(values, groups):
    """Give each column the mean of its group; ``groups`` is as in `sblkit.fit`."""
    if np.ndim(groups) == 0:
        groups = np.arange(len(values)) // (groups or 1)
    return np.array([values[groups == label].mean() for label in groups])


class Case(NamedTuple):
    """``y = A x + noise``, with a ``gamma`` that is positive and equal within ``groups``."""

    A: np.ndarray
    y: np.ndarray
    x: np.ndarray
    noise: Any
    groups: Any
    gamma: np.ndarray


def draw(rng, shape, is_complex=False):
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape)) / 2**0.5 if is_complex else values


def case(shape=(14, 24), kind="real", vectors=None, groups=None, noise="number", seed=0):
    """Return a problem with three non-zeros and columns of unequal norms.

    ``kind`` is "real", "complex", "complex A" or "complex y"; ``groups`` is None, a size or
    "labels"; ``noise`` is "number", "vector" or "matrix".
    """
    rng, (m, n) = np.random.default_rng(seed), shape
    complex_y, each = kind in ("complex", "complex y"), () if vectors is None else (vectors,)
    A = draw(rng, shape, kind in ("complex", "complex A")) * rng.uniform(0.5, 2.0, n)
    x = np.zeros((n, *each), complex if complex_y else float)
    values = draw(rng, (3, *each), complex_y)
    x[rng.choice(n, 3, replace=False)] = values + values / np.abs(values)
    white = draw(rng, (m, *each), complex_y)
    if noise == "matrix":
        mixing = draw(rng, (m, 2 * m), kind == "complex")
        variance = 0.05 * mixing @ mixing.conj().T / (2 * m)
        y = A @ x + np.linalg.cholesky(variance) @ white
    else:
        variance = rng.uniform(0.02, 0.1, m) if noise == "vector" else 0.05
        y = A @ x + (np.sqrt(variance) * white.T).T
    if groups == "labels":
        groups = rng.choice(list("abcdefgh"), n)
    gamma = group_mean(rng.uniform(0.1, 2.0, n), groups)
    return Case(A, y if complex_y else y.real, x, variance, groups, gamma)


def assert_close(actual, expected, tolerance=1e-8):
    """Compare to within a share of the largest expected entry, whatever the units."""
    assert np.shape(actual) == np.shape(expected)
    margin = tolerance * np.abs(expected).max(initial=0.0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=margin)


def assert_is_posterior(result, A, y, tolerance=1e-7):
    """Check that every field of a result belongs to its own gamma and noise."""
    at = A, y, result.gamma, result.noise_variance
    mean, covariance = posterior(*at)
    assert_close(result.mean, mean, tolerance)
    assert_close(result.variance, covariance.diagonal().real, tolerance)
    assert_close(result.covariance(), covariance, tolerance)
    np.testing.assert_allclose(result.log_evidence, log_evidence(*at), tolerance, tolerance)
    np.testing.assert_allclose(result.history[-1], cost(*at), tolerance, tolerance)


def assert_is_optimal(result, A, y, groups=None, tolerance=1e-3):
    """Check the optimality conditions of type-II maximum likelihood on every column."""
    s, q = slopes(A, y, result.gamma, result.noise_variance)
    excess = group_mean(q, groups) / group_mean(s, groups) - 1
    assert result.converged
    assert excess.max() < tolerance
    assert excess[result.gamma > 0].min(initial=0.0) > -tolerance


def separate_problems(A, count, k=3, noise=0.01, seed=0):
    """Return X and Y for ``count`` problems, each with its own k non-zeros of size 1 to 2."""
    rng, is_complex = np.random.default_rng(seed), np.iscomplexobj(A)
    values = draw(rng, (A.shape[1], count), is_complex)
    present = rng.random(values.shape).argsort(0) < k
    X = present * values / np.abs(values) * rng.uniform(1.0, 2.0, values.shape)
    return X, A @ X + noise**0.5 * draw(rng, (len(A), count), is_complex)
