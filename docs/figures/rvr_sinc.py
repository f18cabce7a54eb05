"""Draw docs/images/rvr_sinc.png: RVR's fit and error bars, inside and outside the data."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import sblkit as sbl

x, grid = np.linspace(-10, 10, 100), np.linspace(-20, 20, 800)
y = np.sinc(x / np.pi) + 0.1 * np.random.default_rng(0).standard_normal(100)
model = sbl.RVR(gamma=1 / 9).fit(x[:, None], y)
mean, std = model.predict(grid[:, None], return_std=True)

figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
axes.fill_between(grid, mean - 1.96 * std, mean + 1.96 * std, alpha=0.2, label="95% interval")
axes.plot(grid, mean, label="prediction")
axes.plot(grid, np.sinc(grid / np.pi), "k--", linewidth=1, label="true curve")
axes.plot(x, y, ".", color="0.4", markersize=4, label="data")
kept = model.relevance_
axes.plot(x[kept], y[kept], "o", color="C3", fillstyle="none", label="relevance vectors")
axes.set(xlabel="x", ylabel="y", xlim=(-20, 20))
figure.legend(loc="outside upper center", ncols=5, frameon=False, fontsize="small")
figure.savefig(Path(__file__).parents[1] / "images" / "rvr_sinc.png", dpi=100)
