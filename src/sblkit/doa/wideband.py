"""Find the plane waves in many frequency bins, and tell sources from their echoes.

The bins share one gamma, so each is first scaled to the same power of sound that is coherent
between the channels. Its noise is learned, and is partly white and partly diffuse.
"""

from dataclasses import replace

import numpy as np

from sblkit.doa.bins import Bins, root
from sblkit.inference.shared import Bands, Columns
from sblkit.linalg import dense, stacks
from sblkit.linalg.dense import Array
from sblkit.offgrid.moves import Care, huddles
from sblkit.offgrid.pursuit import Grid
from sblkit.offgrid.refine import Scene, refine
from sblkit.offgrid.search import Search
from sblkit.offgrid.seeds import grid_points
from sblkit.offgrid.waves import Waves

# A bin is used if its coherence is this many standard deviations above that of noise.
SIGNIFICANT = 3.0

# Neighbouring bins say much the same, so no more than this many are used. With 64, the errors in
# simulated rooms were a tenth smaller, and a call took a quarter longer.
MOST_BINS = 40

# The shares of diffuse sound in the noise that a bin can choose from.
DIFFUSE = np.array([0.0, 0.5, 0.8])

# No room or microphone follows the model more closely than this share of the power, and the misfit
# does not average out with time: a recording counts for at most so many snapshots in all.
LEAST_NOISE = 1e-2
MOST_SNAPSHOTS = 250.0

# That misfit outweighs the last few nats, so weak echoes are not worth a thorough search, and the
# last refinement may leave `TOLERANCE` nats.
CARE = Care(rough=1.0, promising=1.0, doubtful=1.0)
TOLERANCE = 0.3

# The most waves that are fitted, echoes included, unless more sources are asked for.
MOST_ARRIVALS = 8

# The grid's columns are held in memory, and may have this many entries (1 GB).
LARGEST_DICTIONARY = 2**27

# A wave is a source if the share of it that follows the stronger sources is below `CHANCE`, plus
# `LEAKAGE` times its gamma over the largest. A weak echo is mixed with much reverberation, and so
# looks nearly independent; two talkers' reverberation leaks into each other's beams.
CHANCE, LEAKAGE = 0.02, 0.35

# In a bin where a source is silent, it has no echo: this is the most by which one exceeds it.
LOUDEST_ECHO = 1.0

# A wave is misfit, not a source, if its gamma is below `FAINTEST` times the largest, or below
# `BLUR_STRENGTH` times that of a wave within `BLUR` beamwidths.
FAINTEST, BLUR_STRENGTH, BLUR = 2e-3, 0.1, 0.5

# In clean sound, a curved wavefront or the width of a bin splits a source into waves this many
# beamwidths apart. Their amplitudes cancel in part, which would hide whether they are echoes.
SPLIT = 0.2

# Neighbouring bins err alike, so the scatter of a direction is taken over this many parts.
PARTS = 5

# Echoes too weak to fit also pull a source the same way in all bins, the more so in a wide beam.
# In simulated rooms, the variance was the scatter times `UNRESOLVED` beamwidths in radians, and
# the noise's part grew by `ECHO_BIAS` times the share of gamma in the fitted echoes.
UNRESOLVED, ECHO_BIAS = 10.0, 3.0


def coherence(bins: Bins) -> tuple[Array, Array]:
    """Return the onsets' coherence matrices, and the mean square off the diagonal of each."""
    m = bins.onsets.shape[1]
    size = np.sqrt(bins.onsets.diagonal(0, 1, 2).real)
    size = np.where(size > 0, size, np.inf)
    equalized = bins.onsets / size[:, None] / size[:, :, None]
    mean_square = (stacks.energy(equalized) - np.isfinite(size).sum(1)) / (m * (m - 1))
    return equalized, mean_square


def informative(bins: Bins, forced: bool) -> Array:
    """Return the bins in which the channels agree more than noise would, or, if forced, some."""
    pairs = bins.onsets.shape[1] * (bins.onsets.shape[1] - 1) / 2
    surprise = (coherence(bins)[1] * bins.frames - 1.0) * pairs**0.5
    usable = (bins.cycles > 0) & (bins.frames > 0)
    chosen = np.flatnonzero(usable & (surprise > SIGNIFICANT))
    if forced and not len(chosen):
        chosen = np.flatnonzero(usable)
    return chosen[np.linspace(0, len(chosen) - 1, min(len(chosen), MOST_BINS)).round().astype(int)]


