"""Simulated M/EEG on MNE's sphere model. Nothing is downloaded."""

from typing import NamedTuple

import mne
import numpy as np
from scipy.signal import lfilter

RATE = 250.0

# The standard deviation of one trial's noise in each kind of sensor.
NOISE = {"eeg": 2e-6, "mag": 2e-13, "grad": 5e-12}


class Response(NamedTuple):
    """A response, its noise covariance, and the locations and (k, 3, T) moments of its sources."""

    evoked: mne.Evoked
    noise_cov: mne.Covariance
    locations: np.ndarray
    moments: np.ndarray


def sphere_head(spacing: float, meg: bool = False) -> tuple[mne.Info, mne.Forward]:
    """Return 64 electrodes, with 306 MEG sensors on request, and a grid of ``spacing`` mm.

    Each source has a random normal, so its orientation can be fixed.
    """
    montage = mne.channels.make_standard_montage("biosemi64")
    info = mne.create_info(montage.ch_names, RATE, "eeg").set_montage(montage)
    if meg:
        helmet = mne.channels.read_meg_canonical_info("neuromag")
        kinds = helmet.get_channel_types() + 64 * ["eeg"]
        info = mne.create_info(helmet.ch_names + montage.ch_names, RATE, kinds).set_montage(montage)
        for channel, model in zip(info["chs"], helmet["chs"], strict=False):
            channel.update(loc=model["loc"], coil_type=model["coil_type"])
        info["dev_head_t"] = mne.transforms.Transform("meg", "head")
        info["dev_head_t"]["trans"][2, 3] = 0.05
    sphere = mne.make_sphere_model((0.0, 0.0, 0.04), 0.095, verbose=False)
    axis = np.arange(-75 + spacing / 3, 75, spacing) / 1e3
    points = np.stack(np.meshgrid(axis, axis, axis), -1).reshape(-1, 3)
    radius = np.linalg.norm(points, axis=1)
    points = points[(radius > 0.03) & (radius < 0.075) & (points[:, 2] > -0.02)] + sphere["r0"]
    normals = np.random.default_rng(0).standard_normal(points.shape)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    space = mne.setup_volume_source_space(pos={"rr": points, "nn": normals}, verbose=False)
    return info, mne.make_forward_solution(info, None, space, sphere, meg=meg, verbose=False)


def respond(
    info: mne.Info,
    forward: mne.Forward,
    sources: int = 3,
    nave: int = 30,
    times: int = 50,
    smoothing: float = 0.0,
    background: float = 0.0,
    seed: int = 0,
) -> Response:
    """Simulate bursts of 40 nA m along the normals, in noise that is correlated across sensors.

    ``smoothing`` is the correlation of the noise at neighbouring time points. ``background``
    is the rms moment in A m, all over the grid, of activity that the covariance knows nothing of.
    """
    rng = np.random.default_rng(seed)
    locations = np.sort(rng.choice(forward["nsource"], sources, replace=False))
    phase = np.linspace(0, 1, times) - rng.uniform(0.2, 0.8, (sources, 1))
    bursts = np.exp(-20 * phase**2) * np.cos(rng.uniform(8, 25, (sources, 1)) * phase)
    normals = np.concatenate([space["nn"][space["vertno"]] for space in forward["src"]])
    moments = 40e-9 * normals[locations, :, None] * bursts[:, None]
    lead = forward["sol"]["data"].reshape(info["nchan"], -1, 3)[:, locations]
    kinds = np.array(info.get_channel_types())
    alike = (kinds[:, None] == "eeg") == (kinds == "eeg")
    mixing = np.eye(len(kinds)) + 0.03 * alike * rng.standard_normal(alike.shape)
    mixing *= np.array([NOISE[kind] for kind in kinds])[:, None]
    white = rng.standard_normal((len(kinds), times + 100))
    noise = lfilter([(1 - smoothing**2) ** 0.5], [1, -smoothing], white)[:, 100:]
    data = np.einsum("cka,kat->ct", lead, moments) + mixing @ noise / nave**0.5
    if background:
        ongoing = rng.standard_normal((3 * forward["nsource"], times))
        data += background * forward["sol"]["data"] @ ongoing
    evoked = mne.EvokedArray(data, info, nave=nave, verbose=False)
    evoked.set_eeg_reference(projection=True, verbose=False)
    noise_cov = mne.Covariance(mixing @ mixing.T, info.ch_names, [], [], 10_000, verbose=False)
    return Response(evoked, noise_cov, locations, moments)


def on_grid(stc: mne.VolSourceEstimate, forward: mne.Forward) -> np.ndarray:
    """Return the data of a sparse estimate with one row for every source of the grid."""
    full = np.zeros((forward["nsource"], *stc.data.shape[1:]))
    full[np.searchsorted(forward["src"][0]["vertno"], stc.vertices[0])] = stc.data
    return full
