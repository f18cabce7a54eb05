"""Run propagation on one problem, with the cheapest sites that suit its dictionary."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sblkit.inference.conditional import Conditional
from sblkit.inference.stacked.problems import Problems, Spectrum
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.model.noise import NOISE_FLOOR
from sblkit.solvers.averaging import own_sites, shared_site
from sblkit.solvers.averaging.constraints import projected_out
from sblkit.solvers.averaging.ridge import ridge
from sblkit.solvers.averaging.run import QUIET_START, Average, Found, Start, has_drowned
from sblkit.solvers.driver import Step

# Propagation holds all columns, in a few copies; this bounds its memory.
MOST_ENTRIES = 2**26

# Sizes in units of m n min(m, n), which own sites pay at each iteration and a shared site once.
# The first of each pair bounds the time. A shared site is inaccurate below its second. Up to
# theirs, own sites are tried after it, since they find a support near the limit more often.
SHARED_UP_TO, SHARED_FROM = 3e11, 5e5
OWN_UP_TO, OWN_AGAIN_UP_TO = 2e10, 3e7

# A slab that counts this share of the rows, with at most so many columns for each, is near an exact
# solution. A learned noise can stall on the way there, so it starts again from its floor.
FULL, SQUARISH = 0.6, 2.0

# A direction with this share of the greatest power is one that the columns do not reach.
DEPENDENT = 1e-20


def averagers(found: Conditional, distinct: bool) -> Iterator["Averager"]:
    """Yield the ways that are affordable for the problem of ``found``, cheapest first.

    ``distinct`` says that no column was seen to resemble an active one.
    """
    problem, (m, n) = found.problem, found.problem.dictionary.shape
    work, usable = m * n * min(m, n), problem.groups.total(problem.dictionary.energy) > 0
    plain = problem.groups.count == n and problem.data.shape[1] == 1 and usable.all()
    may_share = plain and distinct and SHARED_FROM < work <= SHARED_UP_TO
    if m * n > MOST_ENTRIES or not usable.any() or not (may_share or work <= OWN_UP_TO):
        return
    subset, most = Subset(problem.compress(), np.flatnonzero(usable)), OWN_UP_TO
    rotated, stack = _in_spectrum(subset)
    if lost := int(projected_out(stack)[0]):
        stack = replace(stack, n_rows=stack.n_rows - lost)
        subset, rotated = (
            Subset(replace(each.problem, n_rows=stack.n_rows), each.chosen, each.columns)
            for each in (subset, rotated)
        )
    if may_share and shared_site.suits(stack):
        yield Averager(subset, rotated, stack, True)
        most = OWN_AGAIN_UP_TO
    if work <= most:
        yield Averager(subset, rotated, stack, False)


class Averager(NamedTuple):
    """Propagation on ``subset``, to which the arrays of each `Average` refer.

    ``rotated`` and ``stack`` hold the same problem in its spectrum, and ``shares`` says whether one
    site serves all columns.
    """

    subset: Subset
    rotated: Subset
    stack: Problems
    shares: bool

    def ridge(self) -> Average:
        """Return the best prior that has one variance for all columns."""
        gamma, noise, log_evidence, surprise = (float(field[0]) for field in ridge(self.stack))
        everywhere = np.ones(self.subset.groups.count)
        return Average(gamma * everywhere, everywhere, noise, log_evidence, surprise, 0.0, True)

    def run(self, found: Conditional, heavy_tailed: bool) -> Generator[Step, None, Average]:
        """Learn a spike and slab, or a heavy-tailed mixture."""
        problem, unexplained = self.subset.problem, found.misfit / found.noise_slopes()[0]
        known = found.column_gamma, unexplained, problem.noise or 0.0
        power = self.stack.spectrum.power
        unreached = power < DEPENDENT * power.max()
        outside = self.stack.outside[0] + dense.energy(self.stack.data[0, unreached])
        shape = int(np.count_nonzero(~unreached)), self.subset.columns.shape[1]
        facts = Found(*known, problem.n_rows, outside, shape)
        is_square = not self.shares and _is_square(self.subset)
        average = yield from self._from(facts.start(heavy_tailed), Step(found))
        drowned = self.shares and has_drowned(average.noise, average.probability, problem.n_rows)
        full = is_square and average.probability.sum() > FULL * problem.n_rows
        if (drowned or full) and not heavy_tailed:
            start = facts.start(False, QUIET_START if drowned else 0.0)
            again = yield from self._from(start, Step(found))
            if again.converged and again.log_evidence > average.log_evidence:
                return again
        return average

    def _from(self, start: Start, beat: Step) -> Generator[Step, None, Average]:
        if not self.shares:
            return (yield from own_sites.propagate(self.rotated, start, beat))
        yield beat
        return shared_site.propagate(self.stack, [start]).single(0)


def _is_square(subset: Subset) -> bool:
    return subset.columns.shape[1] < SQUARISH * subset.problem.n_rows


def _in_spectrum(subset: Subset) -> tuple[Subset, Problems]:
    """Return the problem on orthogonal rows: as a subset, and as a stack of one.

    Rows that share a large offset would spoil a Cholesky factor, and orthogonal ones do not.
    """
    problem, spectrum = subset.problem, Spectrum.of(subset.columns)
    data = dense.correlate(spectrum.basis, problem.data)
    outside = problem.outside
    if len(data) < len(problem.data):
        outside += dense.energy(problem.data - dense.matmul(spectrum.basis, data))
    rotated = Subset(replace(problem, data=data, outside=outside), subset.chosen, spectrum.rotated)
    if data.shape[1] > 1:
        # Only the ridge reads several vectors from the stack, and it needs only their energy.
        data = np.sqrt(dense.row_energy(data))[:, None]
    shared = spectrum, problem.weight, problem.n_rows, problem.noise is None
    floor = problem.noise or NOISE_FLOOR
    return rotated, Problems(*shared, data.T, np.array([outside]), np.array([floor]))
