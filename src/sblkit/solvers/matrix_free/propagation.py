"""Expectation propagation (Minka, 2001), with a mixture prior that is learned on the way.

Each coefficient's prior is stood in for by a Gaussian, its site. The linear solve gives what the
data say of each coefficient; the mixture turns that into a mean and a variance; and the site moves
so that it would give the same two. Unlike in VAMP, every site has its own variance, which is what
keeps the iteration stable on coherent columns.
"""

import math
from collections.abc import Generator

from sblkit.inference.engine import Engine, Estimate
from sblkit.linalg.arrays import Tensor
from sblkit.linalg.iterative import TINY
from sblkit.model.clustered_mixture import Belief, ClusteredMixture
from sblkit.model.product_problem import ProductProblem
from sblkit.solvers.matrix_free.noise import START_NOISE, NoiseTrack, load
from sblkit.solvers.matrix_free.ridge import is_crowded
from sblkit.solvers.matrix_free.step import (
    BRAKE,
    COOLING,
    PATIENCE,
    RELEASE,
    ProbedStep,
    bar,
    strength,
)

# The share of the way that a site moves in a step, at most. Coherent columns move more slowly,
# or the first of two rivals to get ahead would win.
BOLD, CAUTIOUS = 0.8, 0.3

# A site's pace stays above the first number. Turns below the second are the error of the solves.
MEEKEST, TURN = 0.03, 1e-4

# On coherent columns a search for the support follows, and takes over after this many steps.
MOST_MOVES = 100

# Where the mixture's variance exceeds the doubt no Gaussian can match it, so the ratio is capped.
WIDEST = 0.95

# The ratio is kept this far from 0 and 1, where a site's variance would be zero or infinite.
NARROWEST, SUREST = 1e-9, 0.999

# A sparse answer will do if it adds less than this share to the expected squared error,
# or less than so many nats, which chance alone can do.
SPARSE_ENOUGH, CHANCE = 0.12, 12.0

# A few calm steps may be only a turning point, so it takes this many to stop; fewer once sparse.
CALM, CALM_IF_SPARSE = 3, 2

# Near the limit of recovery the doubt sinks slowly before it drops, so its fall counts this much.
# It counts less while the coefficients use fewer rows than they spare.
BOTTLENECK = 10.0

# A mixture that trails another by this many nats after so many steps is dropped.
HOPELESS, TRIAL = 50.0, 4

# A plainer mixture is given up if it predicts worse by this factor. Less may be the other's
# optimism.
WORSE = 1.5


def propagate(
    engine: Engine, scales: list[Tensor], tol: float, dense: ProbedStep | None
) -> Generator[ProbedStep, None, tuple[ProbedStep, bool]]:
    """Iterate until settled. Return the last step, and whether a sparse answer is nearly as good.

    One mixture is learned for each of ``scales``, and each step follows the more probable. If
    there is a ``dense`` answer, the steps end early when they turn out to be no different.
    """
    problem, space = engine.problem, engine.space
    mixtures = [ClusteredMixture(problem, scale, clustered=engine.pooled) for scale in scales]
    noise = NoiseTrack(engine, None if dense is None else dense.estimate.noise)
    shape = 1.0 if dense is None else scales[-1]
    sites = _Sites(engine, shape * max(1.0 - noise.value, START_NOISE))
    mean, level, calm = 0.0, math.inf, 0
    fallback: tuple[ProbedStep, bool] | None = None
    while True:
        estimate = engine.estimate(sites.variance, noise.value, sites.centre)
        power = space.power(estimate.cavity)
        beliefs = [
            (mixture, mixture.update(power, estimate.doubt, sites.warm)) for mixture in mixtures
        ]
        mixture, belief = max(beliefs, key=lambda pair: pair[1].evidence)
        if sites.moves >= TRIAL:
            mixtures = [
                rival for rival, its in beliefs if its.evidence >= belief.evidence - HOPELESS
            ]
        mean, before = belief.shrinkage * estimate.cavity, mean

        # Squared errors are counted in doubts, which makes every column count alike.
        risk = space.total(belief.variance / estimate.doubt) + 1.0
        change = space.total(space.power(mean - before) / estimate.doubt) / risk
        level, above = problem.typical(estimate.doubt), level
        haste = min(max(BOTTLENECK * load(problem, estimate), 1.0), BOTTLENECK)
        drift = max(noise.step(estimate), haste * math.log(above / level))
        calm = calm + 1 if max(change, drift) <= tol else 0
        sparse = calm >= CALM_IF_SPARSE and _is_sparse(problem, estimate, belief, risk)
        settled = sparse or calm >= CALM

        gamma = _same_mean(problem, belief, estimate.doubt)
        cost = engine.rough_cost(estimate._replace(variance=gamma, mean=mean))
        surprise = estimate.noise * problem.host.n_rows / estimate.spare
        step = ProbedStep(gamma, estimate, cost, settled, belief.inclusion, True, surprise)
        if dense is not None and sites.moves >= TRIAL and is_crowded(problem, step, dense):
            return step, False
        if sites.moves >= MOST_MOVES and not engine.pooled:
            return step, True
        if settled:
            if mixture.kinship and not sparse:
                moment = space.power(mean) + belief.variance
                step = step._replace(gamma=mixture.around(moment) * problem.reached)
            end = step, sparse
            if fallback is not None:
                # The readings alone cannot foresee where a plainer mixture will lead.
                return fallback if surprise > WORSE * fallback[0].surprise else end
            if not (plainer := mixture.plainer(power, estimate.doubt, belief)):
                return end
            mixtures, belief, fallback = [plainer[0]], plainer[1], end
        yield step._replace(converged=False)
        sites.move(estimate, belief)


