"""The sparse prior for labels: minimise minus the log evidence, plus a price on the support.

The Gaussian problem proposes each change of support, and the Laplace evidence judges it. The
proposals alone would not do: the better a column separates the classes, the less curvature is left
at the mode, and the weaker that column looks.
"""

from collections.abc import Generator, Iterator
from itertools import islice

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional, Curvature
from sblkit.inference.labels.laplace import Laplace
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.prior import support_price
from sblkit.solvers.admission import Scout, entry_bar, entry_gain, ratio, unrivalled
from sblkit.solvers.laplace.newton import ROUGH_MODE, LaplaceStep, advance, laplace_newton
from sblkit.solvers.laplace.step import bounded_step

# See `price`: the waiver is whole up to this many columns, and fades beyond.
FEW_COLUMNS = 4

# Columns are tried when they promise this share of the price: those still missing hide them.
DISCOUNT = 0.5

# Growth ends after this many batches that do not improve on the best support.
PATIENCE = 2

# A trial support has its variances fitted to this many nats, in at most this many steps.
ROUGH_TOL, ROUGH_STEPS = 0.2, 10

# A change must gain this many nats, so that the roughness of the trials cannot make it cycle.
MARGIN = 0.05

# A batch often overshoots and takes all the variance of a free group. It keeps this share instead.
KEPT_SHARE = 0.3

# This many of the weakest columns are tried for removal one at a time.
SINGLE_REMOVALS = 3


def price(k: int, n: int) -> float:
    """Return the price of k of n columns, in nats.

    Among very few columns the first pays only to be named. A handful of labels hold so little
    evidence that they could not otherwise pay even for the only column there is.
    """
    return support_price(k, n) - min(k, 1, FEW_COLUMNS / n)


def objective(fit: Laplace, n: int) -> float:
    """Return the cost, plus the price of the active groups among the first n."""
    return fit.cost + price(_size(fit, n), n)


def _size(fit: Laplace, n: int) -> int:
    return int(np.count_nonzero(fit.point.chosen < n))


class PricedSearch:
    """Search among the first ``n`` groups, which are single columns. Any others are free."""

    def __init__(self, fit: Laplace, n: int) -> None:
        self.start, self.n, self.scout = fit, n, Scout(fit.state.problem)

    def steps(self, tol: float) -> Iterator[LaplaceStep]:
        """Grow, then make single changes while they pay, then fit the variances to ``tol``."""
        fit: Laplace | None = yield from self._grow(self.start)
        while fit is not None:
            best, ceiling = fit, objective(fit, self.n) - MARGIN
            yield LaplaceStep(best)
            fit = next((t for t in self._trials(best) if objective(t, self.n) < ceiling), None)
        yield from laplace_newton(best, tol, admit=False)

    def _next_price(self, k: int) -> float:
        return price(k + 1, self.n) - price(k, self.n)

    def _grow(self, fit: Laplace) -> Generator[LaplaceStep, None, Laplace]:
        best, setbacks = fit, 0
        while setbacks < PATIENCE:
            yield LaplaceStep(fit)
            larger = next(self._additions(fit, exact=False), None)
            if larger is None:
                break
            fit = larger
            if objective(fit, self.n) < objective(best, self.n) - MARGIN:
                best = fit
            else:
                setbacks += 1
        return best

    def _trials(self, fit: Laplace) -> Iterator[Laplace]:
        yield from self._removals(fit)
        for larger in self._additions(fit, exact=True):
            yield larger
            # A single entrant may make another column redundant.
            if _size(larger, self.n) <= _size(fit, self.n) + 1:
                yield from islice(self._removals(larger, together=False), 1)

    def _additions(self, fit: Laplace, exact: bool) -> Iterator[Laplace]:
        """Yield the fit with a batch of promising columns, and then with the best of them."""
        state, active = fit.state, len(fit.state.gamma)
        least = 2 * DISCOUNT * self._next_price(_size(fit, self.n))
        candidates = self.scout.candidates(state, entry_bar(least), exact)
        candidates = candidates[candidates < self.n]
        if not len(candidates):
            return
        curvature = state.curvature(candidates)
        self.scout.correct(state, candidates, curvature.s[active:])
        gain = entry_gain(ratio(curvature.q, curvature.s)[active:])
        batch = active + self.scout.entrants(curvature.fisher[active:, active:], gain > least)
        for entrants in (batch, np.array([active + gain.argmax()]))[: len(batch)]:
            target = bounded_step(state, curvature, entrants)
            if target is not None:
                yield refitted(advance(fit, curvature, self._with_free(target, state, curvature)))

    def _with_free(
        self, target: Conditional, state: Conditional, curvature: Curvature
    ) -> Conditional:
        """Return ``target``, but keep a free group that it drops, since none is offered again."""
        gamma = target.full_gamma()
        if gamma[self.n :].all():
            return target
        gamma[self.n :] = KEPT_SHARE * state.full_gamma()[self.n :]
        return condition(curvature.subset, gamma[curvature.subset.chosen], 1.0)

    def _removals(self, fit: Laplace, together: bool = True) -> Iterator[Laplace]:
        """Yield the fit without the columns that seem not to pay: together, then one at a time."""
        state, k = fit.state, _size(fit, self.n)
        if not k:
            return
        single = np.flatnonzero(state.subset.indices() < self.n)
        left = np.maximum(state.shares()[1][single], dense.EPSILON)
        worth = (
            state.mean[single, 0] ** 2 / (state.column_gamma[single] * left) + np.log(left)
        ) / 2
        order = worth.argsort()
        weak = single[order[worth[order] < self._next_price(k - 1)]]
        if together and len(weak) > 1:
            leavers = weak[unrivalled(state.covariance().block(weak) ** 2)]
            while len(leavers) > 1:
                yield _without(fit, leavers)
                leavers = leavers[: len(leavers) // 3]
        for position in weak[:SINGLE_REMOVALS]:
            yield _without(fit, np.array([position]))


def _without(fit: Laplace, columns: Array) -> Laplace:
    """Return the fit without the active ``columns``, given by their positions."""
    state = fit.state
    gamma = state.gamma.copy()
    gamma[state.subset.groups.spread(np.arange(len(gamma)))[columns]] = 0.0
    return refitted(fit.moved_to(condition(state.subset, gamma, 1.0), ROUGH_MODE))


def refitted(fit: Laplace) -> Laplace:
    """Return the fit with the variances of its support roughly optimal."""
    *_, last = islice(laplace_newton(fit, ROUGH_TOL, admit=False), ROUGH_STEPS)
    return last.fit
