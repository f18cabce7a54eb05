"""Sums of waves with known truth, their Cramer-Rao bound, and the usual ways to find them."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.signal import find_peaks


def circular(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Draw complex Gaussian numbers of variance 1."""
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / 2**0.5


def phases(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Draw complex numbers of modulus 1."""
    return np.exp(2j * np.pi * rng.random(shape))


def steering(m: int, angles: np.ndarray) -> np.ndarray:
    """Return the columns of a line of m sensors, half a wavelength apart."""
    return np.exp(1j * np.pi * np.outer(np.arange(m), np.sin(np.radians(angles))))


def bound(A: np.ndarray, slopes: np.ndarray, X: np.ndarray, noise: float) -> np.ndarray:
    """Return the Cramer-Rao variances of one parameter a column, with the amplitudes X unknown."""
    outside = slopes - A @ np.linalg.lstsq(A, slopes)[0]
    information = 2 / noise * ((outside.conj().T @ outside) * (X @ X.conj().T).T).real
    return np.linalg.inv(information).diagonal()


def matched(found: np.ndarray, truth: Sequence[float], turn: float = 0.0) -> tuple[np.ndarray, ...]:
    """Pair estimates with true values, modulo ``turn``. Return both indices, and the errors."""
    errors = np.subtract.outer(truth, found)
    errors = (errors + turn / 2) % turn - turn / 2 if turn else errors
    true, estimated = linear_sum_assignment(np.abs(errors))
    return estimated, true, -errors[true, estimated]


def rms(values: Sequence[np.ndarray]) -> float:
    """Return the root mean square over all the arrays."""
    return float(np.sqrt(np.mean(np.abs(np.concatenate(values)) ** 2))) if len(values) else np.nan


def highest(spectrum: np.ndarray, k: int) -> np.ndarray:
    """Return the places of the k highest peaks."""
    peaks = find_peaks(np.pad(spectrum, 1))[0] - 1
    return np.sort(peaks[np.argsort(-spectrum[peaks])[:k]])


def music(A: np.ndarray, Y: np.ndarray, k: int) -> np.ndarray:
    """Return the k columns that MUSIC picks."""
    signal = np.linalg.eigh(Y @ Y.conj().T)[1][:, -k:]
    return highest((np.abs(signal.conj().T @ A) ** 2).sum(0), k)


def grid_sbl(A: np.ndarray, Y: np.ndarray, k: int) -> np.ndarray:
    """Return the k columns that the fixed point of Gerstoft et al. picks, with its noise rule."""
    m, S = len(A), Y @ Y.conj().T / Y.shape[1]
    root = Y / Y.shape[1] ** 0.5 if Y.shape[1] <= m else np.linalg.cholesky(S)
    gamma, noise = (np.abs(A.conj().T @ root) ** 2).sum(1) / m**2, 0.1 * S.trace().real / m
    for _ in range(500):
        active = gamma > 1e-4 * gamma.max()
        columns = A[:, active]
        C = (columns * gamma[active]) @ columns.conj().T + noise * np.eye(m)
        B = np.linalg.inv(C) @ columns
        q, s = (np.abs(B.conj().T @ root) ** 2).sum(1), (columns.conj() * B).sum(0).real
        before, gamma = gamma, np.zeros_like(gamma)
        gamma[active] = before[active] * np.sqrt(q / s)
        basis = np.linalg.qr(A[:, highest(gamma, k)])[0]
        noise = (S.trace().real - (np.abs(basis.conj().T @ root) ** 2).sum()) / (m - k)
        if np.abs(gamma - before).sum() < 1e-3 * before.sum():
            break
    return highest(gamma, k)
