"""`sblkit.meeg.localize` beside MNE's `gamma_map` on a real response, where the peer is slow."""

from collections.abc import Iterator
from pathlib import Path

import mne

from benchmarks.harness import Row
from benchmarks.suites.meeg import WINDOW, flat, sample_subject


def run(data: Path | None) -> Iterator[Row]:
    if data is None:
        return
    with mne.use_log_level("error"):
        responses, forward, noise_cov = sample_subject(data / "meeg")
        scene = responses[1].crop(*WINDOW), forward, noise_cov
        yield flat("real MEG, a variance per component", scene, xyz_same_gamma=False)
        yield flat("real MEG, a variance per location", scene)
