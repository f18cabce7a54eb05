"""Operators and sparse matrices, beside FISTA at the weight that the true x shows to be best.

Some rows come again beside FISTA as it can be used without the true x.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from skimage.data import camera

import sblkit as sbl
from benchmarks.harness import Row, timed
from benchmarks.operators import (
    Case,
    best_fista,
    cosine,
    deconvolution,
    image,
    sparse_matrix,
    tuned_fista,
)

WEIGHTS = 0.003, 0.01, 0.03, 0.1, 0.3, 1.0


def run(data: Path | None) -> Iterator[Row]:
    yield from _compare("DCT, n = 4,096, 256 non-zeros", cosine(4096, 256), WEIGHTS, 300, True)
    yield from _compare("DCT, n = 4,096, 400 non-zeros", cosine(4096, 400), WEIGHTS, 1000)
    noisy = cosine(30_000, 600, share=0.4, std=0.1)
    yield from _compare("DCT, n = 30,000, 600 non-zeros, noise 0.1", noisy, WEIGHTS[3:], 100, True)
    sparse = sparse_matrix(20_000, 100_000, 2000)
    yield from _compare("sparse 20,000 x 100,000, 2,000 non-zeros", sparse, WEIGHTS[3:], 1000)
    for pulse in "ricker", "gaussian":
        for std in 0.01, 0.1:
            name = f"deconvolution, n = 4,096, 100 spikes, {pulse} pulse, noise {std}"
            yield from _compare(name, deconvolution(4096, 100, pulse, std=std), WEIGHTS, 3000)
    picture = image(camera() / 255)
    yield from _compare("512 x 512 image, 25% of its spectrum", picture, WEIGHTS[:3], 150, True)


def _compare(
    name: str, case: Case, weights: Sequence[float], steps: int, tune: bool = False
) -> Iterator[Row]:
    seconds, result = timed(sbl.fit, case.A, case.y)
    error, weight, theirs = best_fista(case, weights, steps)
    quality = f"error {case.error(result.mean):.1%} against {error:.1%}"
    yield Row(name, seconds, f"FISTA, {steps} steps, best weight {weight}", theirs, quality)
    if tune:
        theirs, found = timed(tuned_fista, case, weights, steps)
        quality = f"error {case.error(result.mean):.1%} against {case.error(found):.1%}"
        yield Row(
            name, seconds, f"FISTA, {len(weights)} weights tried on held-out rows", theirs, quality
        )
