"""How far the support that a local search has found can be trusted."""

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.exchange import exchanges
from sblkit.inference.inclusion import Doubt, optimism
from sblkit.inference.sketch import Sketch
from sblkit.linalg.dense import EPSILON, Array
from sblkit.solvers.driver import Step
from sblkit.solvers.sparse.doubts import SURE, Signs, blend, shrink
from sblkit.solvers.sparse.moves import worth
from sblkit.solvers.sparse.priced import crowding, price_after

# Of two columns that are copies, either leaves the other less than this share of its s.
COPY = 0.01

# Shrinking is undone if it leaves this many times the residual that the noise accounts for.
INDISPENSABLE = 3.0

# Smaller corrections than this are not worth another factorisation.
NEGLIGIBLE = 0.003


class Review:
    """The doubts about a step that has settled.

    Attributes
    ----------
    step : Step
    inclusion : ndarray of shape (groups,)
    crowded, loaded, tangled : bool
        See `Signs`.
    """

    def __init__(self, step: Step, sketch: Sketch) -> None:
        state = step.state
        problem, groups, spare = state.problem, state.subset.groups, state.noise_slopes()[0]
        self._doubt, self._optimism = Doubt(state), 1.0
        if problem.noise is None:
            self._optimism = optimism(self._doubt.hidden_freedom, spare)
        if self._optimism > 1.0 + NEGLIGIBLE:
            self._doubt = Doubt(state, self._optimism)
        self._pairs = exchanges(state)
        self.inclusion = self._doubt.inclusion(self._pairs)
        self.step = step._replace(inclusion=self.inclusion)
        self._alone = groups.total(state.leave_out()[0]) / groups.sizes

        value = worth(state) * (self.inclusion[state.subset.chosen] > SURE)
        signs = self._signs = Signs(
            problem.n_rows,
            problem.weight,
            problem.outside,
            problem.dictionary.shape,
            size=len(state.mean),
            near=crowding(value, price_after(state, len(value))),
            least_alone=float(self._alone.min(initial=np.inf)),
            background=sketch.background(),
            can_grow=bool(state.scan_s().any()),
            noise=state.noise,
            misfit=state.misfit,
            spare=spare,
        )
        self.crowded, self.loaded, self.tangled = signs.crowded(), signs.loaded(), signs.tangled()

    @property
    def doubted(self) -> bool:
        """Whether quite another support, or an average over many, may be better."""
        return self.crowded or self.loaded

    @property
    def distinct(self) -> bool:
        """Whether no column resembles an active one."""
        return not (self.tangled or len(self._pairs.s))

    def suspects(self) -> Array:
        """Return the active groups that are tangled with others, worst first."""
        order = np.argsort(self._alone, kind="stable")
        tangled = self._signs._replace(least_alone=self._alone[order]).tangled()
        return self.step.state.subset.chosen[order[tangled]]

    def blended(self, groups: Array, probability: Array, lead: float) -> Array:
        """Return `inclusion` blended with a learned slab's ``probability`` for ``groups``.

        The slab judges each column alone, so it has no say between copies of a column.
        """
        mixed, pairs, state = self.inclusion.copy(), self._pairs, self.step.state
        mixed[groups] = blend(mixed[groups], probability, lead)
        equal = state.scan_s()[pairs.column] < COPY * pairs.s
        for copies in pairs.column[equal], state.subset.chosen[pairs.position[equal]]:
            mixed[copies] = self.inclusion[copies]
        return mixed

    def shrunk(self) -> Step:
        """Scale each coefficient by the probability that it is needed, and drop the improbable.

        The noise variance is raised by what the choice of support has hidden of it.
        """
        state, needed, factor = self.step.state, self._doubt.needed, self._optimism
        if max(factor - 1.0, 1.0 - needed.min(initial=1.0)) < NEGLIGIBLE:
            return self.step
        # A group is shrunk as its weak directions ask, or they would lose all of their variance.
        groups, s = state.subset.groups, state.leave_out()[0]
        weak = groups.sizes / groups.total(1.0 / np.maximum(s, EPSILON / state.column_gamma))
        gamma = factor * shrink(state.gamma, weak, needed)
        shrunk = condition(state.subset, gamma, factor * state.noise)
        spare, misfit = shrunk.noise_slopes()
        # Each group was judged with the others in place. Together they may be indispensable.
        if misfit > INDISPENSABLE * max(spare, state.noise_slopes()[1], 1.0):
            return self.step
        return self.step._replace(state=shrunk)
