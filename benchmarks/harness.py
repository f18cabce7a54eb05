"""Timing, memory and the rows that every suite reports."""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

# A quick call is repeated for this many seconds, and its best time is kept.
PATIENCE = 0.2


class Row(NamedTuple):
    """One comparison. Times are in seconds, and ``quality`` says how good each answer was."""

    case: str
    ours: float | None = None
    peer: str = ""
    theirs: float | None = None
    quality: str = ""

    def __str__(self) -> str:
        ratio = f"{self.theirs / self.ours:.1f}x" if self.ours and self.theirs else ""
        cells = self.case, _duration(self.ours), self.peer, _duration(self.theirs), ratio
        return f"| {' | '.join(cells)} | {self.quality} |"


HEADER = "| problem | sblkit | peer | peer's time | ratio | quality |\n|---|---|---|---|---|---|"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def timed(call: Callable[..., Any], *args: Any, **keywords: Any) -> tuple[float, Any]:
    """Return the best time of a call, and its value. Its warnings are not shown."""
    times: list[float] = []
    with warnings.catch_warnings(action="ignore"):
        while sum(times) < PATIENCE:
            begun = time.perf_counter()
            value = call(*args, **keywords)
            times.append(time.perf_counter() - begun)
    return min(times), value


def peak_memory(call: Callable[..., Any], *args: Any, **keywords: Any) -> int:
    """Return the most bytes that a call held at once."""
    tracemalloc.start()
    try:
        call(*args, **keywords)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
