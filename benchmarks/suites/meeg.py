"""`sblkit.meeg.localize` beside MNE's `gamma_map`, from MNE objects to a source estimate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mne
import numpy as np
from mne.inverse_sparse import gamma_map
from scipy.spatial.distance import cdist

from benchmarks.harness import Row, timed
from benchmarks.heads import on_grid, respond, sphere_head
from sblkit.meeg import localize

TRIALS = 20

# Seconds after the stimulus: the first cortical response.
WINDOW = 0.05, 0.15


def sample_subject(folder: Path) -> tuple[list[mne.Evoked], mne.Forward, mne.Covariance]:
    """Return the responses to tones and to patterns, with a one-layer model on a 12 mm grid."""
    responses = mne.read_evokeds(folder / "test-ave.fif.gz", baseline=(None, 0))
    skull = mne.read_bem_surfaces(folder / "sample-1280-1280-1280-bem.fif", s_id=1)
    bem = mne.make_bem_solution([skull | {"sigma": 0.3}])
    space = mne.setup_volume_source_space(pos=12.0, bem=bem)
    trans = folder / "sample_audvis_trunc-trans.fif"
    forward = mne.make_forward_solution(responses[0].info, trans, space, bem, eeg=False)
    return responses, forward, mne.read_cov(folder / "test-cov.fif.gz")


def flat(case: str, scene: tuple[Any, ...], **keywords: Any) -> Row:
    """Both have the flat prior and the same noise level; `gamma_map` is given the true one."""
    evoked, forward, _ = scene
    # Its rule for three components that share a variance acts as if the noise were tripled.
    level = (1 if keywords else 3) / evoked.nave
    ours, found = timed(localize, *scene, prior="flat", noise_variance=level, **keywords)
    theirs, stc = timed(gamma_map, *scene, 1 / evoked.nave, **keywords)
    mine, peer = on_grid(found.stc, forward), on_grid(stc, forward)
    return Row(
        f"{case}, {len(found.channels)} channels x {forward['nsource']} locations",
        ours,
        "gamma_map",
        theirs,
        f"estimates differ by {np.linalg.norm(mine - peer) / np.linalg.norm(peer):.2%}",
    )


def _default(case: str, info: mne.Info, forward: mne.Forward, smoothing: float, loose: int) -> Row:
    """Three sources, with the defaults. `gamma_map` is given the noise, and only the first case."""
    cases = [respond(info, forward, smoothing=smoothing, seed=seed) for seed in range(TRIALS)]
    scenes = [(case.evoked, forward, case.noise_cov) for case in cases]
    ours, _ = timed(localize, *scenes[0], loose=loose)
    theirs, stc = timed(gamma_map, *scenes[0], 1 / cases[0].evoked.nave, loose=loose)
    counts, distances, inside = [], [], []
    for scene, (_, _, locations, moments) in zip(scenes, cases, strict=True):
        found = localize(*scene, loose=loose, pick_ori="vector")
        gaps = cdist(forward["source_rr"][locations], found.positions)
        counts.append(len(found.positions))
        distances.extend(1e3 * gaps.min(1))
        for true, own in np.argwhere(gaps == 0):
            inside.append(np.abs(found.stc.data[own] - moments[true]) < 1.96 * found.std.data[own])
    return Row(
        f"{case}, loose={loose}, noise correlated {smoothing} in time, default prior",
        ours,
        "gamma_map",
        theirs,
        f"{np.mean(counts):.1f} sources (peer {len(stc.data)}), {np.mean(distances):.1f} mm off, "
        f"{np.mean(np.equal(distances, 0)):.0%} exact, covers {np.mean(inside):.0%}",
    )


def _real(folder: Path) -> Iterator[Row]:
    responses, forward, noise_cov = sample_subject(folder)
    for evoked in responses:
        seconds, found = timed(localize, evoked.copy().crop(*WINDOW), forward, noise_cov)
        before = localize(evoked.copy().crop(None, 0), forward, noise_cov)
        where = ", ".join(f"{1e3 * x:.0f}" for x in found.positions[found.strengths.argmax()])
        yield Row(
            f"real MEG, {evoked.comment.lower()}, {evoked.nave} trials, default prior",
            seconds,
            quality=f"{len(found.positions)} sources, the strongest at ({where}) mm; "
            f"{len(before.positions)} before the stimulus",
        )


def run(data: Path | None) -> Iterator[Row]:
    with mne.use_log_level("error"):
        heads = {"EEG": sphere_head(10), "MEG + EEG": sphere_head(15, meg=True)}
        for case, (info, forward) in {"EEG, coarse": sphere_head(20), **heads}.items():
            evoked, noise_cov, *_ = respond(info, forward)
            yield flat(f"{case}, fixed", (evoked, forward, noise_cov), loose=0)
            yield flat(f"{case}, free", (evoked, forward, noise_cov))
        for case, head in heads.items():
            for smoothing, loose in (0.0, 0), (0.0, 1), (0.9, 1):
                yield _default(case, *head, smoothing, loose)
        if data is not None:
            yield from _real(data / "meeg")
