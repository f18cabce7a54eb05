"""From a search for each class to one posterior for all of them.

Two classes need one search. With more, each class chooses its columns in a contest with the rest,
which takes time in proportion to their number. A softmax over all the chosen columns then learns
their variances again, so that the probabilities are those of one model.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from sblkit.inference.labels.laplace import Laplace, approximate, find_mode
from sblkit.inference.labels.likelihood import Logistic, Point, Softmax
from sblkit.inference.labels.logits import LogitPosterior
from sblkit.linalg.dense import Array
from sblkit.model.features import Features
from sblkit.solvers.driver import Outcome, drive
from sblkit.solvers.laplace.newton import ROUGH_MODE, LaplaceStep, laplace_newton
from sblkit.solvers.sparse.moves import NOTHING

# The last expansion is within this many nats of the mode, and its Newton step is nearer still.
EXACT_MODE = 1e-4

# The tolerance is a share of at least this many nats. Few rows would otherwise be fitted to
# thousandths of a nat, which doubles the steps and changes no prediction.
LEAST_LOSS = 500.0

# Under the flat prior, each active column finds about this many nats in labels that are pure noise.
CHANCE_GAIN = 0.6

# A model that proves nothing keeps this weight if it is all there is to go by.
LEAST_BELIEF = 0.2


P = TypeVar("P", covariant=True)


class Classification(NamedTuple, Generic[P]):
    """A fitted model. The columns of its posterior are those of the features that were searched.

    ``complaint`` says why the fit ended early, if it did.
    """

    posterior: P
    log_evidence: float
    n_iter: int
    complaint: str | None


class Labels(NamedTuple):
    """The (m, classes) ``counts`` of each row's labels, and how they are to be fitted.

    ``tol`` is relative to the loss of the model without columns, or to `LEAST_LOSS`.
    """

    counts: Array
    intercept: bool
    tol: float
    max_iter: int

    def nats(self, fit: Laplace) -> float:
        """Return the gain in log evidence below which a search ends."""
        return self.tol * max(fit.likelihood.empty_loss, LEAST_LOSS)

    def begin(
        self, features: Features, starts: Sequence[tuple[Array, Array]] = ()
    ) -> Iterator[Laplace]:
        """Yield the first fit of each contest, on the columns and variances ``starts`` if given."""
        counts, pairs = self.counts, [self.counts]
        if counts.shape[1] > 2:
            # With no intercept to learn that the rest are more numerous, they count as one class.
            totals, share = counts.sum(1), 1.0 if self.intercept else 1 / (counts.shape[1] - 1)
            pairs = [np.column_stack([share * (totals - own), own]) for own in counts.T]
        for i, pair in enumerate(pairs):
            chosen, gamma = starts[i] if starts else (NOTHING, np.zeros(0))
            yield approximate(Logistic(features, pair, self.intercept), chosen, gamma, ROUGH_MODE)

    def join(self, outcomes: Sequence[Outcome[LaplaceStep]]) -> "Joint":
        """Return one fit, given the outcome of each contest."""
        fits = [outcome.step.fit for outcome in outcomes]
        owner = np.repeat(np.arange(len(fits)), [len(fit.point.chosen) for fit in fits])
        return Joint(
            fits[0] if len(fits) == 1 else _pooled(fits, owner, self),
            np.concatenate([fit.point.chosen for fit in fits]),
            owner,
            max(len(outcome.history) - 1 for outcome in outcomes),
            next((outcome.complaint for outcome in outcomes if outcome.complaint), None),
        )


def climb(fit: Laplace, labels: Labels) -> Outcome[LaplaceStep]:
    """Maximise the evidence under the flat prior."""
    return drive(laplace_newton(fit, labels.nats(fit)), labels.max_iter)


def belief_in(gain: float, chance: float) -> float:
    """Return the weight of a model. Only its ``gain`` beyond ``chance`` holds up in new rows."""
    return 1.0 - chance / gain if gain > chance else 0.0


class Joint(NamedTuple):
    """One fit for all classes. Active column i is feature ``column[i]``, for logit ``owner[i]``."""

    fit: Laplace
    column: Array
    owner: Array
    n_iter: int
    complaint: str | None

    def refined(
        self, search: Callable[[Laplace, Labels], Outcome[LaplaceStep]], labels: Labels
    ) -> "Joint":
        """Return a softmax after a ``search`` among its own columns; two classes need none."""
        if not (isinstance(self.fit.likelihood, Softmax) and len(self.column)):
            return self
        step, history, complaint = search(self.fit, labels)
        kept, n_iter = step.fit.point.chosen, max(self.n_iter, len(history) - 1)
        return Joint(
            step.fit, self.column[kept], self.owner[kept], n_iter, self.complaint or complaint
        )

    def conclude(self, belief: float) -> Classification[LogitPosterior]:
        """Return the model with the weight ``belief``. The one without columns has the rest."""
        fit = self.fit
        if fit.gap > EXACT_MODE:
            fit = fit.moved_to(fit.state, EXACT_MODE)
        posterior = LogitPosterior.of(fit, self.column, self.owner)
        posterior = posterior.hedged(belief, fit.likelihood.base_rates())
        return Classification(posterior, -fit.cost, self.n_iter, self.complaint)


def _pooled(fits: list[Laplace], owner: Array, labels: Labels) -> Laplace:
    """Return a softmax over the columns of all ``fits``, whose logits are nearly its own."""
    _, columns, coefficients, intercepts, logits = zip(*(fit.point for fit in fits), strict=True)
    pool, first = np.asfortranarray(np.hstack(columns)), intercepts[0]
    start = Point(
        np.arange(len(owner)),
        pool,
        np.concatenate(coefficients),
        np.concatenate(intercepts) - first,
        np.asfortranarray(np.hstack(logits) - first),
    )
    gamma = np.concatenate([fit.state.gamma for fit in fits])
    likelihood = Softmax(pool, owner, labels.counts, labels.intercept)
    return find_mode(likelihood, start, gamma, ROUGH_MODE)
