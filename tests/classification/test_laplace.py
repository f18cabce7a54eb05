"""The Laplace approximation against optimisation, finite differences and integration."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, log_softmax, softmax

from sblkit.inference.labels.background import Background, Weights
from sblkit.inference.labels.laplace import approximate
from sblkit.inference.labels.likelihood import Logistic, Softmax
from sblkit.inference.labels.logits import LogitPosterior
from sblkit.inference.labels.spread import Basis, Variances
from sblkit.model.features import DenseFeatures
from sblkit.solvers.laplace.classes import Labels, climb


def labelled(m, n, classes, seed=0, size=1.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, n))
    logits = size * X[:, :2] @ rng.standard_normal((min(n, 2), classes))
    labels = (logits + rng.gumbel(size=(m, classes))).argmax(1)
    return X, np.eye(classes)[labels] * rng.integers(1, 4, (m, 1))


class Reference:
    """The same model, written out. Parameters are the coefficients, then the free intercepts."""

    def __init__(self, X, counts, gamma, intercept):
        n, classes = X.shape[1], counts.shape[1]
        self.X, self.counts, self.gamma = X, counts, gamma
        self.owner = np.ones(n, int) if classes == 2 else np.arange(n) * classes // n
        self.size = n + intercept * (classes - 1)
        if classes == 2:
            likelihood = Logistic(DenseFeatures(X, np.zeros(n), np.ones(n)), counts, intercept)
        else:
            likelihood = Softmax(X, self.owner, counts, intercept)
        self.fit = approximate(likelihood, np.arange(n), gamma, 1e-14)
        self.posterior = LogitPosterior.of(self.fit, np.arange(n), self.owner - (classes == 2))

    def logits(self, parameters, X):
        n, classes = len(self.gamma), self.counts.shape[1]
        logits = (X * parameters[..., None, :n]) @ np.eye(classes)[self.owner]
        if self.size > n:
            logits[..., 1:] += parameters[..., None, n:]
        return logits

    def objective(self, parameters):
        loss = -(self.counts * log_softmax(self.logits(parameters, self.X), -1)).sum((-1, -2))
        return loss + (parameters[..., : len(self.gamma)] ** 2 / self.gamma).sum(-1) / 2

    def mode_and_hessian(self):
        mode = minimize(self.objective, np.zeros(self.size), tol=1e-9, jac="3-point").x

        def slope(at):
            return (
                approx_fprime(at, self.objective, 1e-4) + approx_fprime(at, self.objective, -1e-4)
            ) / 2

        return mode, (approx_fprime(mode, slope, 1e-4) + approx_fprime(mode, slope, -1e-4)) / 2


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("m", "n", "classes"), [(40, 5, 2), (6, 9, 2), (60, 7, 3)])
def test_mode_covariance_and_evidence_match_the_definition(m, n, classes, intercept):
    reference = Reference(*labelled(m, n, classes), np.linspace(0.3, 3.0, n), intercept)
    mode, hessian = reference.mode_and_hessian()
    log_determinant = np.linalg.slogdet(hessian)[1] + np.log(reference.gamma).sum()
    assert reference.fit.cost == pytest.approx(
        reference.objective(mode) + log_determinant / 2, 1e-5
    )
    np.testing.assert_allclose(reference.fit.state.mean[:, 0], mode[:n], atol=1e-5)
    root = reference.posterior.root
    root = root[:, root.any(0)]
    np.testing.assert_allclose(root.T @ root, np.linalg.inv(hessian), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_mean_and_probabilities_match_the_exact_posterior(classes):
    reference = Reference(*labelled(25, 3, classes, size=2.0), np.full(3, 4.0), True)
    mode, hessian = reference.mode_and_hessian()
    rng = np.random.default_rng(0)
    white = rng.standard_normal((40_000, len(mode)))
    draws = mode + 1.4 * white @ np.linalg.cholesky(np.linalg.inv(hessian)).T
    weights = softmax((white**2).sum(1) / 2 - reference.objective(draws))
    mean = (weights @ draws)[:3]
    assert np.linalg.norm(reference.posterior.mean - mean) < 0.3 * np.linalg.norm(mode[:3] - mean)

    new = 2 * rng.standard_normal((20, 3))
    exact = np.einsum("s,spc->pc", weights, softmax(reference.logits(draws, new), -1))
    logits = reference.posterior.moderated(new)
    ours = expit(logits * [-1, 1]) if classes == 2 else softmax(logits, 1)
    plain = softmax(reference.logits(mode, new), 1)
    assert np.abs(ours - exact).max() < 0.05
    assert np.abs(ours - exact).mean() < np.abs(plain - exact).mean()


def test_a_class_far_behind_keeps_a_chance_if_its_logit_is_in_doubt():
    none, mean, std = np.zeros(0, int), np.array([0.0, -1.0, -30.0]), np.array([0.1, 0.1, 20.0])
    posterior = LogitPosterior(none, none, np.zeros(0), mean, np.diag(std))
    exact = softmax(mean + std * np.random.default_rng(0).standard_normal((40_000, 3)), 1).mean(0)
    np.testing.assert_allclose(softmax(posterior.moderated(np.zeros((1, 0)))[0]), exact, atol=0.01)


@pytest.mark.parametrize(("mean", "std"), [(-2, 1), (-12, 1), (-12, 3), (-60, 10), (-60, 40)])
def test_small_probabilities_have_the_right_order(mean, std):
    none, z = np.zeros(0, int), np.linspace(-15, 15, 30_001)
    posterior = LogitPosterior(none, none, np.zeros(0), np.r_[mean], np.eye(1) * std)
    exact = softmax(-z * z / 2) @ expit(mean + std * z)
    ours = expit(posterior.moderated(np.zeros((1, 0)))).item()
    assert np.log(ours) == pytest.approx(np.log(exact), rel=0.15)


@pytest.mark.parametrize("seed", range(4))
def test_the_flat_prior_reaches_tippings_fixed_point(seed):
    X, counts = labelled(150, 20, 2, seed)
    labels = Labels(counts, True, 1e-12, 200)
    outcome = climb(*labels.begin(DenseFeatures(X, np.zeros(20), np.ones(20))), labels)
    fit, totals = outcome.step.fit, counts.sum(1)
    logit, gamma = fit.point.logits[:, 0], fit.state.full_gamma()
    precision = totals * expit(logit) * expit(-logit)
    target = logit + (counts[:, 1] - totals * expit(logit)) / precision
    inverse = np.linalg.inv(np.diag(1 / precision) + X * gamma @ X.T + 1e7)
    theta = (X.T @ inverse @ target) ** 2 / np.diag(X.T @ inverse @ X)
    assert outcome.complaint is None
    np.testing.assert_allclose(theta[gamma > 0], 1.0, atol=0.02)
    assert theta[gamma == 0].max() < 1.02


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("m", "n", "classes", "error"),
    [
        (40, 9, 2, 1e-3),
        (15, 40, 2, 1e-3),
        (400, 200, 2, 0.03),
        (200, 400, 2, 0.03),
        (90, 9, 4, 0.03),
    ],
)
def test_a_background_matches_the_approximation_that_factors_all(m, n, classes, error, intercept):
    (X, counts), c = labelled(m, n, classes), 1 if classes == 2 else classes
    features, variances = (
        DenseFeatures(X, np.zeros(n), np.ones(n)),
        Variances(2 / n, np.zeros((n, c))),
    )
    variances.extra[0, 0] = 1.0
    if c == 1:
        likelihood = Logistic(features, counts, intercept)
    else:
        likelihood = Softmax(np.tile(X, c), np.arange(c).repeat(n), counts, intercept)
    exact = approximate(likelihood, np.arange(n * c), variances.total().ravel("F"), 1e-9)
    start = Weights(np.zeros((n, c)), np.zeros(c), np.zeros((m, c)))
    fit = Background.near(start, Basis.leading(features), likelihood, variances)
    mode = fit.weights.coefficients.ravel("F")
    assert np.linalg.norm(mode - exact.state.mean[:, 0]) < 0.02 * np.linalg.norm(mode)
    of_intercepts = likelihood.empty_log_determinant - exact.expansion.log_determinant
    assert fit.cost == pytest.approx(exact.cost + of_intercepts / 2, error)
    if c == 1:
        variance = exact.state.gamma * exact.state.shares()[1]
        assert fit.posterior().variance()[1:].mean() == pytest.approx(
            variance[1:].mean(), 5 * error
        )
