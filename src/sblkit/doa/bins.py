"""Turn a recording into one spatial covariance for each frequency bin.

In a room most of the sound has been reflected, but the direct sound comes first. So besides the
plain covariance there is one of the onsets: each frame of each bin counts by how far it rises
above the frames before it, and not by how loud it is.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft

from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array

# An onset is measured against the loudest of this many earlier frames.
MEMORY = 3

# The weight of a frame that is no onset, where one out of silence has 1. Steady sounds need it.
STEADY = 0.005

# A bin this far below the mean power of the recording holds only rounding.
SILENT = 1e-12

# The sum of the squares of a Hann window, over its length.
HANN_ENERGY = 3 / 8

# Frames are summed in single precision, in blocks of this many, which stay in the cache.
BLOCK = 48


class Bins(NamedTuple):
    """Statistics of B bins from m channels. White noise of variance v gives v I for ``plain``.

    Attributes
    ----------
    plain, onsets : ndarray of shape (B, m, m)
        Means of ``x x^H`` over the frames, with equal weights and with those of onsets.
    frames : ndarray of shape (B,)
        The number of equal weights that would average as well as those of the onsets do.
    cycles : ndarray of shape (B,)
        The mean frequency of the onsets in each bin, in cycles per sample. It is not the centre
        of the bin when that holds a tone, or leakage from one.
    """

    plain: Array
    onsets: Array
    frames: Array
    cycles: Array


def analyse(signals: Array, peak: float, length: int, first: int, stop: int) -> Bins:
    """Return bins ``first`` to ``stop`` of ``signals / peak``, from Hann frames of ``length``."""
    m, count = len(signals), stop - first
    frames = sliding_window_view(signals, length, 1)[:, :: length // 2]
    plain, onsets = np.zeros((2, count, m, m), complex)
    total, shares, squares, drift = np.zeros((4, count))
    past = np.full((count, MEMORY), np.inf)
    scale = 0.25 / (peak * (HANN_ENERGY * length) ** 0.5)
    step = max(1, min(BLOCK, dense.CHUNK_ENTRIES // (8 * m * length)))
    for start in range(0, frames.shape[1], step):
        block = frames[:, start : start + step]
        block = np.multiply(block, scale, out=np.empty(block.shape, np.float32))
        spectra = rfft(block.transpose(2, 0, 1), axis=0)[first - 1 : stop + 1]
        # The window, and its slope, are each three taps across the bins.
        x = spectra[1:-1] * 2
        x -= spectra[:-2]
        x -= spectra[2:]
        parts = np.ones(m, np.float32) @ np.square(x.view(np.float32))
        power = np.add(parts[:, ::2], parts[:, 1::2], dtype=float) + SILENT
        history = np.hstack([past, power])
        before = np.max([history[:, lag : lag - MEMORY] for lag in range(MEMORY)], 0)
        share = (np.maximum(1.0 - before / power, 0.0) ** 2 + STEADY) * (1.0 - SILENT / power)
        weight, past, adjoint = share / power, history[:, -MEMORY:], stacks.adjoint(x)
        plain += stacks.matmul(x, adjoint)
        x *= weight[:, None].astype(x.dtype)
        onsets += stacks.matmul(x, adjoint)
        flat, weighted = spectra.reshape(count + 2, -1), x.reshape(count, -1)
        drift += np.vecdot(flat[:-2], weighted).real - np.vecdot(flat[2:], weighted).real
        total += weight.sum(1)
        shares += share.sum(1)
        squares += (share * share).sum(1)
    tiny = np.finfo(float).tiny
    centres = np.arange(first, stop) + drift / (np.einsum("bii->b", onsets).real + tiny)
    return Bins(
        plain / frames.shape[1],
        onsets / (total + tiny)[:, None, None],
        shares**2 / (squares + tiny),
        centres / length,
    )


def root(covariances: Array) -> Array:
    """Return a square root Z of each covariance, with ``Z Z^H`` equal to it up to its rounding."""
    m = covariances.shape[1]
    rounding = m * BLOCK * float(np.finfo(np.float32).eps) / 2
    ridge = rounding * covariances.diagonal(0, 1, 2).real + np.finfo(float).tiny
    return np.linalg.cholesky(covariances + ridge[:, None] * np.eye(m))
