"""Random sparse problems with a known answer."""

from typing import Any, NamedTuple

import numpy as np


class Simulated(NamedTuple):
    """``y = A x + noise``, where ``noise`` is the variance."""

    A: np.ndarray
    x: np.ndarray
    y: np.ndarray
    noise: float


def gaussian(rng: np.random.Generator, shape: Any, is_complex: bool = False) -> np.ndarray:
    """Draw entries of unit variance."""
    values = rng.standard_normal(shape)
    return (values + 1j * rng.standard_normal(shape)) / 2**0.5 if is_complex else values


def observe(rng: np.random.Generator, A: np.ndarray, x: np.ndarray, snr: float) -> Simulated:
    """Measure ``x`` with white noise ``snr`` dB below the signal."""
    clean = A @ x
    noise = float(np.mean(np.abs(clean) ** 2)) * 10 ** (-snr / 10)
    y = clean + noise**0.5 * gaussian(rng, clean.shape, np.iscomplexobj(clean))
    return Simulated(A, x, y, noise)


def sparse_problem(
    m: int,
    n: int,
    k: int,
    snr: float = 20.0,
    seed: int = 0,
    signs: bool = False,
    rho: float = 0.0,
    vectors: int | None = None,
    is_complex: bool = False,
) -> Simulated:
    """Draw k Gaussian (or ±1) coefficients, and Gaussian columns whose neighbours correlate."""
    rng = np.random.default_rng([seed, m, n, k])
    A = gaussian(rng, (m, n), is_complex) / m**0.5
    for j in range(1, n if rho else 0):
        A[:, j] = rho * A[:, j - 1] + (1 - rho**2) ** 0.5 * A[:, j]
    values = gaussian(rng, k if vectors is None else (k, vectors), is_complex)
    x = np.zeros((n, *values.shape[1:]), A.dtype)
    x[rng.choice(n, k, replace=False)] = values / np.abs(values) if signs else values
    return observe(rng, A, x, snr)


def oracle(problem: Simulated) -> np.ndarray:
    """Return the posterior mean given the true support and noise."""
    A, x, y, noise = problem
    support = np.flatnonzero(x.reshape(len(x), -1).any(1))
    columns = A[:, support]
    ridge = noise / np.mean(np.abs(x[support]) ** 2) * np.eye(len(support))
    estimate = np.zeros_like(x)
    estimate[support] = np.linalg.solve(columns.conj().T @ columns + ridge, columns.conj().T @ y)
    return estimate


def error_db(estimate: np.ndarray, x: np.ndarray) -> float:
    """Return the squared error relative to the signal's energy, in dB."""
    return float(10 * np.log10(np.sum(np.abs(estimate - x) ** 2) / np.sum(np.abs(x) ** 2) + 1e-300))


def power_law(m: int, n: int, decay: float = 1.0, snr: float = 30.0, seed: int = 0) -> Simulated:
    """Draw coefficients whose sorted sizes fall as ``rank ** -decay``."""
    rng = np.random.default_rng([seed, m, n])
    x = rng.permutation(rng.choice([-1.0, 1.0], n) * np.arange(1.0, n + 1) ** -decay)
    return observe(rng, gaussian(rng, (m, n)) / m**0.5, x, snr)
