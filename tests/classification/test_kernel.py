"""`RVC` on problems with a known answer."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from sblkit import RVC

TRAIN, TEST = (make_moons(m, noise=0.3, random_state=m) for m in (200, 2000))


def checkerboard(m):
    X = np.random.default_rng(m).uniform(0, 4, (m, 2))
    return X, np.floor(X).sum(1) % 2


def test_matches_a_support_vector_machine_with_far_fewer_vectors():
    ours, peer = RVC().fit(*TRAIN), SVC().fit(*TRAIN)
    assert ours.score(*TEST) > peer.score(*TEST) - 0.015
    assert ours.n_relevance_ < len(peer.support_) / 5


def test_probabilities_are_near_the_true_ones():
    rng = np.random.default_rng(0)
    x = rng.uniform(-4, 4, (1000, 1))
    truth = expit(3 * np.sin(1.5 * x[:, 0]))
    model = RVC(gamma=0.7).fit(x, rng.random(1000) < truth)
    assert np.abs(model.predict_proba(x)[:, 1] - truth).mean() < 0.04


@pytest.mark.parametrize("centres", [2, 5])
def test_attributes_reproduce_the_predictions(centres):
    X, y = make_blobs(200, centers=centres, cluster_std=2.0, random_state=3)
    model = RVC().fit(X, y)
    np.testing.assert_array_equal(model.relevance_vectors_, X[np.sort(model.relevance_)])
    columns = rbf_kernel(X, model.relevance_vectors_, gamma=model.gamma_)
    logits = columns @ model.dual_coef_.T + model.intercept_
    np.testing.assert_array_equal(
        model.predict(X), logits.argmax(1) if centres > 2 else logits[:, 0] > 0
    )
    assert model.score(X, y) > 0.75


def test_named_callable_and_precomputed_kernels_agree():
    (X, y), new = TRAIN, TEST[0][:200]
    expected = RVC(gamma=1).fit(X, y).predict_proba(new)
    called = RVC(lambda A, B: rbf_kernel(A, B, gamma=1.0)).fit(X, y)
    np.testing.assert_allclose(called.predict_proba(new), expected, atol=1e-6)
    given = RVC("precomputed").fit(rbf_kernel(X, gamma=1.0), y)
    np.testing.assert_allclose(
        given.predict_proba(rbf_kernel(new, X, gamma=1.0)), expected, atol=1e-6
    )


@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid", "laplacian"])
def test_other_kernels_learn(kernel):
    assert RVC(kernel).fit(*TRAIN).score(*TEST) > 0.82


def test_a_kernel_of_rank_one_needs_one_vector():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 1))
    assert RVC("linear").fit(x, x[:, 0] + rng.logistic(size=300) > 0).n_relevance_ == 1


@pytest.mark.parametrize("gamma", [1e-16, 1e-8, 1e6, 1e16])
@pytest.mark.parametrize("rare", [False, True])
def test_an_absurd_width_is_no_worse_than_guessing(gamma, rare):
    (X, y), (new, truth) = TRAIN, TEST
    if rare:
        y, truth = X[:, 0] > 1.7, new[:, 0] > 1.7
    guess = log_loss(truth, np.full(len(truth), y.mean()))
    assert log_loss(truth, RVC(gamma=gamma).fit(X, y).predict_proba(new)) < guess + 0.01


def test_detail_finer_than_the_kernel_is_found():
    assert RVC().fit(*checkerboard(500)).score(*checkerboard(2000)) > 0.8
    assert (
        RVC(gamma=0.02)
        .fit(*make_circles(200, noise=0.05, random_state=0))
        .score(*make_circles(500, noise=0.05, random_state=1))
        > 0.9
    )


def test_the_evidence_finds_a_width_far_from_the_natural_one():
    def wavy(m):
        x = np.random.default_rng(m).uniform(0, 40, (m, 1))
        return x, np.sin(x[:, 0]) > 0

    model = RVC(gamma="evidence").fit(*wavy(300))
    assert model.gamma_ > 4 * RVC().fit(*wavy(300)).gamma_
    assert model.score(*wavy(1000)) > 0.94


def test_the_evidence_does_not_choose_to_memorise_noise():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((1300, 4)), rng.random(1300) < 0.1
    model = RVC(gamma="evidence").fit(X[:300], y[:300])
    assert log_loss(y[300:], model.predict_proba(X[300:])) < log_loss(y[300:], [0.1] * 1000) + 0.015


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_few_rows_of_noise_give_no_confident_mistakes(classes, bootstrap):
    rng, losses = np.random.default_rng(0), []
    for _ in range(10):
        X, y = rng.standard_normal((540, 6)), np.arange(540) % classes
        rows = rng.integers(0, 40, 120) if bootstrap else np.arange(40)
        guess = -np.log(np.bincount(y[rows]) / len(rows)).mean()
        losses.append(log_loss(y[40:], RVC().fit(X[rows], y[rows]).predict_proba(X[40:])) - guess)
    assert np.mean(losses) < 0.15


@pytest.mark.parametrize("gamma", ["scale", 1.0])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[0], [1]], [0, 1]),
        ([[-3], [-2], [2], [3]], [0, 0, 1, 1]),
    ],
)
def test_a_handful_of_rows_is_fitted_without_much_confidence(X, y, gamma):
    model = RVC(gamma=gamma).fit(X, y)
    np.testing.assert_array_equal(model.predict(X), y)
    assert model.predict_proba(X).max() < 0.9


def test_a_narrow_kernel_that_knows_something_is_kept():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((800, 20))
    y = (X @ rng.standard_normal((20, 4)) + rng.gumbel(size=(800, 4))).argmax(1)
    assert RVC(gamma=0.15).fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.45


def test_many_rows_are_fitted_without_the_whole_kernel():
    widths = []

    def kernel(A, B):
        widths.append(len(B))
        return rbf_kernel(A, B, gamma=2.0)

    model = RVC(kernel).fit(*checkerboard(4000))
    assert max(widths) < 700
    assert model.score(*checkerboard(2000)) > 0.975
