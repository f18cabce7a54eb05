"""SBLRegressor beside scikit-learn's linear models, and RVR beside fastrvm."""

from collections.abc import Iterator
from pathlib import Path

import fastrvm
import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.linear_model import ARDRegression
from sklearn.preprocessing import PolynomialFeatures, scale

import sblkit as sbl
from benchmarks.harness import Row, timed
from benchmarks.problems import sparse_problem

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def load(data: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a real set, standardised and without constant columns."""
    folder = data / "regression"
    if name in ("riboflavin", "gasoline"):
        with np.load(folder / f"{name}.npz") as saved:
            X, y = saved["X"].astype(float), saved["y"].astype(float)
    elif name == "tecator":
        table = pd.read_csv(folder / "tecator_meats.csv")
        X, y = table.filter(regex="^x_").to_numpy(), table["fat"].to_numpy()
    else:
        table = np.loadtxt(folder / f"{name}.txt")
        X, y = table[:, :-1], table[:, -1]
    if name == "concrete":
        X = PolynomialFeatures(3).fit_transform(scale(X))
    return scale(X[:, X.std(0) > 0]), scale(y)


def rms(errors: np.ndarray) -> float:
    """Return the root mean square."""
    return float(np.sqrt(np.mean(errors**2)))


def friedman(m: int, seed: int = 0) -> Split:
    """Return training and test rows of Friedman's first function, with noise of std 1."""
    return (
        *make_friedman1(m, noise=1.0, random_state=seed),
        *make_friedman1(5000, noise=1.0, random_state=1000),
    )


def sinc(m: int, seed: int) -> Split:
    """Return Tipping's problem: even points with noise of std 0.1, and the true curve."""
    x, grid = np.linspace(-10, 10, m), np.linspace(-10, 10, 1000)
    y = np.sinc(x / np.pi) + 0.1 * np.random.default_rng(seed).standard_normal(m)
    return x[:, None], y, grid[:, None], np.sinc(grid / np.pi)


def shuffled(X: np.ndarray, y: np.ndarray, m: int, seed: int) -> Split:
    """Return m random rows, and the rest."""
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [m])
    return X[train], y[train], X[test], y[test]


def compare_machines(case: str, splits: list[Split], gamma: float) -> Row:
    """Return the median time, and the mean error and number of vectors, of both machines."""
    times, notes = [], []
    for model in (sbl.RVR(gamma=gamma), fastrvm.RVR(gamma=gamma, fit_intercept=True)):
        runs = []
        for X, y, new, truth in splits:
            seconds, _ = timed(model.fit, X, y)
            runs.append((seconds, rms(model.predict(new) - truth), model.n_relevance_))
        times.append(float(np.median([run[0] for run in runs])))
        notes.append("{1:.4g} with {2:.1f} vectors".format(*np.mean(runs, 0)))
    return Row(f"RVR, {case}", times[0], "fastrvm", times[1], f"RMSE {' against '.join(notes)}")


def at_width(gamma: float | str) -> Row:
    """Return what RVR makes of 25 draws of sinc, and how well its intervals cover noisy rows."""
    runs = []
    for seed in range(25):
        X, y, new, truth = sinc(100, seed)
        model = sbl.RVR(gamma=gamma).fit(X, y)
        mean, std = model.predict(new, return_std=True)
        fresh = truth + 0.1 * np.random.default_rng(1000 + seed).standard_normal(len(new))
        covered = np.mean(np.abs(mean - fresh) < 1.96 * std)
        runs.append((rms(mean - truth), model.n_relevance_, model.noise_variance_**0.5, covered))
    quality = "RMSE {:.3f}, {:.1f} vectors, noise std {:.3f}, 95% intervals cover {:.0%}"
    return Row(f"RVR, sinc, gamma={gamma}", quality=quality.format(*np.mean(runs, 0)))


def compare_linear(case: str, X: np.ndarray, y: np.ndarray) -> Iterator[Row]:
    """Time a fit and a prediction with error bars."""
    (ours, model), (theirs, peer) = (
        timed(m.fit, X, y) for m in (sbl.SBLRegressor(), ARDRegression())
    )
    kept = f"{len(model.support_)} features against {np.count_nonzero(peer.coef_)}"
    yield Row(f"SBLRegressor, {case}", ours, "ARDRegression", theirs, kept)
    ours, theirs = (timed(m.predict, X, return_std=True)[0] for m in (model, peer))
    yield Row(f"SBLRegressor, {case}, predict with std", ours, "ARDRegression", theirs)


def run(data: Path | None) -> Iterator[Row]:
    """Yield the comparisons."""
    for m, n, k in (50, 10, 3), (100, 256, 10), (20_000, 200, 10):
        problem = sparse_problem(m, n, k)
        yield from compare_linear(f"{m} x {n}", problem.A, problem.y)
    yield compare_machines("sinc, 100 rows", [sinc(100, seed) for seed in range(25)], 1 / 9)
    yield from map(at_width, ("evidence", "scale", 1e-12, 1, 100, 1e16))
    yield compare_machines("sinc, 200 rows", [sinc(200, seed) for seed in range(9)], 1 / 9)
    yield compare_machines("Friedman 1, 200 rows", [friedman(200, s) for s in range(5)], 1.2)
    yield compare_machines("Friedman 1, 1,000 rows", [friedman(1000)], 1.2)
    if data is None:
        return
    yield from compare_linear("riboflavin", *load(data, "riboflavin"))
    X, y = load(data, "power-plant")
    for m, count in (200, 9), (1000, 3), (4000, 3):
        splits = [shuffled(X, y, m, seed) for seed in range(count)]
        yield compare_machines(f"power-plant, {m:,} rows", splits, 0.25)
    models = sbl.RVR(gamma=0.25), fastrvm.RVR(gamma=0.25, fit_intercept=True)
    ours, theirs = (timed(model.fit(X[:1000], y[:1000]).predict, X)[0] for model in models)
    yield Row(f"RVR, power-plant, predict {len(X):,} rows", ours, "fastrvm", theirs)
