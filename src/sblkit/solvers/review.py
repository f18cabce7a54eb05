"""How far the support that a local search has found can be trusted."""

import math

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.inference.exchange import exchanges
from sblkit.inference.inclusion import Doubt, optimism
from sblkit.inference.sketch import Sketch
from sblkit.linalg.dense import Array
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.driver import Step
from sblkit.solvers.moves import worth
from sblkit.solvers.priced import CROWDED, crowding, price_after

# A group less likely than this, because a similar one could replace it, counts as near the bar.
SURE = 0.9

# The residual leans towards the dictionary by this many standard deviations in 1% of sparse cases.
BACKGROUND = 2.5

# With few spare rows it cannot lean that far. The bar is halved at this many.
FEW_ROWS = 10

# A local search is unreliable once the support takes this share of the rows of a wide problem.
HEAVY_LOAD = 0.17

# Active columns are tangled if the others leave one of them less than this share of its energy.
TANGLED = 0.3

# A tangle can involve the columns that it leaves less than this share of their usual energy.
NEARBY = 0.7

# Smaller corrections than this are not worth another factorisation.
NEGLIGIBLE = 0.003


class Review:
    """The doubts about a step that has settled.

    Attributes
    ----------
    step : Step
    inclusion : ndarray of shape (groups,)
    crowded : bool
        Many groups are near the bar, or the residual leans towards the whole dictionary. The
        signal may not be sparse.
    loaded : bool
        The support is large for the number of rows, and some of it is near the bar.
    tangled : bool
        Active columns nearly cancel, as when two stand on either side of the true one.
    """

    def __init__(self, step: Step, sketch: Sketch) -> None:
        state = step.state
        problem, groups, spare = state.problem, state.subset.groups, state.noise_slopes()[0]
        self._doubt, self._optimism = Doubt(state), 1.0
        if problem.noise is None:
            self._optimism = optimism(self._doubt.hidden_freedom, spare)
        if self._optimism > 1.0 + NEGLIGIBLE:
            self._doubt = Doubt(state, self._optimism)
        self.inclusion = self._doubt.inclusion(exchanges(state))
        self.step = step._replace(inclusion=self.inclusion)
        self._alone = groups.total(state.leave_out()[0]) / groups.sizes

        value = worth(state) * (self.inclusion[state.subset.chosen] > SURE)
        near = crowding(value, price_after(state, len(value)))
        # With nothing left to explain, only a smaller support could do better.
        unexplained = state.misfit > NOISE_FLOOR * spare and bool(state.scan_s().any())
        bar = BACKGROUND * spare / (spare + FEW_ROWS)
        leans = max(sketch.background(), _excess_over_least_squares(state)) > bar
        self.crowded = unexplained and (near > CROWDED or leans)
        load = len(state.mean) / problem.n_rows
        is_wide = problem.dictionary.shape[1] > problem.n_rows
        self.loaded = is_wide and load > HEAVY_LOAD and (near > 0 or load > 0.5)
        usual = spare / (problem.n_rows * state.noise)
        self.tangled = bool(self._alone.min(initial=np.inf) < TANGLED * usual)

    @property
    def nearby(self) -> Array:
        """Mark the groups that are active, or that the active ones partly explain."""
        state, groups = self.step.state, self.step.state.problem.groups
        left = state.scan_s() * state.problem.n_rows * state.noise / state.noise_slopes()[0]
        return left < NEARBY * groups.total(state.problem.dictionary.energy)

    def shrunk(self) -> Step:
        """Scale each coefficient by the probability that it is needed, and drop the improbable.

        The noise variance is raised by what the choice of support has hidden of it.
        """
        state, needed, factor = self.step.state, self._doubt.needed, self._optimism
        if max(factor - 1.0, 1.0 - needed.min(initial=1.0)) < NEGLIGIBLE:
            return self.step
        gamma = state.gamma * needed / (1.0 + state.gamma * self._alone * (1.0 - needed))
        gamma *= factor * (needed > 0.5)
        return self.step._replace(state=condition(state.subset, gamma, factor * state.noise))


def _excess_over_least_squares(state: Conditional) -> float:
    """Return how far, in standard deviations, the misfit exceeds that of all columns together."""
    problem = state.problem
    beyond = problem.n_rows - problem.dictionary.shape[0]
    within, gap = state.noise_slopes()[0] - beyond, state.misfit - problem.outside
    if min(beyond, within) < 0.5 or min(gap, problem.outside) <= 0:
        return 0.0
    ratio = (gap / within) / (problem.outside / beyond)
    return math.log(ratio) * math.sqrt(problem.weight / (1 / within + 1 / beyond))
