"""Many real, positive definite tridiagonal systems, solved as one long system in linear time."""

import numpy as np
from scipy.linalg.lapack import dpttrf, dpttrs, dtbtrs

from sblkit.linalg.dense import Array


class Tridiagonals:
    """p matrices of order T >= 2, given their (p, T) ``diagonals`` and one value beside those."""

    def __init__(self, diagonals: Array, beside: float) -> None:
        self._shape = diagonals.shape
        links = np.full(self._shape, beside)
        links[:, -1] = 0.0
        self._pivots, self._links = diagonals.ravel(), links.ravel()[:-1]
        if diagonals.size:
            self._pivots, self._links, _ = dpttrf(self._pivots, self._links)

    def solve(self, series: Array) -> Array:
        """Solve matrix j for each of ``series[j]``, where ``series`` has shape (p, c, T)."""
        if not series.size:
            return series
        if series.dtype.kind == "c":
            return self.solve(series.real) + 1j * self.solve(series.imag)
        sides = series.swapaxes(0, 1).reshape(series.shape[1], -1)
        solution = dpttrs(self._pivots, self._links, sides.T)[0]
        return solution.T.reshape(-1, *self._shape).swapaxes(0, 1)

    def draw(self, white: Array) -> Array:
        """Turn (p, c, T) white noise into series whose precisions are these matrices."""
        scaled = white * np.sqrt(self._pivots).reshape(self._shape)[:, None]
        links = np.append(self._links, 0.0)[: self._pivots.size].reshape(self._shape)[:, None]
        scaled[..., 1:] += (links * scaled)[..., :-1]
        return self.solve(scaled)


def accumulate(series: Array, factor: float, backwards: bool = False) -> Array:
    """Return ``x[t] = series[t] + factor x[t - 1]`` along the last axis, or from its far end."""
    if not series.size:
        return series
    if series.dtype.kind == "c":
        real, imaginary = (
            accumulate(part, factor, backwards) for part in (series.real, series.imag)
        )
        return real + 1j * imaginary
    band = np.full((2, series.shape[-1]), -factor)
    sides = series.reshape(-1, series.shape[-1]).T
    return dtbtrs(band, sides, "L", "T" if backwards else "N", "U")[0].T.reshape(series.shape)
