"""Learned correlations and per-row noise, beside plain fits and Zhang and Rao's algorithms."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.fft import idct
from scipy.linalg import cholesky, toeplitz

import sblkit as sbl
from benchmarks.correlated_peers import bsbl, t_msbl
from benchmarks.harness import Row, timed
from benchmarks.problems import Simulated, error_db, gaussian, observe

# The slow peers solve only the first few problems.
TRIALS, PEER_TRIALS = 20, 4


def correlated_problem(
    correlation: str, m: int, n: int, k: int, length: int, snr: float, rho: float, seed: int
) -> Simulated:
    """Draw k AR(1) series: blocks of one vector, or rows of ``length`` vectors."""
    rng = np.random.default_rng([seed, m, n, k])
    x = np.zeros((n // length if correlation == "block" else n, length))
    root = cholesky(toeplitz(rho ** np.arange(length)))
    x[rng.choice(len(x), k, replace=False)] = gaussian(rng, (k, length)) @ root
    return observe(rng, gaussian(rng, (m, n)) / m**0.5, x.ravel() if len(x) < n else x, snr)


def _over(problems: list[Simulated], call: Callable[[Simulated], Any]) -> tuple[float, list[Any]]:
    """Return the time per problem, and each one's answer."""
    seconds, answers = timed(lambda: [call(problem) for problem in problems])
    return seconds / len(problems), answers


def _errors(problems: list[Simulated], answers: list[Any]) -> np.ndarray:
    means = (answer.mean if isinstance(answer, sbl.Result) else answer for answer in answers)
    return np.array([error_db(mean, p.x) for mean, p in zip(means, problems, strict=True)])


def _coverage(problems: list[Simulated], results: list[sbl.Result]) -> float:
    """Return the share of selected coefficients whose 95% interval holds the truth."""
    pairs = zip(problems, results, strict=True)
    inside = [(r.margin > np.abs(r.mean - p.x).T).T[r.support].ravel() for p, r in pairs]
    return float(np.concatenate(inside).mean())


def _simulated(kind: str, m: int, n: int, k: int, length: int, snr: float, rho: float) -> Row:
    trials = TRIALS if m * n < 7e4 else 1
    problems = [correlated_problem(kind, m, n, k, length, snr, rho, s) for s in range(trials)]
    groups = length if kind == "block" else None
    ours, results = _over(problems, lambda p: sbl.fit(p.A, p.y, groups=groups, correlation=kind))
    plain = [sbl.fit(p.A, p.y, groups=groups) for p in problems]
    few = problems[:PEER_TRIALS]
    theirs, peer = _over(
        few, lambda p: bsbl(p.A, p.y, length, p.noise) if groups else t_msbl(p.A, p.y, p.noise)
    )
    learned = _errors(problems, results)
    what = f"{k} blocks of {length}" if groups else f"{k} sources, {length} vectors"
    return Row(
        f"{kind}: {m} x {n}, {what}, {snr} dB, AR(1) at {rho}",
        ours,
        "BSBL-BO in NumPy" if groups else "T-MSBL in NumPy",
        theirs,
        f"{learned.mean():.1f} dB, covers {_coverage(problems, results):.0%}; "
        f"{_errors(problems, plain).mean():.1f} dB without correlation; "
        f"peer {np.mean(_errors(few, peer) - learned[:PEER_TRIALS]):+.1f} dB",
    )


def _ecg(path: Path) -> Row:
    signal = (np.load(path)["adc"][: 20 * 250, 0] - 1024.0) / 200
    rng, basis = np.random.default_rng(0), idct(np.eye(250), norm="ortho", axis=0)
    sensing = rng.permuted(np.repeat(np.arange(125)[:, None] < 15, 250, 1), axis=0) * 1.0
    A, windows = sensing @ basis, signal.reshape(20, 250)
    problems = [Simulated(A, basis.T @ window, sensing @ window, 0.0) for window in windows]
    ours, learned = _over(problems, lambda p: sbl.fit(A, p.y, groups=25, correlation="block"))
    theirs, peer = _over(problems, lambda p: bsbl(A, p.y, 25, 1e-8 * p.y.var()))
    errors = [10 * np.log10(np.mean(10 ** (_errors(problems, x) / 10))) for x in (learned, peer)]
    new = rng.permuted(sensing, axis=0) @ basis
    forecasts = np.array([result.predict(new, return_std=True) for result in learned])
    inside = np.abs(forecasts[:, 0] - [new @ p.x for p in problems]) < 1.96 * forecasts[:, 1]
    quality = "mean NMSE {:.2f} dB; peer {:.2f}; ".format(*errors)
    quality += f"covers {_coverage(problems, learned):.0%}, and {inside.mean():.0%} of new rows"
    return Row(
        "block: ECG, 125 x 250, groups=25, a window", ours, "BSBL-BO in NumPy", theirs, quality
    )


def _per_row(m: int, n: int, k: int, vectors: int, decades: float) -> Row:
    problems = []
    for seed in range(TRIALS if m * n < 7e4 else 1):
        A, x, _, level = correlated_problem("time", m, n, k, vectors, 10, 0.0, seed)
        rng = np.random.default_rng(seed)
        noise = level * 10 ** (decades * rng.uniform(-0.5, 0.5, m))
        y = A @ x + noise[:, None] ** 0.5 * gaussian(rng, (m, vectors))
        problems.append(Simulated(A, x, y, noise))
    seconds, results = _over(problems, lambda p: sbl.fit(p.A, p.y, noise_variance="per-row"))
    known = [sbl.fit(p.A, p.y, noise_variance=p.noise) for p in problems]
    shared = [sbl.fit(p.A, p.y) for p in problems]
    errors = (_errors(problems, each).mean() for each in (results, known, shared))
    return Row(
        f"per-row noise over {decades} decades: {m} x {n}, {k} sources, {vectors} vectors",
        seconds,
        quality="{:.1f} dB; {:.1f} if known; {:.1f} with one variance; ".format(*errors)
        + f"covers {_coverage(problems, results):.0%}",
    )


def run(data: Path | None) -> Iterator[Row]:
    if data is not None:
        yield _ecg(data / "ecg" / "mitbih100_5min.npz")
    for rho in 0.9, 0.0:
        yield _simulated("block", 100, 200, 3, 20, 15, rho)
        yield _simulated("block", 128, 512, 8, 8, 15, rho)
        yield _simulated("time", 25, 125, 12, 4, 25, rho)
        yield _simulated("time", 40, 200, 5, 100, 0, rho)
    yield _simulated("block", 20, 40, 2, 4, 20, 0.9)
    yield _simulated("block", 40, 80, 20, 4, 20, 0.9)
    yield _simulated("time", 30, 60, 60, 5, 20, 0.9)
    yield _simulated("time", 15, 30, 3, 3, 60, 0.9)
    yield _simulated("time", 30, 30, 30, 8, 30, 0.9)
    yield _simulated("block", 300, 1000, 6, 10, 20, 0.9)
    yield _simulated("time", 150, 600, 15, 200, 5, 0.9)
    for decades in 3, 0:
        yield _per_row(64, 500, 5, 100, decades)
        yield _per_row(64, 500, 5, 10, decades)
    yield _per_row(40, 30, 30, 5, 2)
    yield _per_row(300, 3000, 20, 500, 3)
