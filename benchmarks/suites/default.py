"""The speed of `fit` with no options, beside the faster of fastrvm's core and ARDRegression."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sblkit as sbl
from benchmarks import peers
from benchmarks.harness import Row, timed
from benchmarks.problems import Simulated, error_db, sparse_problem

# Rows, columns, non-zeros and how many problems are drawn. Slow peers get fewer.
SIZES = [(100, 256, 10, 15), (250, 1000, 40, 5), (500, 2000, 50, 3), (1000, 4000, 100, 1)]

PEERS = {"fastrvm": peers.fastrvm, "ARDRegression": peers.ard}


def against_the_faster(case: str, problems: list[Simulated], names: list[str] | None = None) -> Row:
    """Return median times and errors, ours and those of the faster peer."""
    figures = {}
    for name, call in {"sblkit": sbl.fit, **{name: PEERS[name] for name in names or PEERS}}.items():
        runs = [(timed(call, problem.A, problem.y), problem.x) for problem in problems]
        figures[name] = np.median([(time, error_db(fit.mean, x)) for (time, fit), x in runs], 0)
    ours, our_error = figures.pop("sblkit")
    name, (theirs, their_error) = min(figures.items(), key=lambda item: item[1][0])
    return Row(case, ours, name, theirs, f"error {our_error:.1f} against {their_error:.1f} dB")


def run(data: Path | None) -> Iterator[Row]:
    """Yield the comparisons."""
    for m, n, k, draws in SIZES:
        problems = [sparse_problem(m, n, k, seed=seed) for seed in range(draws)]
        yield against_the_faster(f"{m} x {n}, {k} non-zeros, 20 dB", problems)
