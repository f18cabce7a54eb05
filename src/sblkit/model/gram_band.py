"""Find out whether ``A^H A`` is a band matrix, and if so read it."""

import math
from typing import NamedTuple

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.arrays import random_signs
from sblkit.linalg.banded import band_times, read_band
from sblkit.linalg.dense import Array
from sblkit.linalg.operator import Operator, unit_rows
from sblkit.model.operator import ROUNDINGS

# Past this width, factoring the band takes longer than probes do on a fast transform.
WIDEST = 320

# The band holds no more entries than this (128 MB). The solver keeps about eight such arrays.
MOST_ENTRIES = 2**24

# The inverse is found in blocks as wide as the band, and smaller ones would only add calls.
NARROWEST = 16

# The largest eigenvalue of the errors in the band is within this factor of their typical effect.
SPECTRAL = 4.0


class GramBand(NamedTuple):
    """``A^H A``, with its columns in the given ``order``.

    Attributes
    ----------
    band : ndarray
        See `sblkit.linalg.banded`.
    order : ndarray of shape (n,)
    rounding : float
        A bound on the error of its eigenvalues.
    """

    band: Array
    order: Array
    rounding: float


def gram_band(operator: Operator, rng: np.random.Generator) -> GramBand | None:
    """Guess the width from a few columns, and accept a band that predicts a random product."""
    if operator.epsilon > dense.EPSILON:
        # In single precision, the band's errors would hide all but loud noise.
        return None
    n, precision = operator.shape[1], ROUNDINGS * operator.epsilon
    samples = np.array([0, n // 2, n - 1])
    columns = np.abs(operator.correlate(operator.times(unit_rows(n, samples))))
    rows, sample = np.nonzero(columns > precision * columns.max(0))

    # Folding brings the two ends together, which a circular convolution needs.
    plain = np.arange(n)
    places = plain, np.minimum(2 * plain, 2 * (n - plain) - 1)
    widths = [int(np.abs(place[rows] - place[samples[sample]]).max(initial=0)) for place in places]
    place, width = places[np.argmin(widths)], max(min(widths), NARROWEST)
    order = np.argsort(place)

    def times(vectors: Array) -> Array:
        return operator.correlate(operator.times(vectors[place]))[order]

    test = random_signs(rng, (n, 1), operator.is_complex)
    while (width := n if 2 * width >= n else width) <= min(WIDEST, MOST_ENTRIES / n):
        band, truth = read_band(times, n, width, test.dtype), times(test)[:, 0]
        rounding = precision * (float(np.abs(band).sum(1).max()) or 1.0)
        error = math.sqrt(dense.energy(band_times(band, test[:, 0]) - truth) / n)
        if error <= rounding:
            return GramBand(band, order, SPECTRAL * rounding)
        if width == n:
            break
        width *= 2
    return None
