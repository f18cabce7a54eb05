"""From a search for each class to one posterior for all of them.

Two classes need one search. With more, each class chooses its columns against the rest, which
takes time in proportion to their number. A softmax over all the chosen columns then learns their
variances again, so that the probabilities are those of one model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sblkit.inference.labels.laplace import Laplace, approximate, find_mode
from sblkit.inference.labels.likelihood import Likelihood, Logistic, Point, Softmax
from sblkit.inference.labels.logits import LogitPosterior
from sblkit.linalg.dense import Array
from sblkit.model.features import Features
from sblkit.model.groups import Groups, Singletons
from sblkit.solvers.driver import Outcome, drive
from sblkit.solvers.laplace.newton import ROUGH_MODE, LaplaceStep, laplace_newton
from sblkit.solvers.sparse.moves import NOTHING

# The last expansion is within this many nats of the mode, and its Newton step is nearer still.
EXACT_MODE = 1e-4


class Settings(NamedTuple):
    """``tol`` is relative to the loss of the model without columns."""

    intercept: bool
    tol: float
    max_iter: int

    def nats(self, likelihood: Likelihood) -> float:
        """Return the gain in log evidence below which a search ends."""
        return self.tol * likelihood.empty_loss


class Classification(NamedTuple):
    """A fitted model. The columns of its posterior are those of the features that were searched.

    ``complaint`` says why the fit ended early, if it did.
    """

    posterior: LogitPosterior
    log_evidence: float
    n_iter: int
    complaint: str | None


def contests(counts: Array, settings: Settings) -> list[Array]:
    """Return the (m, 2) counts of each problem of one class against the rest."""
    if counts.shape[1] == 2:
        return [counts]
    # With no intercept to learn that the rest are more numerous, they count as one class.
    totals, share = counts.sum(1), 1.0 if settings.intercept else 1 / (counts.shape[1] - 1)
    return [np.column_stack([share * (totals - own), own]) for own in counts.T]


def begin(
    features: Features,
    counts: Array,
    settings: Settings,
    chosen: Array = NOTHING,
    gamma: Array = NOTHING,
) -> Laplace:
    """Return the approximation from which a search for two classes starts."""
    likelihood = Logistic(features, counts, settings.intercept)
    return approximate(likelihood, chosen, gamma.astype(float), ROUGH_MODE)


def climb(fit: Laplace, settings: Settings) -> Outcome[LaplaceStep]:
    """Maximise the evidence under the flat prior."""
    return drive(laplace_newton(fit, settings.nats(fit.likelihood)), settings.max_iter)


def combine(
    outcomes: Sequence[Outcome[LaplaceStep]], counts: Array, settings: Settings, belief: float = 1.0
) -> Classification:
    """Return one model, given the outcome of each of the `contests`.

    Its weight is ``belief``, and the model without columns has the rest.
    """
    fits = [outcome.step.fit for outcome in outcomes]
    column = np.concatenate([fit.state.subset.indices() for fit in fits])
    owner = np.repeat(np.arange(len(fits)), [len(fit.state.mean) for fit in fits])
    fit = fits[0]
    if len(fits) > 1:
        fit = _pooled(fits, owner, counts, settings)
        # A background is too well determined to repay the time that this takes.
        if fit.likelihood.groups.largest == 1 and len(column):
            outcomes = [*outcomes, climb(fit, settings)]
            fit = outcomes[-1].step.fit
        kept = fit.state.subset.indices()
        column, owner = column[kept], owner[kept]
    if fit.gap > EXACT_MODE:
        fit = fit.moved_to(fit.state, EXACT_MODE)
    return Classification(
        LogitPosterior.of(fit, column, owner).hedged(belief, fit.likelihood.base_rates()),
        -fit.cost,
        max(len(outcome.history) - 1 for outcome in outcomes),
        next((outcome.complaint for outcome in outcomes if outcome.complaint), None),
    )


def _pooled(fits: list[Laplace], owner: Array, counts: Array, settings: Settings) -> Laplace:
    """Return a softmax over the columns of all ``fits``, whose backgrounds share one variance."""
    states = [fit.state for fit in fits]
    single = np.concatenate([s.subset.groups.spread(s.subset.groups.sizes == 1) for s in states])
    groups: Groups = Singletons(len(single))
    if not single.all():
        groups = Groups(np.where(single, single.cumsum() - 1, single.sum()))
    gamma = groups.total(np.concatenate([state.column_gamma for state in states])) / groups.sizes
    pool = np.asfortranarray(np.hstack([fit.point.columns for fit in fits]))
    likelihood = Softmax(pool, owner, groups, counts, settings.intercept)

    # The logits of the contests are nearly those of the softmax.
    _, _, coefficients, intercepts, logits = zip(*(fit.point for fit in fits), strict=True)
    every, first = np.arange(groups.count), intercepts[0]
    order = groups.members(every)
    start = Point(
        every,
        likelihood.columns(order),
        np.concatenate(coefficients)[order],
        np.concatenate(intercepts) - first,
        np.hstack(logits) - first,
    )
    return find_mode(likelihood, start, gamma, ROUGH_MODE)
