"""Seeded random problems of every awkward shape end in finite probabilities, without a warning."""

import numpy as np
import pytest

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
