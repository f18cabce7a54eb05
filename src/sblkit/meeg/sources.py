"""The lead field of a forward solution, and the way from its columns back to source estimates."""

from typing import Any

import mne
import numpy as np

from sblkit.api import checks
from sblkit.linalg.dense import Array
from sblkit.meeg.sensors import positions

# MNE's default on a cortical surface: the variance along it, as a share of that across it.
SURFACE_LOOSE = 0.2

# The scalar and the vector estimate for each kind of source space.
ESTIMATES = {
    "surface": (mne.SourceEstimate, mne.VectorSourceEstimate),
    "volume": (mne.VolSourceEstimate, mne.VolVectorSourceEstimate),
    "discrete": (mne.VolSourceEstimate, mne.VolVectorSourceEstimate),
    "mixed": (mne.MixedSourceEstimate, mne.MixedVectorSourceEstimate),
}


class Sources:
    """The candidate dipoles of a forward solution, oriented as ``loose`` asks.

    Attributes
    ----------
    size : int
        The columns per location: 1 for fixed orientations, otherwise 3.
    weights : ndarray of shape (size,)
        The prior standard deviation of each component, relative to the last.
    """

    def __init__(self, forward: mne.Forward, loose: Any) -> None:
        fixed, kind = mne.forward.is_fixed_orient(forward), forward["src"].kind
        if isinstance(loose, str):
            checks.choice("loose", loose, ("auto",))
            loose = 0.0 if fixed else SURFACE_LOOSE if kind == "surface" else 1.0
        if checks.variances("loose", loose, None, "") > 1:
            raise ValueError(f"loose must be between 0 and 1, not {loose!r}")
        if fixed and loose > 0:
            raise ValueError(f"forward has fixed orientations, so loose must be 0, not {loose!r}")
        if not fixed and loose < 1:
            if any(space["type"] == "vol" for space in forward["src"]):
                raise ValueError(f"volume sources have no normal, so loose must be 1, not {loose}")
            forward = mne.convert_forward_solution(
                forward, surf_ori=True, force_fixed=loose == 0, verbose=False
            )
        self.forward = forward
        self.weights = np.sqrt([loose, loose, 1.0]) if loose else np.ones(1)
        self.size = len(self.weights)

    def lead_field(self, channels: list[str]) -> Array:
        """Return the rows for ``channels``, with each component scaled by its weight."""
        solution = self.forward["sol"]
        index = positions(solution["row_names"], channels)
        rows = checks.finite("forward", solution["data"][index], (2,))
        rows *= np.tile(self.weights, self.forward["nsource"])
        return rows

    def to_head(self, locations: Array) -> Array:
        """Return the (k, 3, size) maps from coefficients to dipole moments in head coordinates."""
        directions = self.forward["source_nn"].reshape(-1, self.size, 3)[locations]
        return directions.swapaxes(1, 2) * self.weights

    def estimate(self, locations: Array, values: Array, evoked: mne.Evoked) -> Any:
        """Return (k, T) or (k, 3, T) values at ascending ``locations`` as a source estimate."""
        spaces = self.forward["src"]
        ends = np.cumsum([len(space["vertno"]) for space in spaces])
        numbers = np.concatenate([space["vertno"] for space in spaces])[locations]
        vertices = np.split(numbers, np.searchsorted(locations, ends[:-1]))
        step, subject = 1.0 / evoked.info["sfreq"], spaces[0].get("subject_his_id")
        make = ESTIMATES[spaces.kind][values.ndim == 3]
        return make(values, vertices, evoked.times[0], step, subject)
