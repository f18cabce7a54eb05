"""Type-II maximum likelihood: the flat prior against the same model in peers."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import sblkit as sbl
from benchmarks import peers
from benchmarks.harness import Row, peak_memory, timed
from benchmarks.problems import Simulated, error_db, gaussian, observe, sparse_problem

# Rows, columns, non-zeros and how many problems are drawn. Slow peers get fewer.
GAUSSIAN = [
    (1000, 4000, 100, 5),
    (250, 1000, 40, 5),
    (5000, 500, 25, 5),
    (100, 256, 10, 9),
    (20, 50, 3, 5),
    (100, 20_000, 10, 3),
]

# The same, with the noise learned. In the wide ones it collapses, for the peer too.
LEARNED = [(500, 100, 10, 5), (100, 256, 10, 5), (250, 1000, 40, 3)]

# MacKay's rule has reached our cost when it is within this of it.
SAME_COST = 1e-3


def run(data: Path | None) -> Iterator[Row]:
    if data is not None:
        lead_field = np.load(data / "meeg/lead_field_CC120166.npz")["lead_field"].astype(float)
        lead_field /= np.linalg.norm(lead_field, axis=0)
        problems = [_sources(lead_field, 5, seed) for seed in range(3)]
        yield _compare("MEG 204 x 4686, 50 vectors", problems, "MNE gamma-MAP", peers.gamma_map)
    for m, n, k, draws in GAUSSIAN:
        problems = [sparse_problem(m, n, k, seed=seed) for seed in range(draws)]
        yield _compare(f"Gaussian {m} x {n}, {k} non-zeros", problems, "fastrvm", peers.fastrvm)
    for m, n, k, draws in LEARNED:
        problems = [
            sparse_problem(m, n, k, seed=seed)._replace(noise=None) for seed in range(draws)
        ]
        with warnings.catch_warnings(action="ignore"):
            row = _compare(f"Gaussian {m} x {n}, noise learned", problems, "fastrvm", peers.fastrvm)
        yield row
    steering = np.exp(
        1j * np.pi * np.outer(range(20), np.sin(np.radians(np.arange(-180, 181) / 2)))
    )
    problems = [_sources(steering, 3, seed) for seed in range(5)]
    yield _compare("20 sensors x 361 angles, 50 snapshots", problems, 'solver="mackay"', None)


def _sources(A: np.ndarray, count: int, seed: int) -> Simulated:
    """Measure 50 vectors from ``count`` random columns, at 10 dB."""
    rng = np.random.default_rng(seed)
    x = np.zeros((A.shape[1], 50), A.dtype)
    x[rng.choice(len(x), count, replace=False)] = gaussian(rng, (count, 50), np.iscomplexobj(A))
    return observe(rng, A, x, 10.0)


def _flat(A: np.ndarray, y: np.ndarray, noise: float | None, **options: Any) -> sbl.Result:
    return sbl.fit(A, y, noise_variance=noise, prior="flat", **options)


def _mackay_to(cost: float, A: np.ndarray, y: np.ndarray, noise: float) -> sbl.Result:
    return _flat(
        A, y, noise, solver="mackay", tol=0, callback=lambda step: step.cost <= cost + SAME_COST
    )


def _compare(
    case: str, problems: list[Simulated], name: str, peer: Callable[..., Any] | None
) -> Row:
    """Return medians over the problems. Without a ``peer``, race MacKay's rule to our cost."""
    figures = []
    for A, x, y, noise in problems:
        our_time, ours = timed(_flat, A, y, noise)
        cost = peers.cost(A, y, ours)
        their_time, theirs = timed(peer or partial(_mackay_to, cost), A, y, noise)
        errors = error_db(ours.mean, x), error_db(theirs.mean, x)
        figures.append((our_time, their_time, cost - peers.cost(A, y, theirs), *errors))
    our_time, their_time, excess, our_error, their_error = np.median(figures, 0)
    quality = (
        f"cost {excess:+.3g} from the peer's; error {our_error:.1f} against {their_error:.1f} dB; "
        f"peak {peak_memory(_flat, A, y, noise) / 1e6:.3g} MB beside A's {A.nbytes / 1e6:.3g} MB"
    )
    return Row(case, our_time, name, their_time, quality)
