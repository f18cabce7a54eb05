"""The way in: find the waves in the data of one band, with their errors."""

from typing import Any, NamedTuple

from sblkit.api import checks
from sblkit.api.watching import warn, warn_of
from sblkit.inference.shared import Bands
from sblkit.linalg.dense import Array
from sblkit.offgrid.coherence import is_coherent, principal_components
from sblkit.offgrid.pursuit import Grid
from sblkit.offgrid.refine import Scene, refine, reweigh
from sblkit.offgrid.search import Search, capacity
from sblkit.offgrid.twins import Rivals
from sblkit.offgrid.waves import Waves

# The most waves that are sought unless more are asked for: a step takes time m k^2.
MOST_WAVES = 100

# When the waves use up nearly all the data, the noise is raised by no more than this factor.
LARGEST_CORRECTION = 10.0


class Found(NamedTuple):
    """The waves, and whether they settled.

    ``covariance`` (dim, k, dim, k) is that of the points near where they are. ``rivals`` are the
    distant places where they might be instead.
    """

    scene: Scene
    covariance: Array
    rivals: list[Rivals]
    converged: bool

    def whole_covariance(self) -> Array:
        """Return the covariance of the points, with the doubt between twins."""
        covariance = self.covariance.copy()
        for rival in self.rivals:
            covariance[:, rival.wave, :, rival.wave] += rival.spread()
        return covariance


def find(waves: Waves, bands: Bands, grid: Grid, count: Any, name: str) -> Found:
    """Return the waves that pay their price, or ``count`` of them; ``name`` is its keyword."""
    if count is not None and checks.count(name, count, 0) > (most := capacity(waves, bands)):
        raise ValueError(f"{name}={count} is more than these data can determine, which is {most}")
    most = max(MOST_WAVES, count or 0)
    search = Search(waves, bands, grid, most)
    scene = search.run(count)
    components = principal_components(scene) if is_coherent(scene) else None
    if components is not None and (count or 0) <= capacity(waves, components):
        second = Search(waves, components, grid, most)
        second.has_twins = search.has_twins
        best = refine(second.run(count, scene))
        scene = reweigh(scene.moved(best.points, best.gamma))
    else:
        scene = best = refine(scene)
    if count is None and len(scene) >= MOST_WAVES:
        warn(
            f"The search stopped at {MOST_WAVES} components, so the data may not be a sum of a "
            f"few. What is left counts as noise; pass a larger {name} to go on."
        )
    warn_of(None if best.converged else "the off-grid refinement was still moving")
    covariance = best.covariance * _noise_correction(best)
    noise = scene.state.noise * _noise_correction(scene)
    scene = scene.moved(scene.points, scene.gamma, noise)
    return Found(scene, covariance, search.rivals(scene), best.converged)


def _noise_correction(scene: Scene) -> float:
    """Return the factor by which fitting the points has made a learned noise too small."""
    bands, state = scene.bands, scene.state
    if state.noise[0] <= bands.least_noise or state.noise[0] >= bands.most_noise:
        return 1.0
    numbers = 2 * bands.weight * float(state.spare[0])
    fitted = scene.waves.positions.shape[1] * scene.waves.total(1.0 - state.left).sum()
    return numbers / max(numbers - fitted / scene.waves.width, numbers / LARGEST_CORRECTION)