def arrivals(waves: Waves, bins: Bins, least: int, noise: float) -> Scene:
    """Return the waves that pay their price, and ``least`` or more; ``noise`` is the sensors'."""
    count, m, _ = bins.onsets.shape
    equalized, mean_square = coherence(bins)
    frames = np.maximum(bins.frames, 1.0)
    coherent = np.sqrt(np.maximum(mean_square - 1.0 / frames, 1.0 / (m * frames)))
    covariances = equalized / coherent[:, None, None]
    whitener = _diffuse_whitener(waves, covariances)
    waves = replace(waves, whiten=lambda stack: stacks.matmul(whitener, stack))
    share = noise * m / np.einsum("bii->b", bins.onsets).real
    bands = Bands(
        stacks.matmul(whitener, root(covariances)),
        min(float(np.median(frames)), MOST_SNAPSHOTS / count),
        m,
        np.maximum(np.minimum(share, 1.0) / coherent, LEAST_NOISE),
    )
    search = Search(waves, bands, _grid(waves, whitener), max(MOST_ARRIVALS, 2 * least), CARE)
    scene = search.run(None)
    points, gamma = huddles(waves, scene.points, scene.gamma, SPLIT)
    if len(points) < len(scene):
        scene = scene.moved(points, gamma)
    return refine(scene if len(scene) >= least else search.run(least, scene), TOLERANCE)


def _grid(waves: Waves, whitener: Array) -> Grid:
    """Return the grid, in single precision: it only ranks candidates, and is most of the work."""
    count, m, _ = whitener.shape
    remedy = "check that the positions are in metres, or pass a lower band"
    points = grid_points(waves, LARGEST_DICTIONARY // (count * m), remedy)
    rows = np.empty((count, len(points), m), np.complex64)
    for part in dense.chunks(len(points), count * m):
        conjugates = waves.phasors(-points[part], np.float32)
        rows[:, part] = stacks.matmul(conjugates.mT, stacks.adjoint(whitener).astype(rows.dtype))

    def correlate(vectors: Array) -> Array:
        return stacks.matmul(rows, vectors.astype(rows.dtype))

    return Grid(points, Columns(correlate, stacks.row_energy(rows)))


def _diffuse_whitener(waves: Waves, covariances: Array) -> Array:
    """Return the whitener of the noise that best fits each bin, apart from its main component."""
    count, m, _ = covariances.shape
    distances = np.linalg.norm(waves.positions - waves.positions[:, None], axis=2)
    values, vectors = np.linalg.eigh(np.sinc(2 * waves.scales[:, None, None] * distances))
    shapes = 1.0 + DIFFUSE[:, None, None] * (values - 1.0)
    whiteners = (vectors.mT / np.sqrt(shapes)[..., None]).astype(complex)
    powers = np.linalg.eigvalsh(whiteners @ covariances @ whiteners.mT) + LEAST_NOISE
    costs = np.log(shapes).sum(2) + np.log(powers[..., -1])
    costs += (m - 1) * np.log(powers[..., :-1].mean(2))
    return whiteners[costs.argmin(0), np.arange(count)]


def sources(scene: Scene, count: int | None) -> Array:
    """Return the waves that are not echoes, or the ``count`` with the most power of their own.

    An echo is a delayed copy, so in every bin its amplitude follows from that of its source.
    """
    amplitudes, strength = scene.state.mean, scene.gamma / scene.gamma.max(initial=0.0)
    power, near = stacks.row_energy(amplitudes).sum(0), scene.waves.offsets(scene.points)[1] < BLUR
    faint = strength < np.maximum(FAINTEST, BLUR_STRENGTH * (near * strength).max(1, initial=0.0))
    chosen: list[int] = []
    while len(chosen) < (len(scene) if count is None else count):
        own = stacks.row_energy(amplitudes).sum(0)
        if count is None:
            own *= ~faint & (own > power * (1.0 - CHANCE - LEAKAGE * strength))
        own[chosen] = -1.0
        if count is None and own.max() <= 0:
            break
        chosen.append(int(own.argmax()))
        source = amplitudes[:, chosen[-1:]]
        gains = amplitudes @ stacks.adjoint(source)
        bound = np.maximum(stacks.row_energy(source)[..., None], np.abs(gains) / LOUDEST_ECHO)
        amplitudes = amplitudes - gains / np.where(bound > 0, bound, 1.0) * source
    return np.array(chosen, int)


def source_covariance(scene: Scene, chosen: Array) -> Array:
    """Return the covariance (dim, k, dim, k) of the directions of the ``chosen`` waves.

    The curvature of the evidence knows only of noise. Reverberation shows in how far the parts of
    the band disagree about a direction, which is measured as in a cluster-robust covariance.
    """
    covariance, (k, dim) = scene.covariance, scene.points.shape
    if not k:
        return covariance
    forces = scene.derivatives.band_gradients[:, k:] * scene.bands.weight
    parts = np.array([part.sum(0) for part in np.array_split(forces - forces.mean(0), PARTS)])
    pulls = np.einsum("aibj,pbj->pai", covariance, parts.reshape(PARTS, dim, k))
    pulls *= np.sqrt(UNRESOLVED / scene.waves.aperture.max())
    echoes = 1.0 - scene.gamma[chosen].sum() / scene.gamma.sum()
    covariance = covariance * (1.0 + ECHO_BIAS * echoes) + np.einsum("pai,pbj->aibj", pulls, pulls)
    return covariance[:, chosen][..., chosen]
