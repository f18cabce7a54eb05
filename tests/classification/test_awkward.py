"""Seeded random problems of every awkward shape end in finite probabilities, without a warning."""

import numpy as np
import pytest
from scipy import sparse

from sblkit import RVC, SBLClassifier


def awkward(seed):
    rng = np.random.default_rng(seed)
    m, n = rng.choice([2, 3, 5, 12, 40, 120]), rng.choice([1, 2, 7, 60])
    classes = min(m, rng.choice([2, 2, 3, 6]))
    X = rng.standard_normal((m, n))
    if rng.random() < 0.3:
        X = X[:, :1] + X * 10.0 ** rng.integers(-12, 0)
    if rng.random() < 0.2:
        X = rng.choice([np.round, np.sign, lambda X: X**9])(X)
    logits = X[:, :3] @ rng.standard_normal((min(n, 3), classes)) * rng.choice([0, 1, 5, 1e6])
    y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    y[:2] = 0, 1
    X = X * 10.0 ** rng.integers(-20, 20, rng.choice([1, n]))
    weights = rng.choice([1, 1e4]) * 10 ** rng.uniform(-3, 3, m) if rng.random() < 0.25 else None
    intercept = bool(rng.random() < 0.8)
    if seed % 2:
        model = SBLClassifier(prior=rng.choice(["auto", "sparse", "flat"]), fit_intercept=intercept)
    else:
        kernel = rng.choice(["rbf", "rbf", "rbf", "linear", "poly", "laplacian"])
        gamma = 10.0 ** rng.integers(-9, 5) / (X.var(0).sum() or 1.0)
        model = RVC(kernel, gamma=gamma if kernel == "rbf" else "scale", fit_intercept=intercept)
    return model, X, y, weights


@pytest.mark.parametrize("seed", range(80))
def test_awkward_problem(seed):
    model, X, y, weights = awkward(seed)
    p = model.fit(X, y, weights).predict_proba(X)
    np.testing.assert_allclose(p.sum(1), 1.0)
    assert np.isfinite([model.log_evidence_, *model.intercept_]).all()
    counts = np.bincount(y, weights)[model.classes_]
    guess = counts / counts.sum() if model.fit_intercept else np.full(len(counts), 1 / len(counts))
    own = model.classes_.searchsorted(y)
    loss = -np.average(model.predict_log_proba(X)[np.arange(len(y)), own], weights=weights)
    assert loss < 0.1 - np.average(np.log(guess[own]), weights=weights)


@pytest.mark.parametrize("prior", ["auto", "sparse", "flat"])
@pytest.mark.parametrize(("m", "n", "classes"), [(12, 2, 8), (12, 7, 8), (25, 200, 2), (60, 30, 4)])
def test_few_rows_predict_no_worse_than_the_shares_of_the_classes(prior, m, n, classes):
    rng, excess = np.random.default_rng([m, n]), []
    for size in (0, 1, 5) * 4:
        X = rng.standard_normal((m + 300, n))
        logits = size * X @ rng.standard_normal((n, classes)) / np.sqrt(n)
        y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
        model = SBLClassifier(prior=prior).fit(X[:m], y[:m])
        new = m + np.flatnonzero(np.isin(y[m:], model.classes_))
        ours = model.predict_log_proba(X[new])[
            np.arange(len(new)), model.classes_.searchsorted(y[new])
        ]
        excess.append(np.mean(np.log(np.bincount(y[:m])[y[new]] / m) - ours))
    assert max(excess) < 0.4
    assert np.mean(excess) < 0.1


def test_a_constant_sparse_column_has_no_negative_variance():
    X = np.column_stack([np.full(30, 7.7), np.arange(30)])
    model = RVC("laplacian").fit(sparse.csr_array(X), X[:, 1] > 14)
    assert model.gamma_ == pytest.approx(1 / X[:, 1].std())


@pytest.mark.parametrize("seed", range(6))
def test_rows_far_out_in_heavy_tails_are_not_confidently_wrong(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((1000, 3)) ** 9
    y = (X @ rng.standard_normal((3, 3))).argmax(1)
    log_p = SBLClassifier().fit(X[:150], y[:150]).predict_log_proba(X[150:])
    assert -log_p[np.arange(850), y[150:]].mean() < np.log(3)
