"""Line spectra and OFDM channels, beside oracles, the Cramer-Rao bound and SBL on a grid."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sblkit as sbl
from benchmarks.harness import Row, timed
from benchmarks.waves import circular, grid_sbl, matched, phases, rms

SEED = 0


def _db(errors: list[float]) -> float:
    return float(10 * np.log10(np.mean(errors)))


def _ofdm(
    pilots: int, carriers: int, paths: int, snr: float, prefix: int, trials: int = 200
) -> Row:
    """Rayleigh paths at any delays within the prefix, which the estimator is not told."""
    rng, every = np.random.default_rng([SEED, pilots, paths]), np.arange(carriers)
    problems = []
    for _ in range(trials):
        A = np.exp(-2j * np.pi * np.outer(every, rng.uniform(0, prefix, paths)) / carriers)
        channel, used = A @ circular(rng, paths), np.sort(rng.choice(every, pilots, replace=False))
        channel /= rms([channel])
        problems.append(
            (channel[used] + 10 ** (-snr / 20) * circular(rng, pilots), used, A, channel)
        )

    def error(estimate: np.ndarray, channel: np.ndarray) -> float:
        return rms([estimate - channel]) ** 2

    def fitted(A: np.ndarray, y: np.ndarray, used: np.ndarray) -> np.ndarray:
        return A @ np.linalg.lstsq(A[used], y)[0]

    def estimates(some: list) -> list[np.ndarray]:
        return [sbl.spectral.lines(y, t).predict(every) for y, t, *_ in some]

    grid = np.exp(-2j * np.pi * np.outer(every, np.arange(4 * prefix + 1) / 4) / carriers)
    few = problems[: trials // 10]
    ours, means = timed(estimates, few)[0], estimates(problems)
    theirs, picks = timed(lambda: [grid_sbl(grid[t], y[:, None], paths) for y, t, *_ in few])
    found = _db([error(mean, p[3]) for mean, p in zip(means, problems, strict=True)])
    oracle = _db([error(fitted(A, y, t), channel) for y, t, A, channel in problems])
    peer = _db([error(fitted(grid[:, i], *p[:2]), p[3]) for i, p in zip(picks, few, strict=True)])
    return Row(
        f"OFDM: {pilots} pilots of {carriers}, {paths} paths within {prefix} samples, {snr} dB",
        ours / len(few),
        "grid SBL in NumPy, told the count and the prefix",
        theirs / len(few),
        f"{found:.1f} dB, {found - oracle:.1f} from the oracle; peer {peer:.1f}",
    )


def _tones(m: int, k: int, snr: float, real: bool, even: bool = False, trials: int = 200) -> Row:
    """Lines of magnitude 1, at least two beamwidths apart, in a record of length m."""
    rng, problems = np.random.default_rng([SEED, m, k]), []
    for _ in range(trials):
        t = np.arange(m) * 1.0 if even else rng.uniform(0, m, m)
        f = (np.sort(rng.uniform(2, 0.48 * m - 2 * k, k)) + 2 * np.arange(k)) / m
        a = phases(rng, k)
        y = np.exp(2j * np.pi * np.outer(t, f)) @ a + 10 ** (-snr / 20) * circular(rng, m)
        problems.append((y.real if real else y, t, f, a))
    ours, results = timed(lambda: [sbl.spectral.lines(y, t) for y, t, *_ in problems])
    errors, bounds, scores = [], [], []
    for found, (_, t, f, a) in zip(results, problems, strict=True):
        if len(found.frequencies) == k:
            waves = np.exp(2j * np.pi * np.outer(t, f))
            J = np.hstack([2j * np.pi * t[:, None] * waves * a, waves, 1j * waves])
            J = np.column_stack([J.real, np.ones(m)]) if real else np.vstack([J.real, J.imag])
            bounds.append((np.linalg.inv(J.T @ J).diagonal()[:k] * 10 ** (-snr / 10) / 2) ** 0.5)
            errors.append(matched(found.frequencies, f)[2])
            scores.append(
                [
                    errors[-1] / found.frequency_errors,
                    (found.magnitudes - 1) / found.magnitude_errors,
                ]
            )
    covered = (np.abs(scores) < 1.96).mean((0, 2))
    return Row(
        f"lines: {m} {'even' if even else 'uneven'} {'real' if real else 'complex'} samples, "
        f"{k} lines, {snr} dB",
        ours / trials,
        quality=f"right count in {len(errors) / trials:.1%}; "
        f"{rms(errors) / rms(bounds):.2f} bounds; "
        f"{covered[0]:.1%} of frequencies and {covered[1]:.1%} of magnitudes covered",
    )


def _clumped(name: str, starts: np.ndarray, length: float, trials: int = 100) -> Row:
    """Two real lines of under 3 cycles a day, at 15 dB, in 60 samples from short spells."""
    rng, problems = np.random.default_rng([SEED, len(starts)]), []
    for _ in range(trials):
        t, f = (
            rng.choice(starts, 60) + rng.uniform(0, length, 60),
            rng.uniform([0.1, 1.6], [1.4, 3]),
        )
        y = np.exp(2j * np.pi * np.outer(t, f)) @ phases(rng, 2) + 10**-0.75 * circular(rng, 60)
        problems.append((y.real, t, f))
    ours, results = timed(lambda: [sbl.spectral.lines(y, t) for y, t, _ in problems])
    pairs = zip(results, problems, strict=True)
    covered = [
        abs(found.frequencies - f) < 1.96 * found.frequency_errors
        for found, (*_, f) in pairs
        if len(found.frequencies) == 2
    ]
    return Row(
        f"lines: 60 real samples {name}, 2 lines, 15 dB",
        ours / trials,
        quality=f"right count in {len(covered) / trials:.0%}; {np.mean(covered):.1%} covered",
    )


def _tight(m: int, k: int, snr: float, trials: int = 20) -> Row:
    """Complex lines that lie 0.3 beamwidths apart on average."""
    rng, t, problems = np.random.default_rng([SEED, m, k]), np.arange(m), []
    for _ in range(trials):
        y = np.exp(2j * np.pi * np.outer(t, 0.2 + rng.uniform(0, 0.3 * k / m, k))) @ phases(rng, k)
        problems.append((y + 10 ** (-snr / 20) * circular(rng, m), y))
    ours, results = timed(lambda: [sbl.spectral.lines(y) for y, _ in problems])
    errors = [found.predict(t) - y for found, (_, y) in zip(results, problems, strict=True)]
    return Row(
        f"lines: {m} even complex samples, a clump of {k} lines, {snr} dB",
        ours / trials,
        quality=f"{np.mean([found.converged for found in results]):.0%} converged; "
        f"the curve errs by {rms(errors) * 10 ** (snr / 20):.2f} noise stds",
    )


def run(data: Path | None) -> Iterator[Row]:
    yield _ofdm(64, 256, 6, 20, 32)
    yield _ofdm(64, 256, 6, 20, 16)
    yield _ofdm(64, 256, 6, 40, 32)
    yield _ofdm(32, 256, 6, 10, 32)
    yield _ofdm(512, 4096, 20, 20, 288, trials=10)
    yield _tones(20, 2, 20, real=False, even=True)
    yield _tones(100, 3, 0, real=False)
    yield _tones(100, 3, 10, real=True)
    yield _tones(64, 8, 80, real=True, even=True)
    yield _clumped("over 100 nights", np.arange(100), 0.2)
    yield _clumped("in two 10-day runs a year apart", np.array([0, 365]), 10)
    yield _tight(200, 8, 100)
    yield _tones(2000, 30, 0, real=True, trials=10)
    yield _tones(100_000, 5, -20, real=True, trials=1)
