"""From a search for each class to one posterior for all of them.

Two classes need one search. With more, each class chooses its columns against the rest, which
takes time in proportion to their number. A softmax over all the chosen columns then learns their
variances again, so that the probabilities are those of one model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sblkit.inference.labels.laplace import Laplace, approximate
from sblkit.inference.labels.likelihood import Likelihood, Logistic, Softmax
from sblkit.inference.labels.logits import LogitPosterior
from sblkit.linalg.dense import Array
from sblkit.model.features import Features
from sblkit.model.groups import Groups, Singletons
from sblkit.solvers.driver import Outcome, drive
from sblkit.solvers.laplace.newton import ROUGH_MODE, LaplaceStep, laplace_newton
from sblkit.solvers.moves import NOTHING

# The last expansion is within this many nats of the mode, and its Newton step is nearer still.
EXACT_MODE = 1e-4

# Past this many columns, learning the variances of backgrounds again takes as long as all the
# searches did, and they are too well determined to gain from it.
MOST_TO_RELEARN = 256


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

    ``likelihood`` is that of all classes. ``complaint`` says why the fit ended early, if it did.
    """

    posterior: LogitPosterior
    likelihood: Likelihood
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
    outcomes: Sequence[Outcome[LaplaceStep]], counts: Array, settings: Settings
) -> Classification:
    """Return one model, given the outcome of each of the `contests`."""
    fits = [outcome.step.fit for outcome in outcomes]
    column = np.concatenate([fit.state.subset.indices() for fit in fits])
    owner = np.repeat(np.arange(len(fits)), [len(fit.state.mean) for fit in fits])
    fit = fits[0]
    if len(fits) > 1:
        pool = np.asfortranarray(np.hstack([fit.point.columns for fit in fits]))
        sizes = np.concatenate([fit.state.subset.groups.sizes for fit in fits])
        every = np.arange(len(sizes))
        groups = (
            Singletons(len(sizes)) if len(sizes) == len(column) else Groups(every.repeat(sizes))
        )
        gamma = np.concatenate([fit.state.gamma for fit in fits])
        likelihood = Softmax(pool, owner, groups, counts, settings.intercept)
        fit = approximate(likelihood, every, gamma, ROUGH_MODE)
        if len(sizes) and (len(sizes) == len(column) or len(column) <= MOST_TO_RELEARN):
            outcomes = [*outcomes, climb(fit, settings)]
            fit = outcomes[-1].step.fit
        kept = fit.state.subset.indices()
        column, owner = column[kept], owner[kept]
    if fit.gap > EXACT_MODE:
        fit = fit.moved_to(fit.state, EXACT_MODE)
    return Classification(
        LogitPosterior.of(fit, column, owner),
        fit.likelihood,
        -fit.cost,
        max(len(outcome.history) - 1 for outcome in outcomes),
        next((outcome.complaint for outcome in outcomes if outcome.complaint), None),
    )
