"""The share of noise-free problems that each method recovers. It takes a few minutes."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import linprog
from sklearn.linear_model import orthogonal_mp

import sblkit as sbl

N, ROWS, LOADS, TRIALS = 128, (32, 64, 96), np.arange(2, 10) / 10, 20


def basis_pursuit(A, y):
    parts = linprog(np.ones(2 * N), A_eq=np.hstack([A, -A]), b_eq=y).x
    return parts[:N] - parts[N:]


METHODS = {
    "default": lambda A, y: sbl.fit(A, y).mean,
    'solver="em"': lambda A, y: sbl.fit(A, y, solver="em", noise_variance=1e-10, max_iter=300).mean,
    "basis pursuit": basis_pursuit,
    "OMP": lambda A, y: orthogonal_mp(A, y, tol=1e-16),
}


def recovered(m, load, signs, seed):
    rng, k = np.random.default_rng([m, int(10 * load), seed]), round(load * m)
    A, values = rng.standard_normal((m, N)), rng.standard_normal(k)
    A /= np.linalg.norm(A, axis=0)
    x = rng.permutation(np.r_[np.sign(values) if signs else values, np.zeros(N - k)])
    errors = [np.linalg.norm(method(A, A @ x) - x) for method in METHODS.values()]
    return np.array(errors) < 1e-3 * np.linalg.norm(x)


figure, axes = plt.subplots(2, 3, figsize=(9, 5), sharex=True, sharey=True, layout="constrained")
for row, signs in zip(axes, (False, True), strict=True):
    for panel, m in zip(row, ROWS, strict=True):
        with warnings.catch_warnings(action="ignore"):
            runs = [[recovered(m, load, signs, seed) for seed in range(TRIALS)] for load in LOADS]
        for name, rate, style in zip(METHODS, np.mean(runs, 1).T, "osd^", strict=True):
            panel.plot(LOADS, rate, marker=style, markersize=4, label=name)
        panel.set_title(f"{m} x {N}, {'±1' if signs else 'Gaussian'} amplitudes", fontsize=10)
figure.supxlabel("non-zeros for each row", fontsize=10)
figure.supylabel("share recovered", fontsize=10)
axes[0, 2].legend(fontsize=8)
figure.savefig("docs/images/phase_transition.png", dpi=90)
