"""Seeded random problems across the options of `fit`, many of them degenerate.

The test suite runs the first few hundred. ``python tests/stress.py 0 5000`` runs a range of seeds.
"""

import sys
import warnings

import numpy as np
import reference
from sklearn.linear_model import BayesianRidge

import sblkit as sbl

FRESH = 200

DICTIONARIES = ["gaussian"] * 4 + ["smooth", "low rank", "repeats", "binary", "scaled", "zeros"]


def draw(rng, shape, is_complex):
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if is_complex else values


def dictionary(rng, kind, m, n, is_complex):
    A = draw(rng, (m, n), is_complex)
    if kind == "smooth":
        A = np.cumsum(A, 1) + 10 ** rng.uniform(-1, 3) * A[:, :1]
    elif kind == "low rank":
        rank = rng.integers(1, max(2, n // 2))
        A = A[:, :rank] @ draw(rng, (rank, n), is_complex)
    elif kind == "repeats":
        A = A[:, rng.integers(n, size=n)]
    elif kind == "binary":
        A = (A.real > 0.7) * 1.0
    elif kind == "scaled":
        A = A * 10 ** rng.uniform(-6, 6, n)
    elif kind == "zeros":
        A = A * (rng.random(n) < 0.6) * (rng.random((m, 1)) < 0.8)
    return A


def problem(seed):
    """Return A and y with `FRESH` extra rows, the options, and a description."""
    rng = np.random.default_rng(seed)
    m, n = (int(np.exp(rng.uniform(0, np.log(120)))) for _ in range(2))
    kind, is_complex = rng.choice(DICTIONARIES), rng.random() < 0.2
    A = dictionary(rng, kind, m + FRESH, n, is_complex)
    vectors = () if rng.random() < 0.75 else (int(rng.choice([1, 3, 40])),)
    size = np.linalg.norm(A, axis=0)
    used = (rng.random(n) < rng.choice([0.0, 0.05, 0.2, 1.0])) / np.where(size > 0, size, np.inf)
    used *= rng.choice([1.0, 1.0, 0.8]) ** np.arange(n)
    clean = A @ (draw(rng, (*vectors, n), is_complex) * used).T
    snr = rng.choice([-30, 0, 10, 20, 40, 100, np.inf])
    noise = (np.mean(np.abs(clean) ** 2) or 1.0) * 10 ** (-snr / 10)
    y = clean + draw(rng, clean.shape, is_complex) * np.sqrt(noise / (1 + is_complex))
    options = {}
    if rng.random() < 0.3:
        options["noise_variance"] = noise * (np.ones(m) if noise and rng.random() < 0.3 else 1.0)
    if rng.random() < 0.2:
        labels = rng.integers(max(1, n // rng.choice([3, 12])), size=n)
        options["groups"] = np.sort(labels) if rng.random() < 0.5 else labels
    if rng.random() < 0.3 and m > 1:
        options["intercept"] = True
    if rng.random() < 0.35:
        options["prior"] = str(rng.choice(["sparse", "flat"]))
    elif rng.random() < 0.1:
        options |= {"prior": "flat", "solver": str(rng.choice(["em", "mackay", "convex"]))}
    if np.ndim(options.get("noise_variance")) == 1 and rng.random() < 0.5:
        options["noise_variance"] = np.diag(options["noise_variance"])
    if rng.random() < 0.05:
        options["init"] = rng.random(n) * 10 ** rng.uniform(-3, 3) * (rng.random(n) < 0.8)
    return A, y, options, f"{m} x {n} {kind} {y.dtype} {vectors} {snr} dB {list(options)}"


def unmet_optimality(A, y, options, result):
    """Return how far a converged flat fit is from stationary, by the dense formulas."""
    C = reference.data_covariance(A, result.gamma, result.noise_variance)
    if options.get("intercept") or np.linalg.cond(C) > 1e8:
        return 0.0
    slopes = reference.slopes(A, y, result.gamma, result.noise_variance)
    s, q = (reference.group_mean(slope, options.get("groups")) for slope in slopes)
    # The textbook rules cannot bring back a variance that starts at zero.
    movable = (s > 0) & ((result.gamma > 0) | ("solver" not in options))
    wanted = q[movable] / s[movable] - 1
    return np.abs(np.maximum(wanted, -(result.gamma * s)[movable])).max(initial=0.0)


def faults(seed):
    """Return what is wrong with the fit of one problem."""
    A, y, options, _ = problem(seed)
    m, found = len(A) - FRESH, []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = sbl.fit(A[:m], y[:m], **options)
        mean, std = result.predict(A[m:], return_std=True)
    found += [str(w.message) for w in caught if "collapsed" not in str(w.message)]
    fields = result.mean, result.variance, result.gamma, result.log_evidence, mean, std
    if not all(np.isfinite(field).all() for field in fields) or (result.variance < 0).any():
        found.append("a value is not finite, or a variance is negative")
    if not ((result.inclusion >= 0) & (result.inclusion <= 1)).all():
        found.append("an inclusion is not a probability")
    if options.get("prior") == "flat" and result.converged:
        error = unmet_optimality(A[:m], y[:m], options, result)
        if error > (0.04 if result.solver == "em" else 0.002):
            found.append(f"it claims to have converged, but q / s is off by {error:.3g}")
    fitted, spread = result.predict(A[:m], return_std=True)
    surprise = np.mean(np.abs((fitted - y[:m]).T / spread) ** 2)
    if "noise_variance" not in options and surprise > 5:
        found.append(f"the residuals are {surprise:.3g} times their predicted variance")
    if y.ndim == 1 and not np.iscomplexobj(y) and m >= 10 and "prior" not in options:
        ridge = BayesianRidge(fit_intercept=options.get("intercept", False)).fit(A[:m], y[:m])
        ours, theirs = (np.mean((guess - y[m:]) ** 2) for guess in (mean, ridge.predict(A[m:])))
        if ours > 3 * theirs + 1e-10 * np.mean(y**2):
            found.append(f"the squared error is {ours / theirs:.3g} times that of BayesianRidge")
    return found


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:3])):
        try:
            report = faults(seed)
        except Exception as error:
            report = [repr(error)]
        if report:
            print(seed, problem(seed)[3], problem(seed)[2].get("prior", ""), sorted(set(report)))
