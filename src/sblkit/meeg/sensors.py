"""Choose the channels, and map them to rows of independent noise."""

from typing import Any

import mne
import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# A mix of channels with less than this share of the variance that independent channels would give
# holds only rounding. MNE's estimate of the rank assumes double precision, and so keeps such
# directions in cleaned data that were saved as float32.
ROUNDING = 1e-6


def usable(evoked: mne.Evoked, forward: mne.Forward, noise_cov: mne.Covariance) -> list[str]:
    """Return the good channels that all three objects have."""
    names = evoked.ch_names
    for label, others in ("forward", forward.ch_names), ("noise_cov", noise_cov.ch_names):
        shared = set(others)
        if shared.isdisjoint(names):
            raise ValueError(
                f"evoked and {label} have no usable channel in common: "
                f"they have names like {names[0]!r} and {others[0]!r}"
            )
        names = [name for name in names if name in shared]
    bad = {*evoked.info["bads"], *noise_cov["bads"]}
    names = [name for name in names if name not in bad]
    if not names:
        raise ValueError("every channel that evoked, forward and noise_cov share is marked bad")
    grades = evoked.compensation_grade or 0, forward["info"].compensation_grade or 0
    if grades[0] != grades[1] and "meg" in evoked and "meg" in forward["info"]:
        raise ValueError(
            f"evoked has compensation grade {grades[0]}, but forward has {grades[1]}; "
            "compute the forward solution from evoked.info"
        )
    return names


def recorded(evoked: mne.Evoked, channels: list[str]) -> Array:
    """Return the (channels, T) data."""
    data = evoked.data[mne.pick_channels(evoked.ch_names, channels)]
    broken = np.flatnonzero(~np.isfinite(data).all(1))
    if len(broken):
        raise ValueError(f"evoked has NaN or infinity in {channels[broken[0]]!r}; mark it as bad")
    return data


def whitener(info: mne.Info, channels: list[str], noise_cov: mne.Covariance, rank: Any) -> Array:
    """Return the (rank, channels) map that projects, and leaves one trial with unit noise."""
    index = mne.pick_channels(noise_cov.ch_names, channels)
    matrix = np.diag(noise_cov.data) if noise_cov["diag"] else noise_cov.data
    matrix = dense.submatrix(matrix, index)
    broken = np.flatnonzero(~np.isfinite(matrix.diagonal()) | (matrix.diagonal() <= 0))
    if len(broken) or not np.isfinite(matrix).all():
        where = f" for {channels[broken[0]]!r}; mark it as bad" if len(broken) else ""
        raise ValueError(f"noise_cov must be finite, with a positive variance{where}")
    projectors = noise_cov["projs"] + _average_reference(info, channels)
    picked = mne.Covariance(matrix, channels, [], projectors, noise_cov["nfree"], verbose=False)
    rows = mne.cov.compute_whitener(picked, info, channels, rank, pca=True, verbose="error")[0]
    return rows[ROUNDING * dense.row_energy(rows * np.sqrt(matrix.diagonal())) < 1.0]


def _average_reference(info: mne.Info, channels: list[str]) -> list[mne.Projection]:
    """Project out the mean of the EEG, so that data and model agree whatever the reference."""
    eeg = {info.ch_names[index] for index in mne.pick_types(info, eeg=True)}
    names = [name for name in channels if name in eeg]
    if len(names) == 1:
        raise ValueError(f"{names[0]!r} is the only good EEG channel, so it has no reference")
    vector = np.full((1, len(names)), max(len(names), 1) ** -0.5)
    data = {"nrow": 1, "ncol": len(names), "row_names": None, "col_names": names, "data": vector}
    return [mne.Projection(data=data, desc="Average EEG reference")] if names else []
