"""Run propagation on one problem, with the cheapest sites that suit its dictionary."""

from collections.abc import Generator

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.inference.stacked.problems import Problems, Spectrum
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.averaging import own_sites, shared_site
from sblkit.solvers.averaging.run import DROWNED, QUIET_START, Average, Found, Start
from sblkit.solvers.driver import Step

# Propagation holds all columns, in a few copies; this bounds its memory.
MOST_ENTRIES = 2**26

# These bound its time, in units of m n min(m, n): own sites pay that at each iteration, and a
# shared site once. Below the first, an iteration costs little more than its overhead either way.
SHARED_FROM, OWN_UP_TO, SHARED_UP_TO = 1e7, 2e10, 3e11


class Averager:
    """Propagation for the problem of ``found``, which is the best support so far.

    Attributes
    ----------
    affordable : bool
        If False, nothing else may be used.
    subset : Subset
        Every group that is not zero. The arrays of an `Average` refer to these.
    """

    def __init__(self, found: Conditional, distinct: bool) -> None:
        """``distinct`` says that no column was seen to resemble an active one."""
        problem, (m, n) = found.problem, found.problem.dictionary.shape
        work, usable = m * n * min(m, n), problem.groups.total(problem.dictionary.energy) > 0
        plain = problem.groups.count == n and problem.data.shape[1] == 1 and usable.all()
        may_share = plain and distinct and SHARED_FROM < work <= SHARED_UP_TO
        self._stack: Problems | None = None
        self.affordable = m * n <= MOST_ENTRIES and (may_share or work <= OWN_UP_TO)
        if self.affordable:
            self.subset = Subset(problem.compress(), np.flatnonzero(usable))
            if may_share and shared_site.suits(stack := _stack_of_one(self.subset)):
                self._stack = stack
            self.affordable = self._stack is not None or work <= OWN_UP_TO

    def run(self, found: Conditional, heavy_tailed: bool) -> Generator[Step, None, Average]:
        """Learn a spike and slab, or a heavy-tailed mixture."""
        problem, unexplained = self.subset.problem, found.misfit / found.noise_slopes()[0]
        known = found.column_gamma, unexplained, problem.noise or 0.0
        facts = Found(*known, problem.n_rows, problem.outside, self.subset.columns.shape)
        average = yield from self._from(facts.start(heavy_tailed), Step(found))
        if self._stack is not None and average.noise > DROWNED and not heavy_tailed:
            again = yield from self._from(facts.start(False, QUIET_START), Step(found))
            if again.converged and again.log_evidence > average.log_evidence:
                return again
        return average

    def _from(self, start: Start, beat: Step) -> Generator[Step, None, Average]:
        if self._stack is None:
            return (yield from own_sites.propagate(self.subset, start, beat))
        yield beat
        return shared_site.propagate(self._stack, [start]).single(0)


def _stack_of_one(subset: Subset) -> Problems:
    problem, spectrum = subset.problem, Spectrum.of(subset.columns)
    data = dense.correlate(spectrum.basis, problem.data)
    outside = problem.outside
    if len(data) < len(problem.data):
        outside += dense.energy(problem.data - dense.matmul(spectrum.basis, data))
    shared = spectrum, problem.weight, problem.n_rows, problem.noise is None
    return Problems(*shared, data.T, np.array([outside]), np.array([problem.noise or NOISE_FLOOR]))
