"""The sparse prior for labels: minimise minus the log evidence, plus a price on the support.

The Gaussian problem proposes each change of support, and the Laplace evidence judges it. The
proposals alone would not do: the better a column separates the classes, the less curvature is left
at the mode, and the weaker that column looks.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.labels.laplace import Laplace
from sblkit.linalg.dense import Array
from sblkit.model.prior import support_price
from sblkit.solvers.admission import Scout, entry_bar, entry_gain, ratio
from sblkit.solvers.driver import Outcome, drive
from sblkit.solvers.laplace.classes import Joint, Labels
from sblkit.solvers.laplace.newton import (
    ROUGH_MODE,
    LaplaceStep,
    advance,
    laplace_newton,
    step_with,
)
from sblkit.solvers.sparse.moves import NOTHING, find_leavers, worth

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

# This many of the weakest columns are tried for removal one at a time.
SINGLE_REMOVALS = 3


def price(k: int, n: int) -> float:
    """Return the price of k of n columns, in nats.

    Among very few columns the first pays only to be named. A handful of labels hold so little
    evidence that they could not otherwise pay even for the only column there is.
    """
    return support_price(k, n) - min(k, 1, FEW_COLUMNS / n)


def objective(fit: Laplace, n: int) -> float:
    """Return the cost, plus the price of the active columns."""
    return fit.cost + price(len(fit.point.chosen), n)


def priced_cost(joint: Joint, n: int) -> float:
    """Return the `objective` of all classes, each choosing among n columns, to compare models by.

    A flat prior on the intercepts would reward, without bound, a fit that leaves them no curvature.
    So here, as with a background, they count for what they do in the model without columns.
    """
    fit = joint.fit
    reward = (fit.likelihood.empty_log_determinant - fit.expansion.log_determinant) / 2
    return objective(fit, n * len(fit.point.intercepts)) + reward


def _next_price(k: int, n: int) -> float:
    return price(k + 1, n) - price(k, n)


def grow(start: Laplace, labels: Labels, n: int) -> Outcome[LaplaceStep]:
    """Admit batches while that may still pay, and end with the best fit seen."""

    def steps() -> Iterator[LaplaceStep]:
        fit, best, setbacks, scout = start, start, 0, Scout(start.state.problem)
        while setbacks < PATIENCE:
            yield LaplaceStep(fit)
            larger = next(_additions(fit, n, scout, exact=False), None)
            if larger is None:
                break
            fit = larger
            if objective(fit, n) < objective(best, n) - MARGIN:
                best = fit
            else:
                setbacks += 1
        yield LaplaceStep(best, True)

    return drive(steps(), labels.max_iter)


def settle(start: Laplace, labels: Labels, n: int) -> Outcome[LaplaceStep]:
    """Make single changes while they pay, then fit the variances."""

    def steps() -> Iterator[LaplaceStep]:
        fit: Laplace | None = start
        while fit is not None:
            best, ceiling = fit, objective(fit, n) - MARGIN
            yield LaplaceStep(best)
            fit = next((each for each in _trials(best, n) if objective(each, n) < ceiling), None)
        yield from laplace_newton(best, labels.nats(best), admit=False)

    return drive(steps(), labels.max_iter)


def _trials(fit: Laplace, n: int) -> Iterator[Laplace]:
    yield from _removals(fit, n)
    for larger in _additions(fit, n, Scout(fit.state.problem), exact=True):
        yield larger
        # A single entrant may make another column redundant.
        if len(larger.point.chosen) <= len(fit.point.chosen) + 1:
            yield from islice(_removals(larger, n, together=False), 1)


def _additions(fit: Laplace, n: int, scout: Scout, exact: bool) -> Iterator[Laplace]:
    """Yield the fit with a batch of promising columns, and then with the best of them."""
    state, active = fit.state, len(fit.state.gamma)
    least = 2 * DISCOUNT * _next_price(active, n)
    curvature = scout.shortlist(state, entry_bar(least), exact)
    gain = entry_gain(ratio(curvature.q, curvature.s)[active:])
    batch = active + scout.entrants(curvature.fisher[active:, active:], gain > least)
    if not len(batch):
        return
    for entrants in (batch, np.array([active + gain.argmax()]))[: len(batch)]:
        target = step_with(state, curvature, entrants)
        if target is not None:
            yield _refitted(advance(fit, curvature, target))


def _removals(fit: Laplace, n: int, together: bool = True) -> Iterator[Laplace]:
    """Yield the fit without the columns that seem not to pay: together, then one at a time."""
    state = fit.state
    if not len(state.gamma):
        return
    value, least = worth(state), 2 * _next_price(len(state.gamma) - 1, n)
    leavers = find_leavers(state, value, least) if together else NOTHING
    while len(leavers) > 1:
        yield _without(fit, leavers)
        leavers = leavers[: len(leavers) // 3]
    for position in value.argsort()[:SINGLE_REMOVALS]:
        if value[position] < least:
            yield _without(fit, position)


def _without(fit: Laplace, positions: Array) -> Laplace:
    gamma = fit.state.gamma.copy()
    gamma[positions] = 0.0
    return _refitted(fit.moved_to(condition(fit.state.subset, gamma, 1.0), ROUGH_MODE))


def _refitted(fit: Laplace) -> Laplace:
    """Return the fit with the variances of its support roughly optimal."""
    *_, last = islice(laplace_newton(fit, ROUGH_TOL, admit=False), ROUGH_STEPS)
    return last.fit
