"""Directions from snapshots, beside the Cramer-Rao bound, MUSIC and SBL on a grid."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sblkit as sbl
from benchmarks.harness import Row, timed
from benchmarks.waves import bound, circular, grid_sbl, matched, music, phases, rms, steering

# Both sides are timed on the same share of the trials.
TRIALS, TIMED, SEED = 200, 0.1, 0
THREE = (-3.0, 2.5, 50.0)


def _line(
    m: int,
    near: tuple[float, ...],
    T: int,
    snr: float,
    coherent: bool = False,
    trials: int = TRIALS,
) -> Row:
    """Sources of equal power, each within half a degree of ``near``."""
    rng, k, noise = np.random.default_rng([SEED, m, T]), len(near), 10 ** (-snr / 10)
    problems = []
    for _ in range(trials):
        angles = near + rng.uniform(-0.5, 0.5, k)
        X = phases(rng, k, 1) * (circular(rng, 1 if coherent else k, T) if T > 1 else 1.0)
        A = steering(m, angles)
        slopes = A * 1j * np.pi * np.outer(np.arange(m), np.cos(np.radians(angles))) * np.pi / 180
        problems.append(
            (A @ X + noise**0.5 * circular(rng, m, T), angles, bound(A, slopes, X, noise))
        )

    def right(found: np.ndarray, angles: np.ndarray) -> bool:
        return len(found) == k and bool(np.abs(found - angles).max() < 1)

    results = [sbl.doa.ula(Y) for Y, *_ in problems]
    kept = [(r, *p[1:]) for r, p in zip(results, problems, strict=True) if len(r.angles) == k]
    error = rms([r.angles - angles for r, angles, _ in kept])
    covered = np.mean([abs(r.angles - angles) < 1.96 * r.angle_errors for r, angles, _ in kept])
    grid = np.linspace(-90, 90, max(360, 8 * m) + 1)
    A, few = steering(m, grid), problems[: int(TIMED * trials)]
    ours = timed(lambda: [sbl.doa.ula(Y) for Y, *_ in few])[0]
    theirs = timed(lambda: [grid_sbl(A, Y, k) for Y, *_ in few])[0]
    usual = np.mean([right(grid[music(A, Y, k)], angles) for Y, angles, _ in problems])
    return Row(
        f"ula: {m} sensors, {k} {'coherent ' * coherent}sources, {T} snapshots, {snr} dB",
        ours / len(few),
        "grid SBL in NumPy, told the count",
        theirs / len(few),
        f"right in {sum(right(r.angles, angles) for r, angles, _ in kept) / trials:.1%} "
        f"(MUSIC {usual:.0%}); "
        f"RMSE {error:.2g} degrees, {error / rms([v**0.5 for *_, v in kept]):.2f} bounds; "
        f"{covered:.1%} covered",
    )


def _shaped(name: str, positions: np.ndarray, T: int, snr: float, trials: int = 100) -> Row:
    """Three sources, 60 degrees or more apart in azimuth, at elevations of 15 to 60."""
    rng, problems = np.random.default_rng([SEED, len(positions)]), []
    for _ in range(trials):
        truth = rng.uniform(0, 360) + np.arange(3) * 120 + rng.uniform(-30, 30, 3)
        height = rng.uniform(15, 60, 3)
        turn, tilt = np.radians([truth, height])
        units = np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
        A = np.exp(2j * np.pi * positions @ units[: positions.shape[1]])
        Y = A @ (circular(rng, 3, T) if T > 1 else phases(rng, 3, 1))
        problems.append((Y + 10 ** (-snr / 20) * circular(rng, len(A), T), truth, height))
    ours, results = timed(lambda: [sbl.doa.locate(Y, positions) for Y, *_ in problems])
    errors, claimed = [], []
    for found, (_, truth, height) in zip(results, problems, strict=True):
        if len(found.angles) == 3:
            order, _, error = matched(found.angles, truth, 360)
            errors += [error, found.elevations[order] - height]
            claimed += [found.angle_errors[order], found.elevation_errors[order]]
    return Row(
        f"locate: {name}, 3 sources, {T} snapshots, {snr} dB",
        ours / trials,
        quality=f"right count in {len(errors) / 2 / trials:.0%}; RMSE {rms(errors):.2g} degrees; "
        f"{np.mean(np.abs(errors) < 1.96 * np.array(claimed)):.1%} covered",
    )


def run(data: Path | None) -> Iterator[Row]:
    yield _line(20, THREE, 50, 10)
    yield _line(20, THREE, 50, 10, coherent=True)
    yield _line(20, THREE, 1, 20)
    yield _line(20, THREE, 50, -5)
    yield _line(20, THREE, 1000, 60, coherent=True)
    yield _line(20, (10.0, 12.5), 50, 10)
    yield _line(4, (-20.0, 30.0), 200, 10)
    yield _line(12, tuple(np.linspace(-55, 55, 8)), 200, 10)
    yield _line(256, tuple(np.linspace(-60, 60, 20)), 100, 0, trials=10)
    turns = 2 * np.pi * np.arange(16) / 16
    yield _shaped("ring of 16", 1.2 * np.column_stack([np.cos(turns), np.sin(turns)]), 50, 10)
    yield _shaped("8 x 8 panel", 0.5 * np.indices((8, 8)).reshape(2, -1).T, 1, 15)
    yield _shaped("24 in a cube", np.random.default_rng(0).uniform(0, 2, (24, 3)), 20, 0)
