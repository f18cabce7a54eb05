"""EM, MacKay's rule and the convex bound follow their formulas exactly."""

import numpy as np
import pytest
import reference
from reference import assert_close, case

import sblkit as sbl

SHAPES = [(14, 24), (40, 12)]


def steps(count, A, y, **options):
    with pytest.warns(sbl.ConvergenceWarning):
        return sbl.fit(A, y, max_iter=count, tol=0, **options)


def next_gamma(solver, A, y, gamma, noise, groups=None):
    if solver == "em":
        return reference.group_mean(reference.second_moment(A, y, gamma, noise), groups)
    s, q = (reference.group_mean(v, groups) for v in reference.slopes(A, y, gamma, noise))
    return gamma * (q / s) ** {"mackay": 1.0, "convex": 0.5}[solver]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("solver", ["em", "mackay", "convex"])
@pytest.mark.parametrize(
    "form", [{}, {"kind": "complex", "vectors": 3, "groups": "labels", "noise": "matrix"}]
)
def test_each_iteration_is_one_step_of_the_rule_from_init(shape, solver, form):
    A, y, _, noise, groups, gamma = case(shape, **form)
    result = steps(5, A, y, noise_variance=noise, solver=solver, groups=groups, init=gamma)
    costs = [reference.cost(A, y, gamma, noise)]
    for _ in range(5):
        gamma = next_gamma(solver, A, y, gamma, noise, groups)
        costs.append(reference.cost(A, y, gamma, noise))
    assert_close(result.gamma, gamma)
    assert_close(result.history, np.array(costs))
    assert (result.n_iter, result.solver, result.prior) == (5, solver, "flat")


@pytest.mark.parametrize("shape", SHAPES)
def test_em_learns_the_noise_by_its_own_step(shape):
    A, y, _, noise, _, gamma = case(shape)
    result = steps(1, A, y, solver="em", init=sbl.posterior(A, y, gamma, noise))
    mean, covariance = reference.posterior(A, y, gamma, noise)
    used = np.sum(1 - covariance.diagonal() / gamma)
    assert_close(result.noise_variance, (np.sum((y - A @ mean) ** 2) + noise * used) / len(y))
    assert_close(result.gamma, next_gamma("em", A, y, gamma, noise))


def test_a_zero_in_init_stays_zero():
    A, y, _, noise, _, gamma = case()
    gamma[::2] = 0.0
    result = steps(3, A, y, noise_variance=noise, solver="em", init=gamma)
    assert list(result.gamma > 0) == list(gamma > 0)


class TestMajoriser:
    """Jensen's bound on the cost, built from the package's posterior at one gamma."""

    A, y, _, noise, _, gamma = case()

    def bound(self, gamma):
        A, y, noise, (m, n) = self.A, self.y, self.noise, self.A.shape
        at = sbl.posterior(A, y, self.gamma, noise)
        misfit = np.sum((y - A @ at.mean) ** 2) + np.trace(A @ at.covariance() @ A.T)
        likelihood = m * np.log(noise) + misfit / noise
        prior = np.sum(np.log(gamma) + (at.mean**2 + at.variance) / gamma)
        return likelihood + prior - np.linalg.slogdet(at.covariance())[1] - n

    def cost(self, gamma):
        return sbl.posterior(self.A, self.y, gamma, self.noise).history[0]

    def around(self, gamma):
        rng = np.random.default_rng(0)
        spreads = np.geomspace(1e-3, 3.0, 30)
        return [gamma * np.exp(spread * rng.standard_normal(len(gamma))) for spread in spreads]

    def test_it_lies_above_the_cost(self):
        assert all(self.bound(gamma) > self.cost(gamma) for gamma in self.around(self.gamma))

    def test_it_touches_the_cost(self):
        assert self.bound(self.gamma) == pytest.approx(self.cost(self.gamma), rel=1e-10)

    def test_the_em_step_minimises_it(self):
        best = steps(1, self.A, self.y, noise_variance=self.noise, solver="em", init=self.gamma)
        assert self.bound(best.gamma) < min(map(self.bound, self.around(best.gamma)))


@pytest.mark.parametrize("solver", ["em", "convex"])
@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_the_cost_never_rises(solver, known, seed):
    kind, groups = ["real", "complex"][seed % 2], [None, None, 3][seed // 2]
    A, y, _, noise, _, _ = case(SHAPES[seed // 3], kind, seed=seed)
    result = steps(40, A, y, noise_variance=noise if known else None, solver=solver, groups=groups)
    assert np.diff(result.history).max() < 1e-10
    assert result.history[-1] < result.history[0]


@pytest.mark.parametrize("solver", ["em", "mackay", "convex"])
@pytest.mark.parametrize("noise", [0.05, None])
def test_the_rules_converge_to_newtons_optimum(solver, noise):
    A, y, x, *_ = case((60, 12))
    result = sbl.fit(A, y, noise_variance=noise, solver=solver)
    best = sbl.fit(A, y, noise_variance=noise, prior="flat")
    assert result.converged
    assert -1e-6 < result.history[-1] - best.history[-1] < 0.2
    assert_close(result.mean, best.mean, 1e-2)
    assert set(np.flatnonzero(x)) <= set(result.support) < set(range(12))
