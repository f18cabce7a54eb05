"""Other implementations, each called with its own defaults and read into one form.

All of them take a real matrix. ``noise`` is the variance, and None lets the peer learn it.
"""

from typing import NamedTuple

import numpy as np
from fastrvm._sparsebayes_bindings import SparseBayes
from mne.inverse_sparse._gamma_map import _gamma_map_opt
from sklearn.linear_model import ARDRegression

import sblkit as sbl

# What fastrvm's own estimators allow. The core's default of 1000 ends large fits early.
FASTRVM_ITERATIONS = 10_000


class Estimate(NamedTuple):
    """A peer's answer, under the names that `sblkit.Result` uses."""

    mean: np.ndarray
    gamma: np.ndarray
    noise_variance: float

    @property
    def support(self) -> np.ndarray:
        """The columns that were kept."""
        return np.flatnonzero(self.gamma)


def fastrvm(A: np.ndarray, y: np.ndarray, noise: float | None = None) -> Estimate:
    """Run the compiled core of fastrvm on A itself, with no kernel and no estimator around it."""
    known = {} if noise is None else {"fixed_noise": True, "noise_std": noise**0.5}
    found = SparseBayes(iterations=FASTRVM_ITERATIONS, **known).inference(A, y)
    mean, gamma = np.zeros((2, A.shape[1]))
    kept = found["relevant_idx"].ravel()
    mean[kept], gamma[kept] = found["mean"].ravel(), 1 / found["alpha"].ravel()
    return Estimate(mean, gamma, 1 / found["beta"])


def ard(A: np.ndarray, y: np.ndarray) -> Estimate:
    """Run scikit-learn's ARDRegression without an intercept. It always learns the noise."""
    model = ARDRegression(fit_intercept=False).fit(A, y)
    gamma = np.where(model.lambda_ < model.threshold_lambda, 1 / model.lambda_, 0.0)
    return Estimate(model.coef_, gamma, 1 / model.alpha_)


def gamma_map(A: np.ndarray, y: np.ndarray, noise: float, group_size: int = 1) -> Estimate:
    """Run the solver inside MNE's `gamma_map` on y of shape (m,) or (m, T)."""
    Y = y.reshape(len(y), -1)
    values, kept = _gamma_map_opt(Y, A, noise, group_size=group_size, verbose="error")
    mean, gamma = np.zeros((A.shape[1], Y.shape[1])), np.zeros(A.shape[1])
    mean[kept] = values
    # MNE does not return gamma, but a posterior mean is gamma times A^T residual / noise.
    scores = A[:, kept].T @ (Y - A[:, kept] @ values) / noise
    gamma[kept] = np.linalg.norm(values, axis=1) / np.linalg.norm(scores, axis=1)
    return Estimate(mean.reshape(-1, *y.shape[1:]), gamma, noise)


def cost(A: np.ndarray, y: np.ndarray, answer: Estimate | sbl.Result) -> float:
    """Return ``log det C + y^H C^-1 y`` at an answer, ours or a peer's, computed the same way."""
    return float(sbl.posterior(A, y, answer.gamma, answer.noise_variance).history[0])
