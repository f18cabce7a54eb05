"""The posterior of a sum of lines, with the errors of the frequencies carried to first order."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array


class Twins(NamedTuple):
    """By these ``chances``, a line is ``shifts`` higher and has its amplitude times ``turns``."""

    line: int
    shifts: Array
    turns: Array
    chances: Array


@dataclass(frozen=True)
class Curve:
    """``y(t) = level + (waves(t - centre) - mean_waves) @ amplitudes``; its real part, if real.

    There are k lines and T vectors. An amplitude errs by ``root @ white + drift * df``, where df
    is the error of the frequencies.

    Attributes
    ----------
    centre : float
        The mean time of the samples, to which the phases refer.
    frequencies : ndarray of shape (k,)
    frequency_root : ndarray of shape (k, k)
        ``frequency_root @ white`` has the covariance of df.
    amplitudes : complex ndarray of shape (k, T)
    root : complex ndarray of shape (k, c)
        For c real white variables.
    uptake : complex ndarray of shape (2, k, k)
        What the amplitudes take up when a frequency moves by 1 and its amplitude is 1, or 1j.
    level : ndarray of shape (T,)
    level_variance : float
    mean_waves, mean_slopes : complex ndarray of shape (k,)
        The means over the samples of each wave and of its slope in f; 0 for complex data.
    is_real : bool
    twins : list of Twins
        They agree with their line where there are samples, and not in the gaps.
    """

    centre: float
    frequencies: Array
    frequency_root: Array
    amplitudes: Array
    root: Array
    uptake: Array
    level: Array
    level_variance: float
    mean_waves: Array
    mean_slopes: Array
    is_real: bool
    twins: list[Twins]

    def at(self, times: Array) -> Array:
        """Return the mean, of shape (p, T)."""
        waves = self._waves(times) - self.mean_waves
        return self.level + self._seen(dense.matmul(waves, self.amplitudes))

    def variance_at(self, times: Array) -> Array:
        """Return the variance, of shape (p, T)."""
        waves = self._waves(times)
        slopes = 2j * math.pi * (times - self.centre)[:, None] * waves - self.mean_slopes
        waves = waves - self.mean_waves
        fixed = dense.row_energy(self._seen(dense.matmul(waves, self.root))) + self.level_variance
        moving = [
            self._seen(dense.matmul(slopes * a + dense.matmul(waves, drift), self.frequency_root))
            for a, drift in zip(self.amplitudes.T, self._drifts(), strict=True)
        ]
        doubt = dense.matmul(self._doubt(times), dense.abs2(self.amplitudes)) / (1 + self.is_real)
        return fixed[:, None] + np.column_stack([dense.row_energy(part) for part in moving]) + doubt

    def at_origin(self) -> tuple[Array, Array, Array]:
        """Return the amplitudes at t = 0, their errors and those of their moduli, each (k, T)."""
        amplitudes, magnitude = self.amplitudes, np.abs(self.amplitudes)
        along, across = np.empty((2, *amplitudes.shape))
        for vector, drift in enumerate(self._drifts()):
            drift = drift - np.diag(2j * math.pi * self.centre * amplitudes[:, vector])
            errors = np.hstack([self.root, dense.matmul(drift, self.frequency_root)])
            errors *= np.exp(-1j * np.angle(amplitudes[:, vector]))[:, None]
            along[:, vector], across[:, vector] = map(dense.row_energy, (errors.real, errors.imag))
        across += self._doubt(np.zeros(1)).T * magnitude**2
        # A phase that is wholly unknown leaves an error of sqrt(2) times the magnitude.
        across = np.minimum(across, 2 * magnitude**2 + along)
        turned = amplitudes * self._waves(np.zeros(1)).T
        return turned, np.sqrt(along + across), np.sqrt(along)

    def offset(self) -> Array:
        """Return the constant that is added to the lines, of shape (T,)."""
        return self.level - dense.matmul(self.mean_waves[None], self.amplitudes)[0].real

    def _waves(self, times: Array) -> Array:
        return np.exp(2j * math.pi * np.outer(times - self.centre, self.frequencies))

    def _doubt(self, times: Array) -> Array:
        """Return the mean square (p, k) by which its twins differ from each line of magnitude 1."""
        doubt = np.zeros((len(times), len(self.frequencies)))
        for line, *twins in self.twins:
            for shift, turn, chance in zip(*twins, strict=True):
                beat = turn * np.exp(2j * math.pi * shift * (times - self.centre))
                doubt[:, line] += chance * dense.abs2(beat - 1)
        return doubt

    def _drifts(self) -> list[Array]:
        """Return, for each vector, the slope of each amplitude (row) in each frequency."""
        return [-self.uptake[0] * a.real - self.uptake[1] * a.imag for a in self.amplitudes.T]

    def _seen(self, values: Array) -> Array:
        return values.real if self.is_real else values
