"""`localize`: from an evoked response to its sources."""

from dataclasses import dataclass
from typing import Any

import mne
import numpy as np

from sblkit.api import checks
from sblkit.api.options import Options
from sblkit.api.result import Result
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.meeg import sensors
from sblkit.meeg.selection import find_sources
from sblkit.meeg.sources import Sources


@dataclass(frozen=True, eq=False, repr=False)
class Localization:
    """The k sources that were found, in the order of the source space.

    Attributes
    ----------
    stc : SourceEstimate, VolSourceEstimate or MixedSourceEstimate, or their vector forms
        The posterior mean of each dipole moment, in A m: signed for fixed orientations, and
        otherwise the magnitude. With ``pick_ori="vector"``, its components in head coordinates.
    std : the type and shape of ``stc``
        The posterior standard deviation, given these locations. For a magnitude it is the root
        of the total variance of the three components.
    positions : ndarray of shape (k, 3)
        In metres, in head coordinates.
    strengths : ndarray of shape (k,)
        The energy of each source's own field, as a share of the whitened data's. Rank sources by
        this: a deep one needs a large moment to be seen at all.
    noise_variance : float
        The noise in the response, as a multiple of ``noise_cov``. Where diffuse activity adds to
        it unevenly, this is the geometric mean over the directions of the whitened data.
    explained : float
        The share of the whitened data's energy that the sources explain.
    channels : tuple of str
        Those that were used.
    result : Result
        The fit to the whitened data, with ``converged`` and ``log_evidence``.
    """

    stc: Any
    std: Any
    positions: Array
    strengths: Array
    noise_variance: float
    explained: float
    channels: tuple[str, ...]
    result: Result

    def __repr__(self) -> str:
        return (
            f"<Localization: {len(self.positions)} sources explain {self.explained:.0%} of "
            f"{len(self.channels)} channels, noise {self.noise_variance:.3g} x noise_cov>"
        )


def localize(
    evoked: mne.Evoked,
    forward: mne.Forward,
    noise_cov: mne.Covariance,
    *,
    n_sources: int | None = None,
    noise_variance: float | None = None,
    prior: str = "sparse",
    loose: float | str = "auto",
    xyz_same_gamma: bool = True,
    pick_ori: str | None = None,
    rank: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
) -> Localization:
    """Find the few dipoles that explain an evoked response, with their error bars.

    Channels that are bad, or missing from any of the three objects, are left out. Projectors are
    applied, and EEG is referenced to its average. No argument is modified.

    Parameters
    ----------
    evoked : mne.Evoked
    forward : mne.Forward
    noise_cov : mne.Covariance
        The covariance of the noise in a single trial.
    n_sources : int, optional
        The number of locations, if it is known. There are fewer only if more explain nothing.
    noise_variance : float, optional
        The noise in ``evoked`` as a multiple of ``noise_cov``. It is the ``alpha`` of MNE's
        ``gamma_map``, or 3 times that when three components share a variance. By default it is
        ``1 / evoked.nave``, and the sparse prior raises it if the data show more.
    prior : {"sparse", "flat"}
        "flat" charges nothing for a source, and is the model of ``gamma_map``.
    loose : float or "auto"
        The prior variance along the cortex as a share of that across it: 0 fixes orientations
        and 1 frees them. "auto" is 0 for a fixed ``forward``, 0.2 on a surface, and otherwise 1.
    xyz_same_gamma : bool
        Whether the components at a location share their variance, and so are selected together.
    pick_ori : {None, "vector"}
    rank : None, "info", "full" or dict
        The rank of the noise, as in `mne.compute_rank`. None measures it.
    tol, max_iter
        As in `sblkit.fit`.

    Returns
    -------
    Localization
    """
    for name, value, kind in (
        ("evoked", evoked, mne.Evoked),
        ("forward", forward, mne.Forward),
        ("noise_cov", noise_cov, mne.Covariance),
    ):
        if not isinstance(value, kind):
            raise ValueError(f"{name} must be an mne.{kind.__name__}, not {type(value).__name__}")
    checks.choice("prior", prior, ("sparse", "flat"))
    checks.choice("pick_ori", pick_ori, (None, "vector"))
    count = None if n_sources is None else checks.count("n_sources", n_sources)
    if not evoked.nave > 0:
        raise ValueError(f"evoked.nave must be positive, not {evoked.nave}")
    level = 1.0 / evoked.nave
    if noise_variance is not None:
        level = float(checks.variances("noise_variance", noise_variance, None, ""))
        if not level:
            raise ValueError("noise_variance must be positive, not 0")
    sources = Sources(forward, loose)
    known = level if noise_variance is not None or prior == "flat" else None
    groups = sources.size if xyz_same_gamma else 1
    if count is not None and groups < sources.size:
        raise ValueError("n_sources counts locations, so it needs xyz_same_gamma=True")
    options = Options(known, prior, groups=groups, tol=tol, max_iter=max_iter)

    channels = sensors.usable(evoked, forward, noise_cov)
    whitener = sensors.whitener(evoked.info, channels, noise_cov, rank)
    lead = dense.matmul(whitener, sources.lead_field(channels))
    data = dense.matmul(whitener, sensors.recorded(evoked, channels))
    isotropic = groups > 1 and not np.ptp(sources.weights)
    result = find_sources(lead, data, level, count, isotropic, options)

    locations = np.unique(result.support // sources.size)
    columns = sources.size * locations[:, None] + np.arange(sources.size)
    mean, std = _moments(result, sources, columns, pick_ori == "vector")
    fields = [dense.energy(dense.matmul(lead[:, own], result.mean[own])) for own in columns]
    fitted = dense.matmul(lead[:, result.support], result.mean[result.support])
    total = dense.energy(data)
    return Localization(
        stc=sources.estimate(locations, mean, evoked),
        std=sources.estimate(locations, np.repeat(std, len(evoked.times), -1), evoked),
        positions=forward["source_rr"][locations],
        strengths=np.array(fields) / total,
        noise_variance=float(result.noise_variance),
        explained=total and 1.0 - dense.energy(data - fitted) / total,
        channels=tuple(channels),
        result=result,
    )


def _moments(result: Result, sources: Sources, columns: Array, vector: bool) -> tuple[Array, Array]:
    """Return the means of (k, size) ``columns``, with time last, and their standard deviations."""
    (k, size), locations, columns = columns.shape, columns[:, 0] // sources.size, columns.ravel()
    mean = result.mean[columns].reshape(k, size, result.mean.shape[1])
    if size == 1 and not vector:
        return mean[:, 0], np.sqrt(result.variance[columns, None])
    blocks = result.covariance(columns).reshape(k, size, k, size)
    to_head = sources.to_head(locations)
    mean = np.einsum("kas,kst->kat", to_head, mean)
    variance = np.einsum("kas,kskr,kar->ka", to_head, blocks, to_head).real.clip(0.0)[..., None]
    if vector:
        return mean, np.sqrt(variance)
    return np.linalg.norm(mean, axis=1), np.sqrt(variance.sum(1))
