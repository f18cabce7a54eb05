"""RVC beside fastrvm on the image set, and with the width left to the evidence."""

from collections.abc import Iterator
from pathlib import Path

import sblkit as sbl
from benchmarks.harness import Row
from benchmarks.suites.classification import WIDTHS, alone, machines, published_splits


def run(data: Path | None) -> Iterator[Row]:
    """Yield the rows, all of which need ``data``."""
    if data is None:
        return
    yield machines("image, first split", published_splits(data, "image")[:1], WIDTHS["image"])
    for name in WIDTHS:
        model = sbl.RVC(gamma="evidence")
        yield alone(f'RVC(gamma="evidence"), {name}', published_splits(data, name), model)