def _same_mean(problem: ProductProblem, belief: Belief, doubt: Tensor) -> Tensor:
    """Return the variances of the Gaussian prior centred on zero that gives the belief's mean."""
    gamma = belief.shrinkage * doubt / belief.left
    return problem.groups.spread(problem.groups.mean(gamma)) * problem.reached


def _is_sparse(problem: ProductProblem, estimate: Estimate, belief: Belief, risk: float) -> bool:
    """Return whether little is lost by keeping only the groups that would pay their price."""
    space = problem.space
    needed = bar(problem, space.total(belief.inclusion > 0.5))
    dropped = problem.groups.spread(space.mask(strength(problem, estimate) < needed))
    lost = dropped * belief.shrinkage**2 * space.power(estimate.cavity) / estimate.doubt
    return space.total(lost) < max(SPARSE_ENOUGH * risk, CHANCE / problem.host.weight)


class _Sites:
    """The Gaussian stand-in for each coefficient's prior."""

    def __init__(self, engine: Engine, scale: Tensor) -> None:
        self._space, n = engine.space, engine.problem.operator.shape[1]
        self.variance = engine.space.full(n, engine.problem.host.n_rows / n)
        self.variance *= scale
        self.centre: Tensor = 0.0
        self._pooled = engine.pooled
        self._fastest, self.moves = BOLD if engine.pooled else CAUTIOUS, 0
        self._pace, self._heading = self._fastest, 0.0

    @property
    def warm(self) -> bool:
        """Whether they can still follow a mixture that learns. If not, it would swing for ever."""
        return self._fastest > MEEKEST

    def move(self, estimate: Estimate, belief: Belief) -> None:
        """Move part of the way to the sites that match ``belief``, in natural parameters."""
        space, xp, shrinkage = self._space, self._space.xp, belief.shrinkage
        share = xp.clip(belief.variance / estimate.doubt, NARROWEST, WIDEST)
        share = xp.maximum(share, xp.clip(shrinkage, None, SUREST))
        if self._pooled:
            # What the cap cuts off would be missing from every doubt, so the others take it on.
            room = xp.clip(WIDEST - share, 0.0, None)
            excess = space.total(belief.variance / estimate.doubt - share)
            share = share + room * min(max(excess, 0.0) / (space.total(room) + TINY), 1.0)
        precision = (1.0 - share) / (share * estimate.doubt)
        pull = (shrinkage - share) / (share * estimate.doubt) * estimate.cavity

        self.moves += 1
        if self.moves > PATIENCE:
            self._fastest = max(COOLING * self._fastest, MEEKEST)
        heading = share - self.variance / (self.variance + estimate.doubt)
        turned = space.mask(heading * self._heading < -TURN)
        pace = xp.clip(self._pace * (RELEASE + (BRAKE - RELEASE) * turned), MEEKEST, self._fastest)
        self._pace, self._heading = pace, heading
        kept = (1.0 - pace) / self.variance
        self.variance = 1.0 / (pace * precision + kept)
        self.centre = (pace * pull + kept * self.centre) * self.variance
