"""Let many small coefficients explain labels, where a few large ones cannot.

The background gives every coefficient one shared variance. It is a group of columns, at most as
many as there are rows, on top of which the priced search adds the features that stand out.
"""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit

from sblkit.inference.condition import condition
from sblkit.inference.labels.laplace import Laplace
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.model.features import Features, WithBackground
from sblkit.solvers.driver import Outcome, drive
from sblkit.solvers.laplace.classes import Settings, begin
from sblkit.solvers.laplace.newton import ROUGH_MODE, LaplaceStep
from sblkit.solvers.laplace.priced import PricedSearch, objective, refitted

# The background must gain this many nats over the sparse model, and this many over the empty one,
# which labels that are pure noise do about once in 100 times.
PRICE, LEAST_GAIN = 1.5, 3.0

# Steps on the Gaussian problem cannot see that larger coefficients flatten the likelihood, and so
# leave the background too weak. This factor is tried once; more would make the Gaussian too wide.
STRETCH = 4.0

# It has at most this many columns over all classes, and fewer where they would hold more entries
# (256 MB). Those are then roughly the leading principal components.
MOST_COLUMNS, MOST_ENTRIES = 1024, 2**25

# Components with less than this share of the first one's variance are left out as rounding.
NEGLIGIBLE = 1e-10

# It is always tried while its Gram matrix takes fewer multiplications than this.
CHEAP = 3e7

# Otherwise it is tried if this share of the features are active, or if the inactive ones together
# show this many standard deviations more than chance.
CROWDED, SURPLUS = 0.2, 1.0


class LinearSearch:
    """The priced search for each class, with a background if ``rank`` is not 0."""

    def __init__(self, features: Features, contests: int, background: bool) -> None:
        self.features, (m, n) = features, features.shape
        limit = min(MOST_COLUMNS // contests, MOST_ENTRIES // max(m, n))
        self.rank = min(m, n, limit) if background and np.count_nonzero(features.scale) > 1 else 0

    @property
    def is_complete(self) -> bool:
        """Whether the background reaches every direction that the rows do."""
        return self.rank == min(self.features.shape)

    def directions(self) -> Array:
        """Return the (n, r) orthonormal directions of the background's coefficients."""
        (_, n), mixing = self.features.shape, self._background[1]
        return np.eye(n) if mixing is None else self.features.correlate(mixing)

    @cached_property
    def _background(self) -> tuple[WithBackground, Array | None]:
        """The features followed by the background, and the mixtures of rows that it lies along."""
        features, (m, n) = self.features, self.features.shape
        if self.rank == n:
            return WithBackground(features, features.columns(np.arange(n))), None

        def spread(mixing: Array) -> Array:
            parts = dense.chunks(self.rank, n)
            return np.hstack([features.times(features.correlate(mixing[:, p])) for p in parts])

        if self.rank == m:
            mixing = np.eye(m)
        else:
            start = np.random.default_rng(0).standard_normal((m, self.rank))
            mixing = dense.orthonormalize(spread(start))[0]
        columns = spread(mixing)
        power, axes = eigh(dense.correlate(mixing, columns), check_finite=False, driver="evd")
        kept = power > NEGLIGIBLE * power[-1]
        axes = axes[:, kept] / np.sqrt(power[kept])
        return WithBackground(features, dense.matmul(columns, axes)), dense.matmul(mixing, axes)

    def run(self, pairs: list[Array], settings: Settings) -> list[Outcome[LaplaceStep]]:
        """Return the outcome of each contest: all without a background, or all with one."""
        plain = [self._search(begin(self.features, pair, settings), settings) for pair in pairs]
        if not self.rank or any(outcome.complaint for outcome in plain):
            return plain
        if not any(self._is_promising(outcome.step.fit) for outcome in plain):
            return plain
        backed = [self._with_background(outcome, settings) for outcome in plain]
        n = self.features.shape[1]
        if not any(n in outcome.step.fit.point.chosen for outcome in backed):
            return backed
        empty = sum(outcome.step.fit.likelihood.empty_cost() for outcome in plain)
        least = min(LEAST_GAIN, math.log(n)) * math.sqrt(len(pairs))
        ceiling = min(sum(map(self._objective, plain)) - PRICE, empty - least)
        return backed if sum(map(self._objective, backed)) < ceiling else plain

    def belief(self, outcomes: list[Outcome[LaplaceStep]]) -> float:
        """Return the probability of the outcomes of `run`, against the model without features."""
        if not any(len(outcome.step.fit.state.gamma) for outcome in outcomes):
            return 1.0
        empty = sum(outcome.step.fit.likelihood.empty_cost() for outcome in outcomes)
        return float(expit(empty - sum(map(self._objective, outcomes))))

    def _with_background(
        self, plain: Outcome[LaplaceStep], settings: Settings
    ) -> Outcome[LaplaceStep]:
        """Search again on top of a background. If that vanishes, keep the better sparse model."""
        n, counts = self.features.shape[1], plain.step.fit.likelihood.counts
        # This variance gives the logits a standard deviation of about 1.
        start = begin(self._background[0], counts, settings, np.array([n]), np.array([1 / n]))
        start = refitted(start)
        if not len(start.state.gamma):
            return plain
        outcome = self._search(start, settings)
        if n not in outcome.step.fit.point.chosen:
            return min(plain, outcome, key=self._objective)
        return outcome._replace(step=outcome.step._replace(fit=_stretched(outcome.step.fit, n)))

    def _search(self, start: Laplace, settings: Settings) -> Outcome[LaplaceStep]:
        search = PricedSearch(start, self.features.shape[1])
        return drive(search.steps(settings.nats(start.likelihood)), settings.max_iter)

    def _objective(self, outcome: Outcome[LaplaceStep]) -> float:
        return objective(outcome.step.fit, self.features.shape[1])

    def _is_promising(self, fit: Laplace) -> bool:
        (m, n), chosen = self.features.shape, fit.point.chosen
        if m * self.rank**2 < CHEAP or len(chosen) >= CROWDED * n:
            return True
        s, q = (
            np.delete(values, chosen).sum() for values in (fit.state.scan_s(), fit.state.scan_q())
        )
        return bool(q > s * (1 + SURPLUS * math.sqrt(2 / m + 2 / n)))


def _stretched(fit: Laplace, group: int) -> Laplace:
    """Return the fit with a larger variance for ``group``, if that has more evidence."""
    state = fit.state
    gamma = np.where(state.subset.chosen == group, STRETCH, 1.0) * state.gamma
    wider = fit.moved_to(condition(state.subset, gamma, 1.0), ROUGH_MODE)
    return wider if wider.cost < fit.cost else fit
