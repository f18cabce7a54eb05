"""How often intervals cover fresh data, and how often included coefficients are non-zero."""

import matplotlib.pyplot as plt
import numpy as np

import sblkit as sbl

SHAPES, LEVELS, TRIALS, FRESH = (
    [(40, 200, 3), (100, 256, 10), (100, 256, 30), (200, 50, 5)],
    (0, 10, 20, 30, 40),
    200,
    100,
)
EDGES = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]


def trial(m, n, k, snr, seed):
    rng = np.random.default_rng([m, k, snr, seed])
    A = rng.standard_normal((m + FRESH, n))
    x = rng.permutation(np.r_[rng.standard_normal(k), np.zeros(n - k)])
    y = A @ x + np.linalg.norm(x) * 10 ** (-snr / 20) * rng.standard_normal(m + FRESH)
    result = sbl.fit(A[:m], y[:m])
    mean, std = result.predict(A[m:], return_std=True)
    return np.mean(np.abs(mean - y[m:]) < 1.96 * std), result.inclusion, x != 0


figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for m, n, k in SHAPES:
    runs = [trial(m, n, k, snr, seed) for snr in LEVELS for seed in range(TRIALS)]
    covered, inclusion, present = (np.ravel(field) for field in zip(*runs, strict=True))
    left.plot(LEVELS, covered.reshape(-1, TRIALS).mean(1), "o-", label=f"{m} x {n}, {k} non-zeros")
    bins = np.digitize(inclusion, EDGES)
    right.plot(*(np.bincount(bins, v) / np.bincount(bins) for v in (inclusion, present)), "o-")
left.axhline(0.95, color="gray", linestyle=":")
left.set(xlabel="SNR (dB)", ylabel="coverage of 95% intervals", ylim=(0.85, 1.0))
left.legend(fontsize=8, loc="lower right")
right.fill_between([0, 1], [-0.1, 0.9], [0.1, 1.1], color="0.9")
right.set(xlabel="inclusion", ylabel="share that are non-zero", xlim=(0, 1), ylim=(0, 1))
figure.savefig("docs/images/calibration.png", dpi=90)
