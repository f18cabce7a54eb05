"""The posterior from products alone: its mean by conjugate gradients, its variances by probes.

A probe is a simulated problem, with coefficients drawn from the prior and fresh noise. How well it
is solved shows how well the data are. The probes stay fixed, so the estimates move smoothly and an
iteration on them can converge.
"""

import math
from typing import NamedTuple

import numpy as np

from sblkit.inference.engine import FINAL_CARE, Engine, Estimate
from sblkit.linalg.arrays import Tensor, random_signs
from sblkit.linalg.iterative import TINY, Solution, conjugate_gradients, mean_log_eigenvalue
from sblkit.model.column_norms import RUN
from sblkit.model.operator import ROUNDINGS
from sblkit.model.product_problem import ProductProblem

# Each column's own doubt is found well enough to steer by with this many probes. Variances that
# are reported take this many batches of them.
OWN_PROBES, BATCHES = 12, 4

# Pooled doubts use enough probes for this many noise samples, which fix them within about 4%.
POOLED_SAMPLES = 1024

# Runs are taken to be alike up to this many times the scatter that chance gives them, since the
# weights make that somewhat larger than for equal terms.
CHANCE_MARGIN = 1.2

# A column leaves the pool if its squared error is this many times too large, over the root of the
# number of probes. Its share of the prior variance is capped, or the doubt would be infinite.
OUTLIER, MOST_LEFT = 14.0, 0.9

# Probes that look for hidden columns may err by this share of the posterior variance. A doubt that
# they find counts if it is larger by this factor, which that error alone does not make it.
WARY_ERROR, WARY_MARGIN = 0.4, 1.5

# The luck of the probes is corrected to first order, which holds only within this factor.
MOST_LUCK = 4.0

# Squared errors allowed in a solve, as a share of the posterior variance.
MEAN_ERROR, PROBE_ERROR = 3e-3, 3e-2

# They shrink with the spare rows, down to this factor.
LEAST_ROOM = 0.03

# Past `FINAL_CARE`, the probes too are solved more accurately. Reported variances take this much.
SHARP_CARE = 1e4

# A solve ends after this many steps. The next one goes on from there.
MAX_STEPS = 200

# A noise of this share of the doubt is within reach even of single precision.
HARMLESS = 1e-5

# The rows that an intercept takes are subtracted from an estimate, and must leave this share of it.
LEAST_SPARE = 0.1

# A misfit is found as a difference, unless it is below this share of the terms.
CANCELLED = 1e-3

# The log determinant is estimated from this many random signs, in this many probes at most.
DETERMINANT_SAMPLES, DETERMINANT_PROBES = 2**15, 16

# Its solves shrink the squared residual by this factor. The quadrature's error falls faster.
DETERMINANT_ERROR = 1e-3


def probe_count(m: int, pooled: bool) -> int:
    """Return the number of probes for a problem of ``m`` rows."""
    return min(OWN_PROBES, math.ceil(POOLED_SAMPLES / m)) if pooled else OWN_PROBES


