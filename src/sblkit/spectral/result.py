"""What `lines` returns."""

from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np

from sblkit.api import checks
from sblkit.api.text import table
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.spectral.curve import Curve


def real_times(t: Any, dimensions: tuple[int, ...]) -> Array:
    """Return ``t`` as finite real numbers."""
    times = checks.finite("t", t, dimensions)
    if times.dtype.kind == "c":
        raise ValueError("t must be real; were y and t swapped?")
    return times


@dataclass(frozen=True, eq=False, repr=False)
class Lines:
    """The k lines of ``y(t) = sum of a exp(2j pi f t)``, in ascending order of frequency.

    For real data the frequencies are positive, and y is ``offset`` plus the real part of the sum.

    Attributes
    ----------
    frequencies, frequency_errors : ndarray of shape (k,)
        In cycles per unit of t, with their standard errors.
    amplitudes : complex ndarray of shape (k,) or (k, T)
        With the phase at t = 0.
    amplitude_errors : ndarray of the same shape
        The rms error of each complex amplitude. It includes the phase that an error in the
        frequency builds up between the samples and t = 0.
    magnitude_errors : ndarray of the same shape
        The standard error of ``abs(amplitudes)``, which does not depend on where t = 0 is.
    offset : float or ndarray of shape (T,)
        0 for complex data, where a constant is a line at frequency 0.
    noise_variance : float or ndarray
        Learned, or as it was given.
    is_real, converged : bool
    grid, spectrum : ndarray of shape (n,)
        For plots: frequencies, and the periodogram at each, as the magnitude of a lone line.
    curve : Curve
        The posterior that `predict` uses.
    """

    frequencies: Array
    frequency_errors: Array
    amplitudes: Array
    amplitude_errors: Array
    magnitude_errors: Array
    offset: float | Array
    noise_variance: float | Array
    is_real: bool
    converged: bool
    grid: Array
    spectrum: Array
    curve: Curve

    @property
    def magnitudes(self) -> Array:
        """The modulus of each amplitude, of shape (k,); for T vectors, its rms."""
        return _rms(self.amplitudes)

    @overload
    def predict(self, t: Any, return_std: Literal[False] = False) -> Array: ...

    @overload
    def predict(self, t: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...

    def predict(self, t: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict y at other times.

        Parameters
        ----------
        t : float or array_like of shape (p,)
        return_std : bool

        Returns
        -------
        mean : ndarray of shape (p,) or (p, T)
        std : ndarray of the same shape
            Only if ``return_std``. It includes the errors of the frequencies, and the noise;
            where that differs by sample, its mean.
        """
        times = real_times(t, (0, 1))
        shape, flat = times.shape + self.amplitudes.shape[1:], times.ravel()
        parts = dense.chunks(len(flat), 4 * self.amplitudes.size)
        mean = np.concatenate([self.curve.at(flat[part]) for part in parts]).reshape(shape)[()]
        if not return_std:
            return mean
        noise = np.asarray(self.noise_variance)
        variance = np.concatenate([self.curve.variance_at(flat[part]) for part in parts])
        variance += (noise.diagonal() if noise.ndim == 2 else noise).real.mean()
        return mean, np.sqrt(variance).reshape(shape)[()]

    def summary(self) -> str:
        """Return a table of the lines."""
        columns = {
            "frequency": (self.frequencies, ".9g"),
            "frequency error": (self.frequency_errors, ".2g"),
            "magnitude": (self.magnitudes, ".4g"),
            "magnitude error": (_rms(self.magnitude_errors), ".2g"),
        }
        if self.amplitudes.ndim == 1:
            columns["phase (rad)"] = np.angle(self.amplitudes), ".3f"
        return table(repr(self), columns)

    def __repr__(self) -> str:
        return f"<Lines: {len(self.frequencies)} in {'real' if self.is_real else 'complex'} data>"


def _rms(values: Array) -> Array:
    return np.abs(values) if values.ndim == 1 else np.sqrt(dense.abs2(values).mean(1))
