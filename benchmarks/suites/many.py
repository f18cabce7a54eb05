"""Many problems with one dictionary, and a Dask array that is never held in memory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np

import sblkit as sbl
from benchmarks import peers
from benchmarks.harness import Row, peak_memory, timed
from benchmarks.problems import Simulated, error_db, gaussian, observe, sparse_problem
from sblkit.api.result import RADIUS95, Z95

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

# The same, for the flat prior. Where a wide problem's noise is learned, it collapses on both sides.
FLAT_CASES = [
    (*shape, told)
    for shape in [(64, 256, 8, 20, 500), (20, 50, 3, 20, 2000), (500, 60, 6, 20, 1000)]
    for told in (True, False)
]

# Families on which `fit_many` is compared with `fit`, and the number of problems in each.
FAMILIES = {
    "8 non-zeros, 20 dB": {},
    "8 non-zeros, 10 dB": {"snr": 10},
    "16 of equal size, 30 dB": {"k": 16, "snr": 30, "decay": 0.0},
    "a power law, 30 dB": {"k": 256, "snr": 30, "decay": 1.2},
    "6 non-zeros, neighbouring columns correlated 0.9": {"k": 6, "rho": 0.9},
    "8 non-zeros, complex": {"is_complex": True},
    "25 non-zeros of 100 x 30, 10 dB": {"m": 100, "n": 30, "k": 25, "snr": 10},
}
COMPARED = 200

# A loop runs over this share of the problems, and its time is scaled up to all of them.
LOOPED = 0.1


def run(data: Path | None) -> Iterator[Row]:
    for case in CASES:
        yield from _against_loops(*case, "auto")
    for case in FLAT_CASES:
        yield from _against_loops(*case, "flat")
    for name, settings in FAMILIES.items():
        yield Row(name, quality=_against_fit(**settings))
    yield _tall()


def _against_loops(m, n, k, snr, count, told, prior) -> Iterator[Row]:
    A, X, Y, noise = _problems(m, n, k, snr, count)
    case = f"{count} of {m} x {n}, {k} non-zeros, {snr} dB{', noise given' if told else ''}"
    case += ", flat prior" if prior == "flat" else ""
    noise, part = noise if told else None, slice(int(LOOPED * count))
    seconds, results = timed(sbl.fit_many, A, Y, noise_variance=noise, prior=prior)
    ours = error_db(results.mean[:, part], X[:, part])
    for name, solver in ("fastrvm", peers.fastrvm), ("fit", partial(_fit, prior=prior)):
        looped, means = timed(_loop, solver, A, Y[:, part], noise)
        quality = f"error {ours:.1f} against {error_db(means, X[:, part]):.1f} dB"
        yield Row(case, seconds, f"a loop over {name}", looped / LOOPED, quality)


def _against_fit(m=64, n=256, k=8, snr=20, decay=None, rho=0.0, is_complex=False) -> str:
    """Fit m rows and predict m more. Sizes are Gaussian, or fall as rank to the power ``decay``."""
    rng = np.random.default_rng([m, n, k, snr])
    A = sparse_problem(2 * m, n, k, rho=rho, is_complex=is_complex).A
    X, rank = gaussian(rng, (n, COMPARED), is_complex), rng.random((n, COMPARED)).argsort(0)
    X = (X if decay is None else np.sign(X) / (rank + 1) ** decay) * (rank < k)
    Y = observe(rng, A, X, snr).y
    reach, scores = RADIUS95 if is_complex else Z95, []
    for results in sbl.fit_many(A[:m], Y[:m]), [sbl.fit(A[:m], y) for y in Y[:m].T]:
        error = np.mean([error_db(one.mean, x) for one, x in zip(results, X.T, strict=True)])
        mean, std = np.stack([one.predict(A[m:], return_std=True) for one in results], -1)
        covered = np.mean(abs(mean - Y[m:]) < reach * std.real)
        scores.append(f"{error:.1f} dB, {covered:.1%} covered")
    return "{}; fit: {}".format(*scores)


def _problems(m: int, n: int, k: int, snr: float, count: int) -> Simulated:
    rng = np.random.default_rng([m, n, k])
    X = gaussian(rng, (n, count)) * (rng.random((n, count)).argsort(0) < k)
    return observe(rng, gaussian(rng, (m, n)) / m**0.5, X, snr)


def _fit(A: np.ndarray, y: np.ndarray, noise: float | None, prior: str) -> sbl.Result:
    return sbl.fit(A, y, noise_variance=noise, prior=prior)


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