class Prober(Engine):
    """See `Engine`. Each solve starts from where the last one ended."""

    def __init__(self, problem: ProductProblem, pooled: bool, rng: np.random.Generator) -> None:
        super().__init__(problem, pooled, rng)
        self._count = probe_count(problem.operator.shape[0], pooled)
        self._last: Estimate | None = None
        self._draw()

    def _draw(self) -> None:
        operator, space, count = self.problem.operator, self.space, self._count
        m, n = operator.shape
        self._draws = space.put(random_signs(self._rng, (count, n), operator.is_complex))
        self._noises = space.put(random_signs(self._rng, (count, m), operator.is_complex))
        if not self.pooled:
            seen = space.power(operator.backward(self._noises)) / (count * self.problem.energy)
            self._luck = space.xp.log(space.xp.clip(seen, 1.0 / MOST_LUCK, MOST_LUCK))

    def least_noise(self, estimate: Estimate) -> float:
        # The condition number of a solve may reach n doubt / noise.
        problem = self.problem
        rounding = ROUNDINGS * problem.operator.epsilon * problem.operator.shape[1]
        return max(problem.least_noise, min(rounding, HARMLESS) * problem.blur(estimate.doubt))

    def estimate(
        self, variance: Tensor, noise: float, centre: Tensor = 0.0, care: float = 1.0
    ) -> Estimate:
        problem, space, last, xp = self.problem, self.space, self._last, self.space.xp
        offsets = xp.sqrt(variance) * self._draws
        if last is None:
            system = _System(problem, variance, noise, noise / problem.energy)
            spread = xp.zeros_like(self._draws)
            shape = (problem.data.shape[0], spread.shape[1])
            start = xp.zeros(shape, dtype=spread.dtype, device=space.device)
        else:
            system = _System(problem, variance, noise, last.doubt * (noise / last.noise))
            # Each coefficient starts from its last cavity, under its new prior.
            start = centre + variance / (variance + last.doubt) * (last.cavity - centre)
            before = last.variance * last.doubt / (last.variance + last.doubt)
            spread = last.errors * xp.sqrt(system.guess / (before + TINY))
        # Errors count as misfit, so they must be small beside the spare rows too.
        room = 1.0 if last is None else min(max(last.spare / system.used, LEAST_ROOM), 1.0)
        mean = system.solve(problem.data, centre, start, room * MEAN_ERROR / care)
        allowed = room * PROBE_ERROR * self._count / max(care / FINAL_CARE, 1.0)
        probes = system.solve(self._noises * -math.sqrt(noise), offsets, spread, allowed)

        doubt = self._doubt(system, probes)
        unexplained = probes.misfit / (noise * self._count)
        spare = unexplained - (problem.operator.shape[0] - problem.host.n_rows)
        self._last = Estimate(
            variance,
            noise,
            mean.values,
            mean.values + doubt * mean.scores,
            doubt,
            probes.values,
            mean.misfit,
            max(spare, LEAST_SPARE * unexplained, TINY),
            mean.reached,
        )
        return self._last

    def sharpen(self, estimate: Estimate) -> Estimate:
        if self.pooled:
            return self._unpool_outliers(estimate)
        logs = 0.0
        for _ in range(BATCHES):
            self._draw()
            estimate = self.estimate(estimate.variance, estimate.noise, care=SHARP_CARE)
            logs = logs + self.space.xp.log(estimate.doubt)
        return estimate._replace(doubt=self.space.xp.exp(logs / BATCHES))

    def _unpool_outliers(self, estimate: Estimate) -> Estimate:
        """Find columns that hide behind each other, as the coarsest wavelets can.

        These probes start from the prior, where the others start from an error that is taken to be
        small. They stop early, and so keep their error in directions that the data hardly see.
        Those rest on the independence of many small coefficients, which real signals do not have.
        """
        xp, variance, count = self.space.xp, estimate.variance, self._count
        system = _System(self.problem, variance, estimate.noise, estimate.doubt)
        offsets, noises = xp.sqrt(variance) * self._draws, self._noises * -math.sqrt(estimate.noise)
        probes = system.solve(noises, offsets, offsets, WARY_ERROR * count)
        doubt = self._doubt(system, probes)
        doubt = xp.where(doubt > WARY_MARGIN * estimate.doubt, doubt, estimate.doubt)
        left = xp.clip(self._left(system, probes), None, MOST_LEFT)
        hidden = left > (1.0 + OUTLIER / math.sqrt(count)) * doubt / (variance + doubt)
        return estimate._replace(doubt=xp.where(hidden, variance * left / (1.0 - left), doubt))

    def _left(self, system: "_System", probes: "_Solved") -> Tensor:
        """Return the share of each prior variance that is left in the probes' errors."""
        power = self.space.power(probes.values)
        return power * system.precision / self._count + (1.0 - system.active)

    def _doubt(self, system: "_System", probes: "_Solved") -> Tensor:
        """Estimate ``left / s``: they have the means ``(doubt, 1) / (variance + doubt)``."""
        problem, xp, variance, guess = self.problem, self.space.xp, system.variance, system.doubt
        left, s = self._left(system, probes), self.space.power(probes.scores) / self._count
        least = system.noise / problem.energy
        if self.pooled:
            weight = (variance + guess) * problem.reached
            doubt = self._pooled_ratio(weight * left * problem.energy, weight * s) / problem.energy
        else:
            # Probes whose noise happens to resemble a column overstate its doubt if it is active,
            # and understate it if not. That luck is known, so it is taken out.
            doubt = left / (s + (1.0 - problem.reached) / least + TINY)
            slope = least / guess * (guess - variance) / (guess + variance)
            doubt = doubt * xp.exp(slope * self._luck)
        return xp.maximum(doubt, least)

    def _pooled_ratio(self, above: Tensor, below: Tensor) -> Tensor:
        """Return the ratio of the sums over each run, shrunk as far as the runs are alike.

        If all are alike it has shape (1,), which spares much of the work that follows.
        """
        space, xp, n = self.space, self.space.xp, above.shape[0]
        padding = space.full(-n % RUN, 0.0)
        above, below = (
            xp.sum(xp.reshape(xp.concat([terms, padding]), (-1, RUN)), axis=1) + TINY
            for terms in (above, below)
        )
        total = space.total(below)
        logs = xp.log(above / below)
        logs = logs - space.total(below * logs) / total
        scatter = space.total(below * logs * logs) / total
        chance = (1 if self.problem.operator.is_complex else 2) / (RUN * self._count)
        if scatter <= CHANCE_MARGIN * chance:
            return space.full(1, space.total(above) / total)
        ratio = xp.exp(logs * (1.0 - CHANCE_MARGIN * chance / scatter))
        ratio = ratio * (space.total(above / ratio) / total)
        return xp.reshape(xp.broadcast_to(ratio[:, None], (ratio.shape[0], RUN)), (-1,))[:n]

    def cost(self, estimate: Estimate) -> float:
        problem, space, xp = self.problem, self.space, self.space.xp
        variance, least = estimate.variance, estimate.noise / problem.energy
        # With the diagonal as preconditioner, what is left to estimate is smallest.
        system = _System(problem, variance, estimate.noise, least)
        cost = self._cost_less_determinant(estimate)
        if not (k := space.total(system.active)):
            return cost
        count = min(DETERMINANT_PROBES, math.ceil(DETERMINANT_SAMPLES / k))
        shape = (count, problem.operator.shape[1])
        signs = space.put(random_signs(self._rng, shape, problem.operator.is_complex))
        white = signs * system.active / xp.sqrt(system.guess + TINY)
        solution = system.refine(white, DETERMINANT_ERROR * k * count)
        diagonal = space.total(xp.log1p(variance / least))
        return cost + diagonal + k * mean_log_eigenvalue(space, solution)


