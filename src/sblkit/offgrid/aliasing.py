"""Find the shifts of a wave vector that sampling cannot see."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq

from sblkit.linalg import dense
from sblkit.linalg.dense import Array

# Phases that agree to within this rms, in cycles, give waves that correlate above 0.8. Closer than
# `EXACT`, the positions are a lattice up to rounding.
ALIKE, EXACT = 0.1, 1e-5

# A trial period is first tried on this many gaps, where a wrong one fails at little cost.
SAMPLE = 32

# Of the shifts that suit the shortest baselines, at most this many along each are tried.
MOST_ORDERS = 12


class AliasingWarning(UserWarning):
    """Different directions or frequencies give the same samples."""


class Period(NamedTuple):
    """A shift in frequency, and the rms ``error`` in cycles that it leaves in the phases."""

    length: float
    error: float

    @property
    def exact(self) -> bool:
        """Whether the shift changes the samples by no more than rounding."""
        return self.error < EXACT


def typical_gap(positions: Array) -> float:
    """Return the median gap between distinct ``positions``, which is one of the gaps."""
    return float(_lower_median(np.diff(_distinct(positions))))


def _distinct(positions: Array) -> Array:
    ordered = np.sort(positions)
    return ordered[np.concatenate([[True], ordered[1:] > ordered[:-1]])]


def _lower_median(values: Array) -> Array:
    return np.sort(values)[..., (values.shape[-1] - 1) // 2]


def period(positions: Array, longest: float) -> Period | None:
    """Return the least shift, up to ``longest``, under which waves on a line look the same."""
    distinct = _distinct(positions)
    gaps = distinct[1:] - distinct[:-1]
    typical = float(_lower_median(gaps))
    orders = np.arange(1, min(int(longest * typical * (1 + ALIKE)), 2**14) + 1)
    cycles = orders[:, None] * (gaps[:SAMPLE] / typical)
    plausible = _lower_median(np.abs(cycles - cycles.round())) < 2 * ALIKE / orders
    centred = distinct - distinct.mean()
    for order in orders[plausible]:
        sites = np.concatenate([[0.0], np.round(gaps * (order / typical)).cumsum()])
        sites -= sites.mean()
        length = dense.inner(sites, centred) / dense.energy(centred)
        error = (dense.energy(length * centred - sites) / len(sites)) ** 0.5
        # Among many orders one fits by chance, so the higher ones must fit better.
        if error < ALIKE / order**2 or error < EXACT:
            return Period(length, error) if length <= longest else None
    return None


def has_alias(positions: Array, longest: float) -> bool:
    """Whether some shift shorter than ``longest`` is unseen at ``positions`` (m, 2 or 3)."""
    baselines = positions - positions[dense.row_energy(positions).argmin()]
    basis = _short_basis(baselines)
    limits = np.minimum(longest * np.sqrt(dense.row_energy(basis)) + ALIKE, MOST_ORDERS)
    axes = (np.arange(-limit, limit + 1) for limit in limits.astype(int))
    orders = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(basis))
    orders = orders[orders.any(1)]
    if not len(orders):
        return False
    sites = np.round(dense.matmul(baselines, lstsq(basis, orders.T)[0]))
    sites -= sites.mean(0)
    shifts = lstsq(positions, sites)[0]
    alike = (dense.matmul(positions, shifts) - sites).std(0) < ALIKE / 4
    return bool((alike & (dense.column_energy(shifts) < longest**2)).any())


def _short_basis(baselines: Array) -> Array:
    """Return as many short and clearly independent baselines as there are dimensions."""
    basis, rest, length = [], baselines, dense.row_energy(baselines)
    for _ in range(baselines.shape[1]):
        novel = dense.row_energy(rest)
        pick = np.argmax(novel / (length + length.max() * dense.EPSILON**0.5) ** 1.5)
        basis.append(baselines[pick])
        rest = rest - np.outer(dense.matvec(rest, rest[pick]), rest[pick] / novel[pick])
    return np.array(basis)
