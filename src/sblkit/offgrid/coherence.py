"""Waves whose amplitudes are correlated, such as a source and its echo.

The prior takes amplitudes to be independent. When they are not, each vector repeats the same small
error in the points, while the noise averages out. But the vectors then hold only a few independent
patterns, their principal components. Those are fitted instead, as that many vectors with little
noise, scaled as in weighted subspace fitting so that the errors of all are alike.
"""

import math

import numpy as np
from scipy.linalg import svd

from sblkit.inference.shared import Bands
from sblkit.linalg import dense
from sblkit.offgrid.refine import Scene
from sblkit.offgrid.seeds import NOISE_FLOOR

# Independent amplitudes pass for correlated with a probability of about exp(-SURPRISE).
SURPRISE = 4.0

# A component must exceed the largest that noise gives by this many Tracy-Widom scale units.
EDGE_MARGIN = 2.0

# What the waves leave of the components may exceed the noise by this share of their power. Real
# sensors differ a little in gain and phase, and that should not be explained with more waves.
MISCALIBRATION = 0.02


def is_coherent(scene: Scene) -> bool:
    """Whether the amplitudes of some two waves in one band are clearly correlated."""
    k, weight = len(scene.state.gamma), scene.bands.weight
    if len(scene) < 2 or weight <= SURPRISE:
        return False
    S, Q = (part[0] for part in scene.state.precision(scene.state.columns[:, :, :0]))
    size = np.maximum(S.diagonal().real, dense.EPSILON / scene.state.gamma)
    surprise = weight * dense.abs2(dense.gram(dense.adjoint(Q)) - S) / size / size[:, None]
    return bool(np.triu(surprise, 1).max() > math.log(k * (k - 1) / 2) + SURPRISE)


def principal_components(scene: Scene) -> Bands | None:
    """Return the components that stand above the noise, or None if the noise has none left."""
    bands, noise = scene.bands, float(scene.state.noise[0])
    each = 0.5 if scene.waves.is_real else 1.0
    vectors, rows = bands.weight / each, bands.n_rows
    basis, values, _ = svd(bands.data[0], full_matrices=False, check_finite=False)
    power = values**2
    spread = (rows**-0.5 + vectors**-0.5) ** (1 / 3) / (rows**0.5 + vectors**0.5)
    edge = (1 + math.sqrt(rows / vectors)) ** 2 * (1 + EDGE_MARGIN * spread)
    rank = min(int(np.count_nonzero(power > edge * noise)), len(scene.state.gamma))
    # Waves that are nearly as many as the rows understate the noise. The weak components do not.
    while 0 < rank < rows:
        noise = max(noise, min(power[rank:].sum() / (rows - rank), bands.most_noise))
        if power[rank - 1] > edge * noise:
            break
        rank -= 1
    if not 0 < rank < rows:
        return None
    data = basis[:, :rank] * (power[:rank] - noise) / values[:rank]
    least = max(noise * rank / vectors, NOISE_FLOOR)
    most = least + MISCALIBRATION * dense.energy(data) / rows
    return Bands(data[None], each * rank, rows, least, most)
