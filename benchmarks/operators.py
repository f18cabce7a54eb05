"""Large problems whose dictionaries are fast transforms, and FISTA as the peer for them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pylops
from pylops.optimization.sparsity import fista
from scipy.fft import dct, fft2, idct, ifft2
from scipy.sparse import csc_array, issparse
from scipy.sparse.linalg import LinearOperator, eigsh

from benchmarks.harness import timed


class Case(NamedTuple):
    """An operator, data, and the coefficients that made them."""

    A: Any
    y: np.ndarray
    x: np.ndarray

    def error(self, estimate: np.ndarray) -> float:
        """Return the relative error of an estimate of x."""
        return float(np.linalg.norm(estimate - self.x) / np.linalg.norm(self.x))


def spikes(rng: np.random.Generator, n: int, k: int) -> np.ndarray:
    """Return ``k`` Gaussian amplitudes at random places among ``n``."""
    x = np.zeros(n)
    x[rng.choice(n, k, replace=False)] = rng.standard_normal(k)
    return x


def cosine(n: int, k: int, seed: int = 0, share: float = 0.25, std: float = 0.01) -> Case:
    """A random ``share`` of the rows of the orthonormal DCT."""
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.choice(n, int(share * n), replace=False))

    def adjoint(u: np.ndarray) -> np.ndarray:
        full = np.zeros(n)
        full[rows] = u
        return dct(full, norm="ortho", overwrite_x=True)

    A = LinearOperator((len(rows), n), lambda x: idct(x, norm="ortho")[rows], adjoint, dtype=float)
    x = spikes(rng, n, k)
    return Case(A, A @ x + std * rng.standard_normal(len(rows)), x)


def deconvolution(n: int, k: int, pulse: str, seed: int = 0, std: float = 0.01) -> Case:
    """Spikes seen through a "ricker" wavelet or a "gaussian" blur, 3 samples wide."""
    rng, t = np.random.default_rng(seed), np.arange(-15, 16) / 3
    h = np.exp(-t * t / 2) * (1 - t * t if pulse == "ricker" else 1)
    A, x = pylops.signalprocessing.Convolve1D(n, h, offset=15), spikes(rng, n, k)
    return Case(A, A @ x + std * rng.standard_normal(n), x)


def image(picture: np.ndarray, wavelet: str = "haar", seed: int = 0, std: float = 0.01) -> Case:
    """A quarter of the Fourier samples, denser near the origin, of a picture in a wavelet basis.

    The picture is real, so the real and imaginary parts of the samples are separate rows.
    """
    rng, shape = np.random.default_rng(seed), picture.shape
    radius = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")).ravel()
    urgency = rng.exponential(size=radius.size) * (radius + 0.01) ** 2
    rows = np.sort(np.argsort(urgency)[: radius.size // 4])
    basis = pylops.signalprocessing.DWT2D(shape, wavelet=wavelet, level=4)

    def forward(x: np.ndarray) -> np.ndarray:
        return fft2(basis.rmatvec(x).reshape(shape), norm="ortho").ravel()[rows].view(float)

    def adjoint(u: np.ndarray) -> np.ndarray:
        full = np.zeros(radius.size, complex)
        full[rows] = np.ascontiguousarray(u).view(complex)
        return basis.matvec(ifft2(full.reshape(shape), norm="ortho").real.ravel())

    A = pylops.FunctionOperator(forward, adjoint, 2 * len(rows), radius.size)
    x = basis.matvec(picture.ravel())
    return Case(A, A @ x + std * rng.standard_normal(2 * len(rows)), x)


def sparse_matrix(m: int, n: int, k: int, seed: int = 0, std: float = 0.01) -> Case:
    """Ten Gaussian entries in each column."""
    rng = np.random.default_rng(seed)
    places = rng.integers(m, size=10 * n), np.repeat(np.arange(n), 10)
    A, x = csc_array((rng.standard_normal(10 * n), places), shape=(m, n)), spikes(rng, n, k)
    return Case(A, A @ x + std * rng.standard_normal(m), x)


def best_fista(case: Case, weights: Sequence[float], steps: int) -> tuple[float, float, float]:
    """Return the least error of PyLops' FISTA, the weight that gave it, and that one run's time."""
    A, step = _with_step(case)
    runs = []
    for weight in weights:
        seconds, found = timed(fista, A, case.y, niter=steps, eps=weight, alpha=step)
        runs.append((case.error(found[0]), weight, seconds))
    return min(runs)


def tuned_fista(case: Case, weights: Sequence[float], steps: int) -> np.ndarray:
    """Return FISTA's answer at the weight that best predicts a tenth of the rows, held out."""
    (A, step), m = _with_step(case), len(case.y)
    held, used = np.split(np.random.default_rng(0).permutation(m), [m // 10])
    part = pylops.Restriction(m, used) @ A

    def miss(weight: float) -> float:
        x = fista(part, case.y[used], niter=steps, eps=weight, alpha=step)[0]
        return float(np.linalg.norm((A @ x - case.y)[held]))

    return fista(A, case.y, niter=steps, eps=min(weights, key=miss), alpha=step)[0]


def _with_step(case: Case) -> tuple[Any, float]:
    """Return A as a PyLops operator, and the longest step that is safe for it."""
    A = pylops.MatrixMult(case.A) if issparse(case.A) else pylops.aslinearoperator(case.A)
    normal = LinearOperator((A.shape[1],) * 2, lambda x: A.rmatvec(A.matvec(x)), dtype=float)
    return A, 1 / (1.02 * eigsh(normal, 1, v0=A.rmatvec(case.y), tol=0.01)[0][0])
