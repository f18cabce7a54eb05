"""RVC beside fastrvm, and SBLClassifier beside cross-validated logistic regression."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastrvm
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import datasets
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

import sblkit as sbl
from benchmarks.harness import Row, timed

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

# The RBF gamma for each set of Tipping's table.
WIDTHS = {
    "Ripley": 4.0,
    "Pima": 0.01,
    "banana": 1.0,
    "titanic": 0.25,
    "waveform": 0.03,
    "image": 0.1,
}


def standardized(X: np.ndarray, y: np.ndarray, new: np.ndarray, truth: np.ndarray) -> Split:
    """Return a split in the units of its training rows."""
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), y, scaler.transform(new), truth


def cut(X: np.ndarray, y: np.ndarray, m: int, seed: int = 0) -> Split:
    """Return m random rows, and the rest."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [m])
    return X[train], y[train], X[test], y[test]


def published_splits(data: Path, name: str) -> list[Split]:
    """Return the splits on which Tipping's table is measured."""
    folder = data / "classification"
    if name in ("Ripley", "Pima"):
        stem = "synth" if name == "Ripley" else name
        tables = (pd.read_csv(folder / f"{stem}.{part}.csv", index_col=0) for part in ("tr", "te"))
        X, y, new, truth = (
            a for t in tables for a in (t.iloc[:, :-1].values, t.iloc[:, -1].to_numpy())
        )
        if name == "Pima":
            return [standardized(X, y == "Yes", new, truth == "Yes")]
        return [(*cut(X, y, 100, seed)[:2], new, truth) for seed in range(10)]
    with np.load(folder / f"raetsch_{name}.npz") as saved:
        X, y = saved["X"], saved["y"]
        return [
            (X[a], y[a], X[b], y[b]) for a, b in zip(saved["train"], saved["test"], strict=True)
        ]


def resized(data: Path, name: str, m: int, count: int) -> list[Split]:
    """Return ``count`` new splits of a published set, with m training rows."""
    X, y, new, truth = published_splits(data, name)[0]
    return [cut(np.vstack([X, new]), np.append(y, truth), m, seed) for seed in range(count)]


def measure(model: Any, splits: list[Split]) -> tuple[float, str]:
    """Return the median time of a fit, and the mean quality."""
    runs = []
    for X, y, new, truth in splits:
        seconds, _ = timed(model.fit, X, y)
        size = len(getattr(model, "relevance_", getattr(model, "support_", range(X.shape[1]))))
        error, loss = (
            np.mean(model.predict(new) != truth),
            log_loss(truth, model.predict_proba(new)),
        )
        runs.append((seconds, error, loss, size))
    _, error, loss, size = np.mean(runs, 0)
    seconds = float(np.median([run[0] for run in runs]))
    return seconds, f"error {error:.1%}, log loss {loss:.3f}, {size:.1f} kept"


def compare(case: str, splits: list[Split], model: Any, name: str, peer: Any) -> Row:
    """Return both models' figures on the same splits."""
    (ours, good), (theirs, other) = measure(model, splits), measure(peer, splits)
    return Row(case, ours, name, theirs, f"{good}; peer: {other}")


def machines(case: str, splits: list[Split], gamma: float) -> Row:
    """Compare the two relevance vector machines."""
    peer = fastrvm.RVC(gamma=gamma, fit_intercept=True)
    return compare(f"RVC, {case}", splits, sbl.RVC(gamma=gamma), "fastrvm", peer)


def alone(case: str, splits: list[Split], model: Any) -> Row:
    """Return the figures of a model that has no peer."""
    seconds, quality = measure(model, splits)
    return Row(case, seconds, quality=quality)


def planted(m: int, n: int, k: int, seed: int) -> Split:
    """Return Gaussian rows whose labels depend on k features."""
    rng = np.random.default_rng([seed, m, n])
    X = rng.standard_normal((m + 2000, n))
    return cut(X, 2 * X[:, :k].sum(1) + rng.logistic(size=len(X)) > 0, m)


