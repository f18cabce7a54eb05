"""Small instances of large problems, with their dense matrices as the truth."""

import numpy as np
from scipy.fft import dct, idct
from scipy.linalg import convolution_matrix
from scipy.sparse.linalg import LinearOperator


def partial_dct(rows, n):
    def adjoint(u):
        full = np.zeros(n)
        full[rows] = u.ravel()
        return dct(full, norm="ortho")

    def forward(x):
        return idct(x.ravel(), norm="ortho")[rows]

    return LinearOperator((len(rows), n), forward, adjoint, dtype=float)


def spikes(rng, n, k):
    x = np.zeros(n)
    x[rng.choice(n, k, replace=False)] = rng.standard_normal(k)
    return x


def sensing(n, k, seed=0, std=0.01):
    """Return a quarter of the rows of a DCT, the data, the truth, and the other rows."""
    rng = np.random.default_rng(seed)
    rows, others = np.split(rng.permutation(n), [n // 4])
    A, x = partial_dct(rows, n), spikes(rng, n, k)
    return A, A @ x + std * rng.standard_normal(len(rows)), x, partial_dct(others, n)


def blur(n, width=3.0):
    t = np.arange(-15, 16) / width
    return convolution_matrix(np.exp(-t * t / 2), n, "same")


def error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def oracle(A, y, x):
    """Least squares on the true support."""
    support, best = np.flatnonzero(x), np.zeros_like(x)
    units = np.zeros((len(x), len(support)))
    units[support, np.arange(len(support))] = 1.0
    best[support] = np.linalg.lstsq(A @ units, y)[0]
    return best
