"""Choose the channels, and map them to rows of independent noise."""

from collections.abc import Iterator
from typing import Any

import mne
import numpy as np
from scipy.linalg import eigh, orth

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# A mix of channels with less than this share of the variance that independent channels would give
# holds only rounding. MNE's estimate of the rank assumes double precision, and so keeps such
# directions in cleaned data that were saved as float32.
ROUNDING = 1e-6

# As in MNE, projectors that differ by less than this count once.
DISTINCT = 1e-2

# Kinds of channel that are whitened together.
FAMILIES = {"mag": "meg", "grad": "meg"}


def positions(names: list[str], channels: list[str]) -> Array:
    """Return where each of ``channels`` stands in ``names``."""
    place = {name: index for index, name in enumerate(names)}
    return np.array([place[name] for name in channels])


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
    data = evoked.data[positions(evoked.ch_names, channels)]
    broken = np.flatnonzero(~np.isfinite(data).all(1))
    if len(broken):
        raise ValueError(f"evoked has NaN or infinity in {channels[broken[0]]!r}; mark it as bad")
    return data


def whitener(info: mne.Info, channels: list[str], noise_cov: mne.Covariance, rank: Any) -> Array:
    """Return the (rank, channels) map that projects, and leaves one trial with unit noise.

    It follows `mne.cov.compute_whitener`, whose checks alone take longer than a whole fit. So the
    noise in MEG is taken to be independent of that in EEG.
    """
    matrix = _covariance(noise_cov, channels)
    kinds = np.array(info.get_channel_types())[positions(info.ch_names, channels)]
    if np.count_nonzero(kinds == "eeg") == 1:
        name = channels[int(np.argmax(kinds == "eeg"))]
        raise ValueError(f"{name!r} is the only good EEG channel, so it has no reference")
    # Without the mean of the EEG, data and model agree whatever the reference.
    removed = _span([kinds == "eeg", *_vectors(info["projs"] + noise_cov["projs"], channels)])

    def projected(rows: Array) -> Array:
        return rows - dense.matmul(dense.matmul(rows, removed), removed.T)

    scale = np.empty(len(channels))
    for kind in set(kinds):
        scale[kinds == kind] = matrix.diagonal()[kinds == kind].mean() ** -0.5
    scaled = projected(projected(matrix).T) * scale * scale[:, None]
    ranks = {} if rank is None else mne.compute_rank(noise_cov, rank, info=info, verbose="error")
    families, blocks = np.array([FAMILIES.get(kind, kind) for kind in kinds]), []
    for family in np.unique(families):
        own = np.flatnonzero(families == family)
        values, vectors = eigh(dense.submatrix(scaled, own), driver="evd", check_finite=False)
        rows = np.zeros((len(own), len(channels)))
        rows[:, own] = vectors.T * scale[own]
        real = values > ROUNDING * dense.matvec(rows**2, matrix.diagonal())
        given = [count for kind, count in ranks.items() if FAMILIES.get(kind, kind) == family]
        kept = np.flatnonzero(real)[::-1][: sum(given) if given else None]
        blocks.append(rows[kept] / np.sqrt(values[kept, None]))
    if not sum(map(len, blocks)):
        raise ValueError("the projectors and the rank of noise_cov leave nothing of the channels")
    return projected(np.vstack(blocks))


def _covariance(noise_cov: mne.Covariance, channels: list[str]) -> Array:
    matrix = np.diag(noise_cov.data) if noise_cov["diag"] else noise_cov.data
    matrix = dense.submatrix(matrix, positions(noise_cov.ch_names, channels))
    broken = np.flatnonzero(~np.isfinite(matrix.diagonal()) | (matrix.diagonal() <= 0))
    if len(broken) or not np.isfinite(matrix).all():
        where = f" for {channels[broken[0]]!r}; mark it as bad" if len(broken) else ""
        raise ValueError(f"noise_cov must be finite, with a positive variance{where}")
    return matrix.astype(float)


def _vectors(projectors: list[mne.Projection], channels: list[str]) -> Iterator[Array]:
    """Yield the patterns that the projectors remove, over ``channels``."""
    for projector in projectors:
        data = projector["data"]
        for pattern in data["data"]:
            weights = dict(zip(data["col_names"], pattern, strict=True))
            yield np.array([weights.get(name, 0.0) for name in channels])


def _span(vectors: list[Array]) -> Array:
    """Return orthonormal columns that span the ``vectors``."""
    stacked = np.array(vectors, float).T
    length = np.sqrt(dense.column_energy(stacked))
    return orth(stacked / np.where(length > 0, length, 1.0), rcond=DISTINCT)
