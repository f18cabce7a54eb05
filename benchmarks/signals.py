"""Real signals, measured at random in a cosine basis."""

from pathlib import Path

import numpy as np
from scipy.fft import dct, dctn, idct
from skimage.data import camera

from benchmarks.problems import Simulated, gaussian, observe


def ecg_windows(data: Path) -> list[Simulated]:
    """Return 20 windows of 250 samples, each seen through 125 sums of samples, without noise."""
    signal = (np.load(data / "ecg/mitbih100_5min.npz")["adc"][: 20 * 250, 0] - 1024.0) / 200
    ones = np.repeat(np.arange(125)[:, None] < 15, 250, 1)
    A = np.random.default_rng(0).permuted(ones, axis=0) @ idct(np.eye(250), norm="ortho", axis=0)
    return [Simulated(A, x, A @ x, 0.0) for x in dct(signal.reshape(20, 250), norm="ortho")]


def image_patches(count: int = 20) -> list[Simulated]:
    """Return 16 x 16 patches of a photograph, each seen through 100 Gaussian rows at 40 dB."""
    rng, image = np.random.default_rng(0), camera() / 255.0
    corners = rng.integers(len(image) - 16, size=(count, 2))
    patches = (dctn(image[i : i + 16, j : j + 16], norm="ortho").ravel() for i, j in corners)
    return [observe(rng, gaussian(rng, (100, 256)) / 10, x, 40.0) for x in patches]
