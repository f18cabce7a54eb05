"""Draw docs/images/spectral.png: lines from uneven samples, and their forecast."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import sblkit as sbl


def truth(t):
    return 5 + 2 * np.cos(2 * np.pi * 0.31 * t) + 0.5 * np.sin(2 * np.pi * 1.27 * t)


rng = np.random.default_rng(0)
t, later = rng.uniform(0, 20, 50), np.linspace(10, 30, 1000)
y = truth(t) + 0.2 * rng.standard_normal(50)
found = sbl.spectral.lines(y, t)
mean, std = found.predict(later, return_std=True)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3), layout="constrained")
sbl.plot.lines(found, left).set_xlim(0, 3)
right.fill_between(later, mean - 1.96 * std, mean + 1.96 * std, alpha=0.3, label="95% interval")
right.plot(later, truth(later), "k", linewidth=0.7, label="true curve")
right.plot(t, y, ".", color="C3", label="samples")
right.set(xlabel="t", ylabel="y", xlim=(10, 30), ylim=(1.5, 9.5))
right.legend(loc="upper center", ncols=3, frameon=False, fontsize="small")
figure.savefig(Path(__file__).parents[1] / "images" / "spectral.png", dpi=100)
