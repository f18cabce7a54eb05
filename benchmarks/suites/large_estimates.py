"""How far the matrix-free solver's estimates are from the exact posterior at the same gamma."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from skimage.data import camera

import sblkit as sbl
from benchmarks.harness import Row
from benchmarks.operators import Case, cosine, deconvolution, image


def run(data: Path | None) -> Iterator[Row]:
    yield _compare("DCT, n = 16,384, 1,300 non-zeros", cosine(2**14, 1300))
    yield _compare("DCT, n = 4,096, 128 non-zeros, noise 0.1", cosine(4096, 128, std=0.1))
    yield _compare("Ricker pulse, n = 2,048, dense x", deconvolution(2048, 2048, "ricker", std=0.3))
    yield _compare("64 x 64 image, 25% of its spectrum", image(camera()[::8, ::8] / 255))
    spiky = deconvolution(16384, 660, "gaussian", std=0.05)
    yield _compare("Gaussian blur, n = 16,384, 660 spikes, noise 0.05", spiky)


def _compare(name: str, case: Case) -> Row:
    result = sbl.fit(case.A, case.y, solver="matrix-free")
    exact = sbl.posterior(case.A, case.y, result.gamma, result.noise_variance)
    active, support = result.active, result.support
    off = np.abs(np.sqrt(result.variance[support] / exact.variance[support]) - 1)
    mean = np.sqrt(np.sum((result.mean - exact.mean) ** 2) / exact.variance.sum())
    return Row(
        f"{name}: {len(active):,} active",
        quality=f"mean off by {mean:.2f} stds; std by {np.median(off):.1%} (median) and "
        f"{np.percentile(off, 95):.1%} (95th percentile); log evidence by "
        f"{result.log_evidence - exact.log_evidence:+.0f} of {exact.log_evidence:.0f}",
    )
