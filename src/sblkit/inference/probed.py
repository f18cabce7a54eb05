"""The posterior from products alone: its mean by conjugate gradients, its variances by probes.

A probe is a simulated problem, with coefficients drawn from the prior and fresh noise. How well it
is solved shows how well the data are. Every variance follows from one number per column, its
*doubt*: the variance with which the data determine that coefficient, given the priors of the
others. With prior variance v, the posterior variance is ``v doubt / (v + doubt)``.

The probes stay fixed, so the estimates move smoothly and an iteration on them can converge.
"""

import math
from typing import NamedTuple

import numpy as np

from sblkit.linalg.arrays import Tensor, random_signs
from sblkit.linalg.iterative import TINY, Solution, conjugate_gradients, mean_log_eigenvalue
from sblkit.model.column_norms import RUN
from sblkit.model.product_problem import ProductProblem

# Each column's own doubt is found well enough to steer by with this many probes. Variances that
# are reported take this many batches of them.
OWN_PROBES, BATCHES = 12, 4

# Pooled doubts use enough probes for this many noise samples, which fix the noise within 2%.
POOLED_SAMPLES = 4096

# A column leaves the pool if its squared error is this many times too large, over the root of the
# number of probes. Its share of the prior variance is capped, or the doubt would be infinite.
OUTLIER, MOST_LEFT = 14.0, 0.9

# Squared errors allowed in a solve, as a share of the posterior variance.
MEAN_ERROR, PROBE_ERROR = 3e-3, 3e-2

# A mean that may be reported is solved this much more accurately.
FINAL_CARE = 10.0

# Beyond that, the probes are solved more accurately too. Variances that are reported take this.
SHARP_CARE = 1e4

# A solve ends after this many steps. The next one goes on from there.
MAX_STEPS = 200

# The log determinant is estimated from this many random signs, in this many probes at most.
DETERMINANT_SAMPLES, DETERMINANT_PROBES = 2**15, 16


class Estimate(NamedTuple):
    """The posterior under independent Gaussian priors.

    Attributes
    ----------
    variance : array of shape (n,)
        The prior variances.
    mean : array of shape (r, n)
    cavity : array of shape (r, n)
        What the data say of each coefficient, without its own prior.
    doubt : array of shape (n,)
        The variance of that.
    errors : array of shape (p, n)
        Draws from the posterior, less its mean.
    misfit : float
        The energy of the residual.
    spare : float
        The number of measurements that the coefficients leave unexplained.
    solved : bool
        Whether the mean reached its accuracy.
    """

    variance: Tensor
    noise: float
    mean: Tensor
    cavity: Tensor
    doubt: Tensor
    errors: Tensor
    misfit: float
    spare: float
    solved: bool


def probe_count(m: int, pooled: bool) -> int:
    """Return the number of probes for a problem of ``m`` rows."""
    return min(OWN_PROBES, max(2, math.ceil(POOLED_SAMPLES / m))) if pooled else OWN_PROBES


