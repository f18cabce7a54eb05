"""Zhang and Rao's fixed-point algorithms, written plainly from their update rules.

Neither is on PyPI. Both are given the noise variance, which sblkit has to learn.
"""

import numpy as np
from scipy.linalg import solve, toeplitz

ITERATIONS, TOLERANCE, PRUNED = 600, 1e-5, 1e-10


def _settled(new: np.ndarray, old: np.ndarray) -> bool:
    return bool(np.abs(new - old).max() < TOLERANCE * np.abs(new).max())


def bsbl(A: np.ndarray, y: np.ndarray, size: int, noise: float) -> np.ndarray:
    """Run BSBL with the bound-optimisation rule and one AR(1) matrix for all blocks."""
    (m, n), B = A.shape, np.eye(size)
    blocks = A.reshape(m, -1, size).swapaxes(0, 1)
    gamma, mean = np.full(n // size, y.var()), np.zeros((n // size, size))
    for _ in range(ITERATIONS):
        kept = gamma > PRUNED * gamma.max()
        flat, g = np.hstack(blocks[kept]), gamma[kept, None, None]
        C = np.hstack(g * blocks[kept] @ B) @ flat.T + noise * np.eye(m)
        H = solve(C, flat, assume_a="pos").T.reshape(-1, size, m)
        scores, S, previous = H @ y, H @ blocks[kept], mean
        mean = np.zeros_like(mean)
        mean[kept] = g[:, 0] * scores @ B
        moment = (B - g * B @ S @ B + mean[kept, :, None] * mean[kept, None] / g).mean(0)
        rho = np.clip(moment.diagonal(1).mean() / moment.diagonal().mean(), -0.99, 0.99)
        B = toeplitz(rho ** np.arange(size))
        gamma[kept] *= np.sqrt(((scores @ B) * scores).sum(1) / (S * B).sum((1, 2)))
        if _settled(mean, previous):
            break
    return mean.ravel()


def t_msbl(A: np.ndarray, Y: np.ndarray, noise: float) -> np.ndarray:
    """Run T-MSBL, which learns a full T x T correlation matrix."""
    (m, n), T = A.shape, Y.shape[1]
    gamma, mean = np.ones(n), np.zeros((n, T))
    for _ in range(ITERATIONS):
        kept = gamma > 1e-4 * gamma.max()
        columns, g, previous = A[:, kept], gamma[kept], mean
        H = solve((columns * g) @ columns.T + noise * np.eye(m), columns * g, assume_a="pos").T
        mean = np.zeros_like(mean)
        X = mean[kept] = H @ Y
        B = X.T @ (X / g[:, None]) + 2 * np.eye(T)
        B *= T / B.trace()
        gamma[kept] = (X * solve(B, X.T, assume_a="pos").T).mean(1) + g - g * (H * columns.T).sum(1)
        if _settled(mean, previous):
            break
    return mean