class _Solved(NamedTuple):
    """Posterior means, their scores ``A^H C^-1 (data - A centre)``, and the residual's energy."""

    values: Tensor
    scores: Tensor
    misfit: float
    reached: bool


class _System:
    """The posterior precision ``A^H A / noise + diag(1 / variance)``, on the active columns.

    Its preconditioner is a ``guess`` at the posterior variances, from a guess at the ``doubt``.
    """

    def __init__(
        self, problem: ProductProblem, variance: Tensor, noise: float, doubt: Tensor
    ) -> None:
        self._operator, self._space = problem.operator, problem.space
        self.variance, self.noise, self.doubt = variance, noise, doubt
        self.active = problem.space.mask(variance > 0)
        self.precision = self.active / (variance + TINY)
        share = variance / (variance + doubt)
        self.used, self._left = problem.space.total(share) + TINY, doubt / (variance + doubt)
        self.guess = share * doubt

    def _product(self, rows: Tensor) -> Tensor:
        image = self._operator.backward(self._operator.forward(rows) / self.noise)
        image += rows * self.precision
        return image

    def refine(self, residual: Tensor, target: float) -> Solution:
        return conjugate_gradients(
            self._space, self._product, residual, self.guess, target, MAX_STEPS
        )

    def solve(self, data: Tensor, centre: Tensor, start: Tensor, allowed: float) -> _Solved:
        """Solve until the squared error is the ``allowed`` share of the posterior variance."""
        space, operator = self._space, self._operator
        miss, move = data - operator.forward(start), start - centre
        residual, pull = operator.backward(miss / self.noise), move * self.precision
        residual -= pull
        before = space.dot(miss, miss) / self.noise + space.dot(move, pull)
        solution = self.refine(residual, allowed * self.used / 2)
        values, move = start + solution.correction, move + solution.correction
        pull = move * self.precision
        misfit = self.noise * (before - solution.fall - space.dot(move, pull))
        if misfit < CANCELLED * self.noise * before:
            miss = data - operator.forward(values)
            misfit = space.dot(miss, miss)
        # The data's side of the equation gives the scores of weak columns best, and the prior's
        # side those of strong ones.
        pull += self._left * solution.residual
        return _Solved(values, pull, misfit, solution.reached)
