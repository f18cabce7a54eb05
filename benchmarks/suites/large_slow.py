"""Time and memory up to a million unknowns: a quarter of the rows of a DCT, 1% non-zeros."""

from collections.abc import Iterator
from pathlib import Path

import sblkit as sbl
from benchmarks.harness import Row, peak_memory, timed
from benchmarks.operators import cosine


def run(data: Path | None) -> Iterator[Row]:
    for power in range(16, 21):
        n, k = 2**power, 10_000 >> (20 - power)
        case = cosine(n, k)
        seconds, result = timed(sbl.fit, case.A, case.y)
        peak = peak_memory(sbl.fit, case.A, case.y)
        quality = (
            f"error {case.error(result.mean):.1%}; {seconds / n * 1e6:.1f} µs per unknown; "
            f"{peak / 1e6:.0f} MB"
        )
        yield Row(f"DCT, n = 2^{power}, {k:,} non-zeros", seconds, quality=quality)
