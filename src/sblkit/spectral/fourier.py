"""Waves of evenly spaced frequencies at uneven times, as a dictionary that is never stored.

A product with it is a non-uniform FFT: each sample is spread over a few cells of an even grid, the
grid is transformed, and the transform of the spreading kernel is divided out.
"""

import math

import numpy as np
from scipy.fft import fft, next_fast_len
from scipy.sparse import csc_array
from scipy.special import i0

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.dictionary import Dictionary, WhitenedDictionary
from sblkit.model.noise import Whitener
from sblkit.offgrid.waves import Waves

# A Kaiser-Bessel kernel this many cells wide, on this many cells for each frequency, gives
# products that are good to 1e-9.
KERNEL_WIDTH, CELLS = 14, 1.5
KERNEL_SHAPE = 0.99 * math.pi * (1 - 0.5 / CELLS) * KERNEL_WIDTH

# A column's energy comes from such products, so it is not trusted below this share of the largest.
FAINTEST = 1e-7


class UnevenTransform:
    """Sums of ``v exp(-2j pi f t)`` over ``times`` (m,), for evenly spaced ``frequencies`` (n,)."""

    def __init__(self, times: Array, frequencies: Array) -> None:
        m, n = len(times), len(frequencies)
        cells = next_fast_len(math.ceil(CELLS * n), real=True)
        step = (frequencies[-1] - frequencies[0]) / (n - 1)
        place = times * (step * cells)
        touched = np.ceil(place - KERNEL_WIDTH / 2)[:, None] + np.arange(KERNEL_WIDTH)
        inside = np.maximum(1.0 - ((touched - place[:, None]) * (2 / KERNEL_WIDTH)) ** 2, 0.0)
        kernel, rows = i0(KERNEL_SHAPE * np.sqrt(inside)), touched.astype(np.intp) % cells
        starts = np.arange(m + 1) * KERNEL_WIDTH
        self._spread = csc_array((kernel.ravel(), rows.ravel(), starts), (cells, m))
        self._shift = np.exp(-2j * math.pi * frequencies[n // 2] * times)[:, None]
        self._modes = np.arange(n) - n // 2
        root = np.sqrt(KERNEL_SHAPE**2 - (self._modes * (math.pi * KERNEL_WIDTH / cells)) ** 2)
        self._correction = (root / (KERNEL_WIDTH * np.sinh(root)))[:, None]

    def __call__(self, vectors: Array) -> Array:
        """Return the sums, of shape (n, r), for ``vectors`` of shape (m, r)."""
        shifted = np.multiply(vectors, self._shift, order="C")
        spread = (self._spread @ shifted.view(float)).view(complex)
        sums = fft(np.ascontiguousarray(spread.T), overwrite_x=True).take(self._modes, 1).T
        sums *= self._correction
        return sums


class FourierDictionary(Dictionary):
    """The columns of ``waves``, before whitening, at the evenly spaced ``points`` (n, 1)."""

    def __init__(self, waves: Waves, points: Array) -> None:
        self._waves, self._points = waves, points
        self._transform = UnevenTransform(waves.positions[:, 0], points[:, 0])
        self.shape = (len(waves.positions), len(points) * waves.width)
        self.dtype = np.dtype(float if waves.is_real else complex)
        self._doubled = None
        if waves.is_real:
            self._doubled = UnevenTransform(2 * waves.positions[:, 0], points[:, 0])
        self.energy = self._weighted_energy(np.ones(self.shape[0]))

    def columns(self, index: Array) -> Array:
        wave, part = np.divmod(index, self._waves.width)
        phasors = self._waves.phasors(self._points[wave])[0]
        return np.where(part, phasors.imag, phasors.real) if self._waves.is_real else phasors

    def correlate(self, vectors: Array) -> Array:
        sums = self._transform(vectors)
        if not self._waves.is_real:
            return sums
        return np.stack([sums.real, -sums.imag], 1).reshape(self.shape[1], vectors.shape[1])

    def whitened(self, whitener: Whitener) -> Dictionary:
        """Find the new column norms by transforms, unless the noise has a full covariance."""
        weights = whitener.weights
        if weights is not None and weights.ndim == 2:
            return super().whitened(whitener)
        energy = self.energy if weights is None else self._weighted_energy(weights**2)
        if whitener.averager is not None:
            energy = energy - whitener.count * dense.abs2(self.correlate(whitener.averager)[:, 0])
        return WhitenedDictionary(self, whitener, np.maximum(energy, FAINTEST * energy.max()))

    def _weighted_energy(self, weights: Array) -> Array:
        total = weights.sum()
        if self._doubled is None:
            return np.full(self.shape[1], total)
        # The squares of a cosine and of a sine are waves of twice the frequency.
        ripple = self._doubled(weights[:, None]).real
        return np.maximum((total + ripple * [1.0, -1.0]).ravel() / 2, FAINTEST * total)
