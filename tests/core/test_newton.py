"""The working-set solver with the flat prior, and the derivatives that it rests on."""

import numpy as np
import pytest
import reference
from reference import assert_close, assert_is_optimal, case

import sblkit as sbl
from sblkit.api.operands import as_dictionary
from sblkit.api.units import standardize
from sblkit.inference.condition import condition_on


@pytest.mark.parametrize(
    ("shape", "kind", "vectors", "groups"),
    [((120, 1500), "real", None, None), ((90, 1200), "complex", 4, 3), ((400, 150), "real", 2, 1)],
)
def test_converged_means_optimal_on_every_column(shape, kind, vectors, groups):
    A, y, _, noise, _, _ = case(shape, kind, vectors)
    result = sbl.fit(A, y, noise_variance=noise, prior="flat", groups=groups)
    assert_is_optimal(result, A, y, groups)
    assert np.diff(result.history).max() < 1e-9


def test_it_converges_on_a_fine_grid_of_nearly_equal_columns():
    rng = np.random.default_rng(0)
    A = np.exp(1j * np.pi * np.outer(np.arange(12), np.linspace(-0.99, 0.99, 500)))
    Y = A[:, [100, 130, 400]] @ reference.draw(rng, (3, 30), True)
    Y += 0.3 * reference.draw(rng, Y.shape, True)
    assert_is_optimal(sbl.fit(A, Y, noise_variance=0.09, prior="flat"), A, Y)


@pytest.mark.parametrize("kind", ["real", "complex"])
@pytest.mark.parametrize("intercept", [False, True])
def test_a_noise_that_vanishes_leaves_an_exact_fit_that_no_column_would_enter(kind, intercept):
    A, y, *_ = case((40, 160), kind, seed=1)
    with pytest.warns(UserWarning, match="collapsed"):
        result = sbl.fit(A, y, prior="flat", intercept=intercept)
    assert result.converged and (np.diff(result.history) <= 0).all()
    assert_close(result.predict(A), y, 1e-6)
    if intercept:
        A = (A - A.mean(0))[1:]
    # Without noise, q / s of a column follows from how the active ones would replace it.
    shares = np.linalg.solve(A[:, result.active], A) / result.mean[result.active, None]
    assert (np.abs(shares.sum(0)) ** 2 / np.sum(np.abs(shares) ** 2, 0)).max() < 1.001


def test_orthogonal_columns_give_the_closed_form():
    rng = np.random.default_rng(0)
    A, z = np.linalg.qr(rng.standard_normal((30, 30)))[0], 2 * rng.standard_normal(30)
    result = sbl.fit(A, A @ z, noise_variance=1.0, prior="flat")
    assert_close(result.gamma, np.maximum(z**2 - 1, 0), 1e-3)


def test_a_tighter_tolerance_is_met():
    A, y, _, noise, _, _ = case((30, 80))
    result = sbl.fit(A, y, noise_variance=noise, prior="flat", tol=1e-9)
    assert_is_optimal(result, A, y, tolerance=1e-7)


@pytest.mark.parametrize("kind", ["real", "complex"])
@pytest.mark.parametrize("groups", [None, 2])
@pytest.mark.parametrize("active_columns", [4, 10])
class TestDerivatives:
    """Central differences of the cost, with fewer and with more active columns than rows."""

    STEP = 1e-4

    @pytest.fixture
    def state(self, kind, groups, active_columns):
        A, y, *_ = case((8, 14), kind, vectors=2)
        problem, _ = standardize(as_dictionary(A), y, groups=groups)
        gamma = np.random.default_rng(1).uniform(0.5, 1.5, problem.groups.count)
        gamma[active_columns // (groups or 1) :] = 0.0
        return condition_on(problem, gamma, 0.3)

    def cost(self, state, move=0.0, noise_factor=1.0):
        problem = state.problem
        A, data = problem.dictionary.columns(np.arange(14)), problem.data
        gamma = problem.groups.spread(state.full_gamma() + move)
        return reference.cost(A, data * data.shape[1] ** 0.5, gamma, state.noise * noise_factor)

    def test_gradient(self, state):
        moves = self.STEP * np.eye(state.problem.groups.count)
        rises = np.array([self.cost(state, d) - self.cost(state, -d) for d in moves])
        assert_close(state.cost, self.cost(state))
        assert_close(state.scan_s() - state.scan_q(), rises / (2 * self.STEP), 1e-6)

    def test_gradient_in_the_log_of_the_noise(self, state):
        below, above = (self.cost(state, noise_factor=np.exp(d)) for d in (-self.STEP, self.STEP))
        s, q = state.noise_slopes()
        assert_close(s - q, (above - below) / (2 * self.STEP), 1e-6)

    def test_hessian_over_active_and_candidate_groups(self, state):
        count = state.problem.groups.count
        curvature = state.curvature(np.array([count - 1, count - 2]))
        moves = self.STEP * np.eye(count)[curvature.subset.chosen]

        def bend(a, b):
            same, opposite = (self.cost(state, d) + self.cost(state, -d) for d in (a + b, a - b))
            return (same - opposite) / (4 * self.STEP**2)

        expected = np.array([[bend(a, b) for a in moves] for b in moves])
        assert_close(2 * curvature.information - curvature.fisher, expected, 1e-5)
