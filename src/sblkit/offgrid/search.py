"""Decide how many waves there are: add, merge and drop them until each pays its price.

Every move is followed by `refine`, and kept only if it lowers J, the negative log evidence plus
the prices. So a wave between two grid points is one wave, and its sidelobes are none.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from sblkit.inference.shared import Bands
from sblkit.linalg import stacks
from sblkit.offgrid.moves import PROMISING, THOROUGH, Care, reductions, splits
from sblkit.offgrid.pursuit import Grid, joined, pursue, shortlist
from sblkit.offgrid.refine import Scene, refine
from sblkit.offgrid.twins import Rivals, rivals
from sblkit.offgrid.waves import Waves

# A wave costs the log of the number of beamwidths that it could lie in, plus this many nats, plus
# one for each coordinate. Noise alone then yields a wave in about one search in a hundred.
MARGIN = 2.5

# Moves are compared after a refinement of at most this many steps.
ROUGH_STEPS = 40

# A wave with a squared correlation above this is beside another: within 0.65 beamwidths.
BESIDE = 0.2

# A start with more waves than this share of the rows may be a chance fit that no move can undo.
TRUSTED = 0.25

# Each try of a twin costs a refinement, so only this many waves, the most doubtful, get one.
MOST_HOPS = 8


def capacity(waves: Waves, bands: Bands) -> int:
    """Return the most waves that leave the data something to say about the noise."""
    count, _, vectors = bands.data.shape
    rows, dim = bands.n_rows, waves.positions.shape[1]
    if vectors >= rows and not waves.is_real:
        # A covariance of full rank can show more uncorrelated waves than there are rows.
        return int(max(rows - 1, (count * (rows * rows - 1) - 1) // (dim + 1)))
    each = waves.width + dim / (2 * bands.weight * count)
    return math.ceil(rows / each) - 1


class Search:
    """The search for the waves in some data."""

    def __init__(
        self, waves: Waves, bands: Bands, grid: Grid, most: int, care: Care = THOROUGH
    ) -> None:
        self.waves, self.bands, self.grid = waves, bands, grid
        self.care, self._rough = care, (care.rough, ROUGH_STEPS)
        self.room = min(capacity(waves, bands), most)
        self.has_twins = True
        self._dim = waves.positions.shape[1]
        self._base_price = math.log(1 + waves.domain.size(waves.aperture)) + MARGIN + self._dim

    def run(self, count: int | None, start: Scene | None = None) -> Scene:
        """Return the best waves, or the best ``count`` of them, refined only roughly.

        ``start`` is one more guess, from data with more noise.
        """
        starts = []
        if start is not None and len(start) <= self.room:
            least = self.bands.bounded(np.zeros(1))
            starts.append(
                self._pruned(Scene(self.waves, self.bands, start.points, start.gamma, least))
            )
        if not starts or len(starts[0]) > TRUSTED * self.bands.n_rows:
            noise = self.bands.bounded(stacks.energy(self.bands.data) / self.bands.n_rows)
            nowhere = np.zeros((0, self._dim))
            starts.append(Scene(self.waves, self.bands, nowhere, np.zeros(0), noise))
        scene = min(map(self._grown, starts), key=self._objective)
        while count is not None and len(scene) < count:
            scene = refine(joined(scene, [next(pursue(scene, self.grid))]), *self._rough)
        while count is not None and len(scene) > count:
            trials = (
                refine(trial, *self._rough)
                for trial in reductions(scene, math.inf, self.care, batch=False)
            )
            scene = min(trials, key=lambda trial: trial.state.cost)
        while count and (better := self._first_better(self._hops(scene), scene)):
            scene = better
        return scene

    def rivals(self, scene: Scene) -> list[Rivals]:
        """Return the twins of the waves. They come from the sampling, so none once means never."""
        found = rivals(scene, self.grid) if self.has_twins else []
        self.has_twins &= bool(found) or not len(scene)
        return found

    def _price(self, k: int) -> float:
        """Return the price of the ``k``-th wave, in nats."""
        if self.bands.most_noise < math.inf:
            return self._base_price
        # Each coordinate takes a number from those that show the noise, which then looks small.
        numbers = 2 * self.bands.weight * len(self.bands.data)
        spare = numbers * max(self.bands.n_rows - k * self.waves.width, 1.0) - k * self._dim
        return self._base_price * (1 + k * self._dim / max(spare, 0.5))

    def _prices(self, k: int) -> float:
        return sum(map(self._price, range(1, k + 1)))

    def _objective(self, scene: Scene) -> float:
        surcharge = self.waves.domain.surcharge(scene.points).sum()
        return float(self.bands.weight * scene.state.cost + self._prices(len(scene)) + surcharge)

    def _break_even(self, scene: Scene, k: int) -> float:
        """Return the cost at which ``k`` waves would be as good as ``scene``."""
        return (self._objective(scene) - self._prices(k)) / self.bands.weight

    def _grown(self, scene: Scene) -> Scene:
        """Add waves while that lowers J."""
        while len(scene) < self.room:
            better = self._first_better(map(self._pruned, self._additions(scene)), scene)
            if better is None:
                break
            scene = better
        return scene

    def _first_better(self, trials: Iterable[Scene], scene: Scene) -> Scene | None:
        """Return the first trial that lowers J, by more than polishing the same waves would."""
        ceiling = self._objective(scene)
        better = (t for t in trials if self._objective(t) < ceiling - (len(t) == len(scene)))
        return next(better, None)

    def _additions(self, scene: Scene) -> Iterator[Scene]:
        """Yield the scene with all the picks that pay, with the first alone, and with a split."""
        room, size = self.room - len(scene), len(scene)
        picks, paying = shortlist(scene, self.grid, room, lambda j: self._price(size + j))
        if paying > 1:
            yield joined(scene, picks[:paying])
        # Only a pick beside another wave gains much more when that has adjusted.
        first = picks[0]
        if first.gain > PROMISING * self._price(size + 1) and (paying or first.likeness > BESIDE):
            yield joined(scene, picks[:1])
        if size and self.bands.is_scant:
            yield from splits(scene, self._price(size + 1))

    def _pruned(self, scene: Scene) -> Scene:
        """Refine, and then drop, merge or move waves while that lowers J."""
        scene = refine(scene, *self._rough)
        while len(scene):
            trials = (
                refine(trial, *self._rough, self._break_even(scene, len(trial)))
                for trial in reductions(scene, self._price(len(scene)), self.care)
            )
            better = self._first_better(chain(trials, self._hops(scene)), scene)
            if better is None:
                break
            scene = better
        return scene

    def _hops(self, scene: Scene) -> Iterator[Scene]:
        """Yield the scene with waves moved to their best twins: all that gain, and then each.

        A twin that seems worse is tried too, since the other waves have adjusted to the mistake.
        """
        hops = sorted((r for r in self.rivals(scene) if len(r.odds)), key=lambda r: -r.odds[0])
        gaining = [hop for hop in hops if hop.odds[0] > 0]
        for batch in [gaining] * (len(gaining) > 1) + [[hop] for hop in hops[:MOST_HOPS]]:
            points = scene.points.copy()
            points[[hop.wave for hop in batch]] += [hop.shifts[0] for hop in batch]
            yield refine(
                scene.moved(points, scene.gamma), *self._rough, self._break_even(scene, len(scene))
            )
