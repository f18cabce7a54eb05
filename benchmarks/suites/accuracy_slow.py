"""The error of `fit` with no options: beside an oracle, and on signals that are not sparse."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LassoCV

import sblkit as sbl
from benchmarks.harness import Row
from benchmarks.problems import Simulated, error_db, oracle, power_law, sparse_problem
from benchmarks.signals import ecg_windows, image_patches

DRAWS = 200

# Rows, columns, non-zeros and the SNR in dB, then the other keywords of `sparse_problem`.
SPARSE = [
    *(((100, 256, k, snr), {}) for k in (10, 30) for snr in (20, 30)),
    ((160, 500, 35, 20), {}),
    ((250, 1000, 40, 20), {}),
    *((shape, {"signs": True}) for shape in [(100, 256, 10, 20), (100, 256, 30, 20)]),
    ((250, 1000, 40, 20), {"signs": True}),
    ((100, 256, 10, 20), {"rho": 0.9}),
    ((100, 256, 10, 20), {"is_complex": True}),
    ((100, 256, 20, 10), {"vectors": 5}),
]


def _beside_the_oracle(shape: tuple[int, ...], options: dict) -> Row:
    figures = []
    for seed in range(DRAWS):
        problem = sparse_problem(*shape, seed=seed, **options)
        result = sbl.fit(problem.A, problem.y)
        gap = error_db(result.mean, problem.x) - error_db(oracle(problem), problem.x)
        figures.append((gap, result.noise_variance / problem.noise))
    quality = "{:.1f} dB from the oracle; noise variance {:.2f} times the truth"
    case = "{} x {}, {} non-zeros, {} dB".format(*shape) + "".join(
        f", {name}={value}" for name, value in options.items()
    )
    return Row(case, quality=quality.format(*np.median(figures, 0)))


def _compressible(case: str, problems: list[Simulated]) -> Row:
    errors = []
    with warnings.catch_warnings(action="ignore"):
        for A, x, y, _ in problems:
            means = [sbl.fit(A, y, prior=prior).mean for prior in ("auto", "sparse", "flat")]
            means.append(LassoCV(alphas=30, fit_intercept=False).fit(A, y).coef_)
            errors.append([error_db(mean, x) for mean in means])
    quality = "auto {:.1f}, sparse {:.1f}, flat {:.1f}, LassoCV {:.1f} dB"
    return Row(case, quality=quality.format(*np.mean(errors, 0)))


def _coverage(m: int, n: int, decay: float) -> Row:
    """Fit m rows of a signal that needs most of them, and predict 100 more."""
    covered = []
    for seed in range(DRAWS // 2):
        A, _, y, noise = power_law(m + 100, n, decay, seed=seed)
        fits = (sbl.fit(A[:m], y[:m], noise_variance=given) for given in (None, noise))
        predictions = (fit.predict(A[m:], return_std=True) for fit in fits)
        covered.append([np.mean(np.abs(mean - y[m:]) < 1.96 * std) for mean, std in predictions])
    quality = "95% intervals cover {:.0%} with the noise learned, and {:.0%} with it given"
    return Row(f"{m} x {n}, decay {decay}", quality=quality.format(*np.mean(covered, 0)))


def run(data: Path | None) -> Iterator[Row]:
    """Yield the comparisons."""
    for shape, options in SPARSE:
        yield _beside_the_oracle(shape, options)
    for decay in 0.7, 1.0, 1.5:
        problems = [power_law(100, 256, decay, seed=seed) for seed in range(20)]
        yield _compressible(f"power law, decay {decay}", problems)
    for shape in (12, 40), (25, 25), (30, 60), (60, 150):
        yield from (_coverage(*shape, decay) for decay in (0.0, 1.0))
    yield _compressible("image patches", image_patches())
    if data is not None:
        yield _compressible("ECG", ecg_windows(data))
