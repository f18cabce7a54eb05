"""Many problems with one dictionary, and a Dask array that is never held in memory."""

from collections.abc import Iterator
from pathlib import Path

import dask.array as da
import numpy as np

import sblkit as sbl
from benchmarks import peers
from benchmarks.harness import Row, peak_memory, timed
from benchmarks.problems import Simulated, error_db, gaussian, observe

# Rows, columns, non-zeros, SNR in dB, problems, and whether both sides are told the noise.
CASES = [
    (64, 256, 8, 20, 2000, False),
    (64, 256, 8, 20, 2000, True),
    (64, 256, 4, 20, 2000, False),
    (64, 256, 12, 30, 2000, False),
    (64, 256, 8, 10, 2000, False),
    (20, 50, 3, 20, 2000, False),
    (500, 60, 6, 20, 2000, False),
    (250, 1000, 30, 20, 200, True),
]

# A loop runs over this share of the problems, and its time is scaled up to all of them.
LOOPED = 0.1


def run(data: Path | None) -> Iterator[Row]:
    for m, n, k, snr, count, told in CASES:
        A, X, Y, noise = _problems(m, n, k, snr, count)
        case = f"{count} of {m} x {n}, {k} non-zeros, {snr} dB{', noise given' if told else ''}"
        noise, part = noise if told else None, slice(int(LOOPED * count))
        seconds, results = timed(sbl.fit_many, A, Y, noise_variance=noise)
        ours = error_db(results.mean[:, part], X[:, part])
        for name, solver in ("a loop over fastrvm", peers.fastrvm), ("a loop over fit", _fit):
            looped, means = timed(_loop, solver, A, Y[:, part], noise)
            quality = f"error {ours:.1f} against {error_db(means, X[:, part]):.1f} dB"
            yield Row(case, seconds, name, looped / LOOPED, quality)
    yield _tall()


def _problems(m: int, n: int, k: int, snr: float, count: int) -> Simulated:
    rng = np.random.default_rng([m, n, k])
    X = gaussian(rng, (n, count)) * (rng.random((n, count)).argsort(0) < k)
    return observe(rng, gaussian(rng, (m, n)) / m**0.5, X, snr)


def _fit(A: np.ndarray, y: np.ndarray, noise: float | None) -> sbl.Result:
    return sbl.fit(A, y, noise_variance=noise)


def _loop(solver, A: np.ndarray, Y: np.ndarray, noise: float | None) -> np.ndarray:
    return np.stack([solver(A, y, noise).mean for y in Y.T], 1)


def _tall() -> Row:
    """Compare with the least that any method must do: make every block once."""
    m, n = 10_000_000, 50
    table = da.random.default_rng(0).standard_normal((m, n + 1), chunks=(100_000, -1))
    x = np.zeros(n)
    x[[3, 17, 40]] = 2.0, -1.0, 0.01
    A, y = table[:, :n] + 1e9, table[:, :n] @ x + table[:, n] + 1e9
    reading = timed(da.compute, A.sum(), y.sum())[0]
    seconds, result = timed(sbl.fit, A, y, intercept=True)
    peak = peak_memory(sbl.fit, A, y, intercept=True)
    quality = (
        f"{len(result.support)} columns of 3 true; error {error_db(result.mean, x):.0f} dB; "
        f"peak {peak / 1e6:.0f} MB beside A's {A.nbytes / 1e6:.0f} MB"
    )
    return Row("Dask 10,000,000 x 50, offset 1e9", seconds, "summing it", reading, quality)
