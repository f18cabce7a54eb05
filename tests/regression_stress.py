"""Seeded random problems for `SBLRegressor`, `RVR` and `fit_many`, judged against BayesianRidge.

The test suite runs the first few. ``python tests/regression_stress.py rvr 0 500`` runs a range of
seeds; the other subjects are ``regressor`` and ``many``.
"""

import sys
import warnings

import numpy as np
from scipy import sparse
from sklearn.linear_model import BayesianRidge
from sklearn.metrics.pairwise import pairwise_kernels
from stress import DICTIONARIES, FRESH, dictionary, draw

import sblkit as sbl

# An answer is clearly worse if its squared error is this many times the peer's.
WORSE = 3.0


def _noisy(rng, clean):
    snr = rng.choice([-30, 0, 10, 20, 40, 100, np.inf])
    noise = (np.mean(np.abs(clean) ** 2) or 1.0) * 10 ** (-snr / 10)
    return clean + np.sqrt(noise) * draw(rng, clean.shape, np.iscomplexobj(clean)), noise, snr


def _linear(rng, m, n, count, is_complex=False):
    kind = rng.choice(DICTIONARIES)
    A = dictionary(rng, kind, m + FRESH, n, is_complex)
    size = np.linalg.norm(A, axis=0)
    used = (rng.random((count, n)) < rng.choice([0.0, 0.05, 0.2, 1.0])) * (size > 0)
    used = used * rng.choice([1.0, 1.0, 0.8]) ** np.arange(n) / np.where(size > 0, size, 1.0)
    Y, noise, snr = _noisy(rng, A @ (draw(rng, used.shape, is_complex) * used).T)
    return A, Y, noise, f"{m} x {n} {kind} {Y.dtype} {snr} dB"


def _size(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))


def _judge(prediction, peer, y):
    """Yield the faults of a mean and std on the fresh rows, given the peer's mean."""
    mean, std = prediction
    if not (np.isfinite(mean).all() and np.isfinite(std).all()):
        yield "a prediction is not finite"
    elif peer is not None:
        ours, theirs = (np.mean((guess - y) ** 2) for guess in (mean, peer))
        if ours > WORSE * theirs + 1e-9 * np.var(y) + 1e-24 * np.mean(y**2):
            yield f"the squared error is {ours / theirs:.3g} times that of BayesianRidge"


def regressor(rng):
    m, n = _size(rng, 2, 300), _size(rng, 1, 150)
    A, Y, _, name = _linear(rng, m, n, 1)
    y = Y[:, 0] + rng.choice([0, 100]) * Y.std()
    weights = rng.integers(1, 4, m) if rng.random() < 0.3 else None
    form = sparse.csr_array if rng.random() < 0.2 else np.asarray
    model = sbl.SBLRegressor().fit(form(A[:m]), y[:m], weights)
    peer = BayesianRidge().fit(A[:m], y[:m], weights).predict(A[m:]) if m >= 10 else None
    return name, _judge(model.predict(form(A[m:]), True), peer, y[m:])


def rvr(rng):
    """The peer is given the same kernel's columns."""
    m, d = _size(rng, 2, 300), _size(rng, 1, 12)
    kind = rng.choice(["gaussian", "gaussian", "low rank", "repeats", "binary", "zeros"])
    X = dictionary(rng, kind, m + FRESH, d, False)
    along = X @ rng.standard_normal(d)
    along /= along.std() or 1.0
    shape = rng.choice(["positive", "sin", "abs", "sign", "square", "zeros_like"])
    y, _, snr = _noisy(rng, getattr(np, shape)(rng.choice([1, 3]) * along))
    kernel = str(rng.choice(["rbf"] * 4 + ["linear", "poly", "laplacian"]))
    gamma = "evidence" if rng.random() < 0.15 else "scale"
    model = sbl.RVR(kernel, gamma=gamma, coef0=1.0).fit(X[:m], y[:m])
    K = pairwise_kernels(X, X[:m], kernel, filter_params=True, gamma=model.gamma_, coef0=1.0)
    peer = BayesianRidge().fit(K[:m], y[:m]).predict(K[m:]) if m >= 10 else None
    name = f"{m} x {d} {kind} {shape} {snr} dB {kernel} {gamma}, {model.n_relevance_} vectors"
    return name, _judge(model.predict(X[m:], True), peer, y[m:])


def many(rng):
    m, n, is_complex = _size(rng, 12, 70), _size(rng, 1, 120), rng.random() < 0.15
    A, Y, noise, name = _linear(rng, m, n, 18, is_complex)
    options = {"prior": str(rng.choice(["auto", "auto", "sparse", "flat"]))}
    options["intercept"] = bool(rng.random() < 0.3)
    if rng.random() < 0.3:
        options["noise_variance"] = noise
    results, found = sbl.fit_many(A[:m], Y[:m], **options), []
    for result, y in zip(results, Y.T, strict=True):
        if not np.isfinite([result.inclusion, result.variance, result.gamma]).all():
            found.append("a field is not finite")
        peer = None
        # What was fitted alone is covered by the stress test of `fit`.
        if options["prior"] == "auto" and not is_complex and result.n_iter == 0:
            peer = (
                BayesianRidge(fit_intercept=options["intercept"]).fit(A[:m], y[:m]).predict(A[m:])
            )
        found += _judge(result.predict(A[m:], True), peer, y[m:])
    return f"{name} {options}", found


def faults(subject, seed):
    """Return a description of one problem, and what is wrong with its fit."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        name, found = subject(np.random.default_rng(seed))
        found = list(found)
    return name, found + [str(w.message) for w in caught if "collapsed" not in str(w.message)]


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[2:4])):
        try:
            name, report = faults(globals()[sys.argv[1]], seed)
        except Exception as error:
            name, report = "", [repr(error)]
        if report:
            print(seed, name, sorted(set(report)), flush=True)