def spread_out(m: int, n: int, classes: int, share: float = 1.0) -> Split:
    """Return Gaussian rows whose labels depend on a ``share`` of the features, for each class."""
    rng = np.random.default_rng([m, n, classes])
    X = rng.standard_normal((m + 2000, n))
    weights = rng.standard_normal((n, classes)) * (rng.random((n, classes)) < share)
    logits = 3 * X @ weights / np.sqrt(share * n)
    return cut(X, (logits + rng.gumbel(size=logits.shape)).argmax(1), m)


def texts(m: int, n: int) -> Split:
    """Return sparse counts of 60 words a row, by Zipf's law; a tenth differ between two classes."""
    rng = np.random.default_rng([m, n])
    y, tilt = rng.integers(0, 2, m + 2000), rng.standard_normal((2, n)) * (rng.random((2, n)) < 0.1)
    shares = (np.exp(tilt) / np.arange(1, n + 1)).cumsum(1)
    words = np.ravel([shares[own].searchsorted(shares[own, -1] * rng.random(60)) for own in y])
    rows = np.arange(len(y)).repeat(60)
    return cut(sparse.csr_array((np.ones(len(rows)), (rows, words)), (len(y), n)), y, m)


def linear_rows() -> Iterator[Row]:
    """Compare the linear classifiers."""
    cases = {
        f"{m} x {n}, {k} true features": [planted(m, n, k, seed) for seed in range(3)]
        for m, n, k in [(40, 200, 0), (200, 1000, 8), (2000, 200, 20)]
    }
    for name in "iris", "wine", "breast_cancer", "digits":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        seeds = range(3 if name == "digits" else 10)
        cases[name.replace("_", " ")] = [
            standardized(*cut(X, y, 2 * len(y) // 3, s)) for s in seeds
        ]
    for m, n, classes in (2000, 100, 20), (2000, 500, 2), (200, 500, 4), (10_000, 100, 10):
        cases[f"{m} x {n}, {classes} classes, every feature counts"] = [spread_out(m, n, classes)]
    cases["10000 x 100, 10 classes, a tenth count"] = [spread_out(10_000, 100, 10, 0.1)]
    cases["sparse word counts, 5000 x 30,000"] = [texts(5000, 30_000)]
    peer = LogisticRegressionCV(scoring="neg_log_loss")
    for case, splits in cases.items():
        yield compare(
            f"SBLClassifier, {case}", splits, sbl.SBLClassifier(), "LogisticRegressionCV", peer
        )


def run(data: Path | None) -> Iterator[Row]:
    """Yield the rows; those on published sets need ``data``."""
    yield from linear_rows()
    X, y = datasets.make_moons(25_000, noise=0.3, random_state=0)
    for m, count in (30, 9), (60, 9), (200, 3), (1000, 3):
        yield machines(f"two moons, {m} rows", [cut(X, y, m, seed) for seed in range(count)], 1.0)
    yield alone("RVC, two moons, 20,000 rows", [cut(X, y, 20_000)], sbl.RVC(gamma=1.0))
    models = sbl.RVC(gamma=1.0), fastrvm.RVC(gamma=1.0, fit_intercept=True)
    ours, theirs = (timed(model.fit(X[:200], y[:200]).predict_proba, X)[0] for model in models)
    yield Row(
        "RVC, probabilities of 25,000 rows", ours, "fastrvm", theirs, "the peer's are not moderated"
    )
    X, y = datasets.load_iris(return_X_y=True)
    yield machines("iris, 3 classes, 100 rows", [cut(X, y, 100, seed) for seed in range(5)], 0.25)
    X, y = datasets.load_digits(return_X_y=True)
    yield machines("digits, 10 classes, 400 rows", [cut(X, y, 400)], 1e-3)
    if data is None:
        return
    for name, gamma in WIDTHS.items():
        splits = published_splits(data, name)
        if name == "image":
            yield alone("RVC, image, 10 splits", splits, sbl.RVC(gamma=gamma))
        else:
            yield machines(f"{name}, {len(splits[0][1])} rows", splits, gamma)
    for name, m, count in (
        ("banana", 200, 5),
        ("banana", 1000, 3),
        ("banana", 1500, 1),
        ("waveform", 1000, 1),
    ):
        yield machines(f"{name}, {m} rows", resized(data, name, m, count), WIDTHS[name])