class Prober:
    """Finds one posterior after another, each from where the last one ended.

    Parameters
    ----------
    pooled : bool
        Whether neighbouring columns share a doubt, as they do unless columns are coherent.
    """

    def __init__(self, problem: ProductProblem, pooled: bool, rng: np.random.Generator) -> None:
        self.problem, self.pooled, self.space, self._rng = problem, pooled, problem.space, rng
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
            self._luck = space.xp.log(space.xp.clip(seen, 0.25, 4.0))

    def estimate(
        self, variance: Tensor, noise: float, centre: Tensor = 0.0, care: float = 1.0
    ) -> Estimate:
        """Return the posterior for priors with this ``centre`` and ``variance``, which may be 0.

        The squared error of the mean is divided by ``care``.
        """
        problem, space, last = self.problem, self.space, self._last
        xp, operator = space.xp, problem.operator
        system = _System(problem, variance, noise)
        doubt = noise / problem.energy if last is None else last.doubt * (noise / last.noise)
        share = variance / (variance + doubt)
        # The preconditioned residual understates the error as much as doubt exceeds the noise.
        allowance = (space.total(share * (noise / problem.energy) / doubt) + TINY) / 2

        if last is None:
            spread = xp.zeros_like(self._draws)
            shape = (problem.data.shape[0], spread.shape[1])
            start = xp.zeros(shape, dtype=spread.dtype, device=space.device)
        else:
            # Each coefficient starts from its last cavity, under its new prior.
            start = centre + variance / (variance + last.doubt) * (last.cavity - centre)
            before = last.variance * last.doubt / (last.variance + last.doubt)
            spread = last.errors / xp.sqrt(before + TINY) * xp.sqrt(share * doubt)
        mean, score, solved = system.solve(
            problem.data, centre, start, allowance * MEAN_ERROR / care
        )
        offsets = self._offsets(variance)
        noises = self._noises * -math.sqrt(noise)
        target = allowance * PROBE_ERROR * self._count / max(care / FINAL_CARE, 1.0)
        errors, scores, _ = system.solve(noises, offsets, spread, target)

        left = space.power(errors) * system.precision / self._count + (1.0 - system.active)
        doubt = self._doubt(variance, noise, doubt, left, space.power(scores) / self._count)
        misfit = space.total(space.abs2(problem.data - operator.forward(mean)))
        unexplained = space.total(space.abs2(noises - operator.forward(errors))) / noise
        spare = unexplained / self._count - (operator.shape[0] - problem.host.n_rows)
        spare = max(spare, 0.1 * unexplained / self._count, TINY)
        self._last = Estimate(
            variance, noise, mean, mean + doubt * score, doubt, errors, misfit, spare, solved
        )
        return self._last

    def polish(self, variance: Tensor, last: Estimate) -> Estimate:
        """Return the posterior to report, for priors of this ``variance`` centred on zero."""
        return (
            last
            if last.variance is variance
            else self.estimate(variance, last.noise, care=FINAL_CARE)
        )

    def sharpen(self, estimate: Estimate) -> Estimate:
        """Return a polished estimate with doubts that are fit to report."""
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

        A solve hardly moves in directions that the data do not see. So these probes start from
        the prior, where the others start from an error that is taken to be small.
        """
        xp, variance, doubt = self.space.xp, estimate.variance, estimate.doubt
        system, offsets = _System(self.problem, variance, estimate.noise), self._offsets(variance)
        target = PROBE_ERROR * self._count * self.space.total(variance / (variance + doubt)) / 2
        noises = self._noises * -math.sqrt(estimate.noise)
        errors = system.solve(noises, offsets, offsets, target / FINAL_CARE)[0]
        left = xp.clip(self.space.power(errors) * system.precision / self._count, None, MOST_LEFT)
        bar = (1.0 + OUTLIER / math.sqrt(self._count)) * doubt / (variance + doubt)
        return estimate._replace(doubt=xp.where(left > bar, variance * left / (1.0 - left), doubt))

    def _offsets(self, variance: Tensor) -> Tensor:
        return self.space.xp.sqrt(variance) * self._draws

    def _doubt(
        self, variance: Tensor, noise: float, guess: Tensor, left: Tensor, s: Tensor
    ) -> Tensor:
        """Estimate ``left / s``: they have the means ``(doubt, 1) / (variance + doubt)``."""
        problem, xp = self.problem, self.space.xp
        least = noise / problem.energy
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
        """Return the ratio of the sums over each run, shrunk as far as the runs are alike."""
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
        ratio = xp.exp(logs * max(0.0, 1.0 - 1.2 * chance / (scatter + TINY)))
        ratio = ratio * (space.total(above / ratio) / total)
        return xp.reshape(xp.broadcast_to(ratio[:, None], (ratio.shape[0], RUN)), (-1,))[:n]

    def cost(self, estimate: Estimate) -> float:
        """Estimate L, for an estimate whose priors are centred on zero."""
        problem, space, xp = self.problem, self.space, self.space.xp
        system = _System(problem, estimate.variance, estimate.noise)
        cost = self._cost_less_determinant(estimate)
        if not (k := space.total(system.active)):
            return cost
        count = min(DETERMINANT_PROBES, math.ceil(DETERMINANT_SAMPLES / k))
        shape = (count, problem.operator.shape[1])
        signs = space.put(random_signs(self._rng, shape, problem.operator.is_complex))
        white = signs * system.active / xp.sqrt(system.preconditioner + TINY)
        solution = system.refine(white, 1e-6 * k * count)
        diagonal = space.total(xp.log1p(estimate.variance * problem.energy / estimate.noise))
        return cost + diagonal + k * mean_log_eigenvalue(space, solution)

    def rough_cost(self, estimate: Estimate) -> float:
        """Approximate L without any product: each column is given half of the others' doubt."""
        xp = self.space.xp
        doubt = xp.sqrt(estimate.doubt * estimate.noise / self.problem.energy)
        determinant = self.space.total(xp.log1p(estimate.variance / doubt))
        return self._cost_less_determinant(estimate) + determinant

    def _cost_less_determinant(self, estimate: Estimate) -> float:
        size = self.space.total(self.space.power(estimate.mean) / (estimate.variance + TINY))
        noise = estimate.noise
        return self.problem.host.n_rows * math.log(noise) + estimate.misfit / noise + size


class _System:
    """The posterior precision ``A^H A / noise + diag(1 / variance)``, on the active columns."""

    def __init__(self, problem: ProductProblem, variance: Tensor, noise: float) -> None:
        self._operator, self._space, self._noise = problem.operator, problem.space, noise
        self.active = problem.space.mask(variance > 0)
        self.precision = self.active / (variance + TINY)
        self._prior_share = noise / (noise + variance * problem.energy)
        self.preconditioner = variance * self._prior_share

    def _product(self, rows: Tensor) -> Tensor:
        image = self._operator.backward(self._operator.forward(rows) / self._noise)
        image += rows * self.precision
        return image

    def refine(self, residual: Tensor, target: float) -> Solution:
        return conjugate_gradients(
            self._space, self._product, residual, self.preconditioner, target, MAX_STEPS
        )

    def solve(
        self, data: Tensor, centre: Tensor, start: Tensor, target: float
    ) -> tuple[Tensor, Tensor, bool]:
        """Return the posterior mean, the scores ``A^H C^-1 (data - A centre)``, and success."""
        residual = self._operator.backward((data - self._operator.forward(start)) / self._noise)
        residual -= (start - centre) * self.precision
        solution = self.refine(residual, target)
        mean = start + solution.correction
        # The data's side of the equation gives the scores of weak columns best, and the prior's
        # side those of strong ones.
        scores = (mean - centre) * self.precision + self._prior_share * solution.residual
        return mean, scores, solution.reached
