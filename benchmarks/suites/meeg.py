"""`sblkit.meeg.localize` beside MNE's `gamma_map`, from MNE objects to a source estimate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.inverse_sparse import gamma_map

from benchmarks.harness import Row, timed
from benchmarks.heads import on_grid, respond, sphere_head
from sblkit.meeg import localize


def sample_subject(folder: Path) -> tuple[mne.Evoked, mne.Forward, mne.Covariance]:
    """Return the response to a tone in the right ear, with a one-layer model on a 12 mm grid."""
    evoked = mne.read_evokeds(folder / "test-ave.fif.gz", "Right Auditory", baseline=(None, 0))
    skull = mne.read_bem_surfaces(folder / "sample-1280-1280-1280-bem.fif", s_id=1)
    bem = mne.make_bem_solution([skull | {"sigma": 0.3}])
    space = mne.setup_volume_source_space(pos=12.0, bem=bem)
    trans = folder / "sample_audvis_trunc-trans.fif"
    forward = mne.make_forward_solution(evoked.info, trans, space, bem, eeg=False)
    return evoked.crop(0.05, 0.15), forward, mne.read_cov(folder / "test-cov.fif.gz")


def _flat(case: str, scene: tuple[Any, ...], **keywords: Any) -> Row:
    """Both are given the noise level, and the flat prior."""
    evoked, forward, _ = scene
    ours, found = timed(localize, *scene, prior="flat", **keywords)
    theirs, stc = timed(gamma_map, *scene, 1 / evoked.nave, **keywords)
    mine, peer = on_grid(found.stc, forward), on_grid(stc, forward)
    return Row(
        f"{case}, {len(found.channels)} channels x {forward['nsource']} locations",
        ours,
        "gamma_map",
        theirs,
        f"estimates differ by {np.linalg.norm(mine - peer) / np.linalg.norm(peer):.2%}",
    )


def _default(case: str, info: mne.Info, forward: mne.Forward) -> Row:
    """Both with their defaults, which for `gamma_map` include the true noise level."""
    evoked, noise_cov, locations, _ = respond(info, forward)
    ours, found = timed(localize, evoked, forward, noise_cov)
    theirs, stc = timed(gamma_map, evoked, forward, noise_cov, 1 / evoked.nave)
    mine, peer = (
        f"{np.isin(locations, each.vertices[0]).sum()} of 3 among {len(each.data)}"
        for each in (found.stc, stc)
    )
    return Row(f"{case}, default prior", ours, "gamma_map", theirs, f"{mine}; peer {peer}")


def _rows(data: Path | None) -> Iterator[Row]:
    for case, spacing, meg in (
        ("EEG sphere", 15, False),
        ("EEG sphere", 8, False),
        ("MEG + EEG sphere", 12, True),
    ):
        info, forward = sphere_head(spacing, meg)
        evoked, noise_cov, *_ = respond(info, forward)
        yield _flat(f"{case}, fixed", (evoked, forward, noise_cov), loose=0)
        if not meg:
            yield _flat(f"{case}, free", (evoked, forward, noise_cov), xyz_same_gamma=False)
    yield _default(case, info, forward)
    if data is not None:
        scene = sample_subject(data / "meeg")
        yield _flat("real MEG, free", scene, xyz_same_gamma=False)
        seconds, found = timed(localize, *scene)
        strongest = found.positions[found.strengths.argmax()]
        where = ", ".join(f"{1e3 * value:.0f}" for value in strongest)
        quality = f"{len(found.positions)} sources, the strongest at ({where}) mm"
        yield Row("real MEG, default prior", seconds, quality=quality)


def run(data: Path | None) -> Iterator[Row]:
    with mne.use_log_level("error"):
        yield from _rows(data)
