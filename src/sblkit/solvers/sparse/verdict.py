"""Weigh the best support against the averages over all supports, by their evidence."""

from typing import Any, NamedTuple

import numpy as np

from sblkit.inference.condition import condition
from sblkit.inference.conditional import Conditional
from sblkit.inference.subset import Subset
from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.solvers.averaging.run import Average
from sblkit.solvers.driver import Step
from sblkit.solvers.sparse.priced import objective
from sblkit.solvers.sparse.review import Review

# The candidates, and what the parameters of each cost in nats. J holds the price of the support.
SUPPORT, SLAB, TAIL, RIDGE = range(4)
PRICES = np.array([0.0, 2.5, 5.0, 2.0])

# A support that leaves under this share of the rows spare could fit any data, and J rewards it for
# variances that are tiny by chance. So each of its groups pays this many nats more.
SATURATED, SATURATION_PRICE = 0.1, 2.0

# An average can be stuck at a false certainty. It is believed to cut the support's predictive
# variance to the first share, and further by e for each 1 / second nats of lead in a measurement.
LEAD_DOUBT, LEAD_WORTH = 0.33, 4.0

# An average has lost narrowly if its cost is within this of the support's, for each measurement.
# The margin widens as the support uses up the rows.
NARROW_LOSS = 0.5

# A smaller count of spare rows is mostly rounding. More noise cures that, and changes little else.
FEWEST_SPARE = 1e-10

# A support in doubt is reported unless it adds this share to the squared error that a slab expects
# anyway. One that is not in doubt may double it.
TOLERATED_LOSS = 0.08


def judge(
    evidence: Array, surprise: Array, spare: Any, weight: float, n_rows: float
) -> tuple[Any, Any]:
    """Return the winning candidate, and the predictive variance to report.

    ``evidence`` and ``surprise`` have an entry for each candidate, in a row for each problem if
    there are several. One that was not run, or did not settle, has an evidence of minus infinity.
    """
    net = evidence - PRICES
    winner = net.argmax(-1)
    rival = np.where(winner == SUPPORT, SLAB + evidence[..., SLAB:RIDGE].argmax(-1), winner)
    chosen = np.arange(len(PRICES)) == rival[..., None]
    lead = evidence.sum(-1, where=chosen) - evidence[..., SUPPORT]
    own, other = surprise[..., SUPPORT], surprise.sum(-1, where=chosen)
    believed = _believed_surprise(own, other, lead, spare, weight, n_rows)
    # Any loser may yet be right, and adds its excess in proportion to that chance.
    odds = np.exp(net - net.max(-1, keepdims=True))
    excess = np.maximum(surprise - believed[..., None], 0.0)[..., SLAB:]
    return winner, believed + (odds[..., SLAB:] * excess).sum(-1) / odds.sum(-1)


def _believed_surprise(
    support: Any, average: Any, lead: Any, spare: Any, weight: float, n_rows: float
) -> Any:
    """Choose between the predictive variances of a support and of the best average.

    A large support was picked to fit, so its own figure is too small. That of the ``average`` is
    taken, unless its ``lead`` in evidence is far below zero.
    """
    lead = lead / (weight * n_rows)
    least = support * LEAD_DOUBT * np.exp(-LEAD_WORTH * np.maximum(lead, 0.0))
    return np.where(lead < -NARROW_LOSS * n_rows / spare, support, np.maximum(average, least))


def support_evidence(objective: Any, k: Any, spare: Any, n_rows: float) -> Any:
    """Return the log evidence of a support of k groups, given its J."""
    return -objective - SATURATION_PRICE * k * (spare < SATURATED * n_rows)


def gives_way(winner: Any, spare: Any, n_rows: float, loss: Any, spread: Any, doubted: Any) -> Any:
    """Whether the ``winner`` replaces a support, given what that would lose beside the slab."""
    differs = (spare < SATURATED * n_rows) | (loss >= spread * np.where(doubted, TOLERATED_LOSS, 1))
    return (winner != SUPPORT) & ((winner != SLAB) | differs)


def inflation(state: Conditional, believed: float) -> float:
    """Return the factor that takes the predictive variance of ``state`` to ``believed``."""
    claimed = leave_one_out(state)
    if state.problem.noise is None:
        # A square fit may learn that there is no noise, and would then claim to be exact.
        spread = dense.inner(state.column_gamma, state.shares()[1])
        claimed = min(claimed, state.noise + spread / state.problem.n_rows)
    return max(1.0, float(believed) / claimed)


class Rivals(NamedTuple):
    """The best average of each kind that has been found, on the columns of ``subset``."""

    subset: Subset
    found: dict[int, Average]

    def enter(self, kind: int, average: Average) -> None:
        """Keep ``average`` if it has settled and beats the others of its kind."""
        if average.converged and average.log_evidence > self.evidence(kind):
            self.found[kind] = average

    def evidence(self, kind: int) -> float:
        """Return the log evidence of a kind, or minus infinity if none was found."""
        return self.found[kind].log_evidence if kind in self.found else -np.inf

    def winner(self, best: Review) -> int:
        """Return the kind that the evidence favours."""
        return int((self._evidences(best) - PRICES).argmax())

    def answer(self, best: Review) -> Step:
        """Return the answer that the evidence calls for."""
        sparse, evidence, surprise = best.shrunk(), self._evidences(best), np.zeros(len(PRICES))
        state, problem = sparse.state, sparse.state.problem
        surprise[[SUPPORT, *self.found]] = [
            leave_one_out(state),
            *(average.surprise for average in self.found.values()),
        ]
        spare = state.noise_slopes()[0]
        winner, believed = judge(evidence, surprise, spare, problem.weight, problem.n_rows)
        inclusion, lead = best.inclusion, evidence[SLAB] - PRICES[SLAB] - evidence[SUPPORT]
        if lead > 0 and best.doubted:
            inclusion = best.blended(self.subset.chosen, self.found[SLAB].probability, lead)
        if winner != SUPPORT:
            average = self.found[int(winner)]
            averaged = condition(self.subset, average.gamma, average.noise)
            loss = dense.energy(averaged.full_mean() - state.full_mean())
            if gives_way(winner, spare, problem.n_rows, loss, average.spread, best.doubted):
                state = averaged
        converged = sparse.converged or state is not sparse.state
        return Step(
            state, converged, sparse.state.subset.chosen, inclusion, inflation(state, believed)
        )

    def _evidences(self, best: Review) -> Array:
        state = best.step.state
        spare, n_rows = state.noise_slopes()[0], state.problem.n_rows
        own = support_evidence(objective(state), len(state.gamma), spare, n_rows)
        return np.array([own, *map(self.evidence, (SLAB, TAIL, RIDGE))])


def leave_one_out(state: Conditional) -> float:
    """Return the variance of a measurement given all the others."""
    while state.noise_slopes()[0] < FEWEST_SPARE:
        state = condition(state.subset, state.gamma, state.noise / FEWEST_SPARE**0.5)
    return state.noise * state.problem.n_rows / state.noise_slopes()[0]
