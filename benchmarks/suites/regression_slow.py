"""SBLRegressor's cross-validated error on real data, and RVR on 100,000 rows."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import ARDRegression, BayesianRidge, LassoCV
from sklearn.model_selection import KFold

import sblkit as sbl
from benchmarks.harness import Row, peak_memory
from benchmarks.suites.regression import friedman, load, rms

SETS = ("riboflavin", "gasoline", "tecator", "concrete")


def cross_validate(model: Any, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the pooled error of five folds, and the coverage of 95% intervals if it has any."""
    mean, std = np.zeros((2, len(y)))
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        with warnings.catch_warnings(action="ignore"):
            fitted = clone(model).fit(X[train], y[train])
        if isinstance(model, LassoCV):
            mean[test] = fitted.predict(X[test])
        else:
            mean[test], std[test] = fitted.predict(X[test], return_std=True)
    return rms(mean - y), float(np.mean(np.abs(mean - y) < 1.96 * std))


def real_sets(data: Path) -> Iterator[Row]:
    """Compare the error with that of the best of three peers."""
    ratios = []
    for name in SETS:
        X, y = load(data, name)
        peers = [BayesianRidge(), LassoCV(alphas=30)]
        # On riboflavin ARDRegression takes minutes, for the highest error of the three.
        peers += [] if name == "riboflavin" else [ARDRegression()]
        error, coverage = cross_validate(sbl.SBLRegressor(), X, y)
        best, peer = min((cross_validate(peer, X, y)[0], type(peer).__name__) for peer in peers)
        ratios.append(error / best)
        quality = f"RMSE {error:.3f} against {best:.3f}; 95% intervals cover {coverage:.0%}"
        yield Row(f"SBLRegressor, {name}, five folds", peer=peer, quality=quality)
    quality = f"RMSE {np.exp(np.mean(np.log(ratios))):.3f} times the peer's"
    yield Row("SBLRegressor, geometric mean", peer="the best on each set", quality=quality)


def run(data: Path | None) -> Iterator[Row]:
    """Yield the comparisons."""
    if data is not None:
        yield from real_sets(data)
    for m in 4000, 100_000:
        X, y, new, truth = friedman(m)
        model, begun = sbl.RVR(), time.perf_counter()
        memory = peak_memory(model.fit, X, y)
        seconds, error = time.perf_counter() - begun, rms(model.predict(new) - truth)
        quality = f"RMSE {error:.3f} (noise 1), {model.n_relevance_} vectors, {memory / 1e6:.0f} MB"
        yield Row(f"RVR, Friedman 1, {m:,} rows", seconds, quality=quality)
