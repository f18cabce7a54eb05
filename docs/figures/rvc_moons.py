"""Draw docs/images/rvc_moons.png: RVC's probabilities and vectors on two overlapping classes."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

import sblkit as sbl

X, y = make_moons(200, noise=0.3, random_state=0)
model = sbl.RVC().fit(X, y)
u, v = np.meshgrid(np.linspace(-2, 3, 250), np.linspace(-1.5, 2, 175))
p = model.predict_proba(np.column_stack([u.ravel(), v.ravel()]))[:, 1].reshape(u.shape)

figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
shading = axes.contourf(u, v, p, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], cmap="RdBu", alpha=0.5)
axes.plot(*X[y == 0].T, ".", color="darkred", label="class 0")
axes.plot(*X[y == 1].T, "+", color="navy", markersize=5, label="class 1")
axes.plot(*model.relevance_vectors_.T, "ko", fillstyle="none", markersize=11, label="vectors")
figure.colorbar(shading, label="probability of class 1")
figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
figure.savefig(Path(__file__).parents[1] / "images" / "rvc_moons.png", dpi=90)
