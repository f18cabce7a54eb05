"""EM's bound touching the cost, for one coefficient that is measured once with unit noise."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import sblkit as sbl

Y, START = 3.0, 0.35


def cost(gamma):
    return np.log(gamma + 1) + Y**2 / (gamma + 1)


gammas = np.geomspace(0.15, 40, 300)
figure, ax = plt.subplots(figsize=(7, 3.8), layout="constrained")
ax.plot(gammas, cost(gammas), "k", linewidth=2, label="cost $L$")
here = START
for step in range(3):
    posterior = sbl.posterior([[1.0]], [Y], [here], 1.0)
    moment = posterior.mean[0] ** 2 + posterior.variance[0]
    shift = cost(here) - np.log(here) - moment / here
    lowest, colour = np.log(moment) + 1 + shift, f"C{step}"
    ax.plot(gammas, np.log(gammas) + moment / gammas + shift, colour, label=f"bound at step {step}")
    ax.plot(here, cost(here), "o", color=colour)
    ax.plot([moment, moment], [lowest, cost(moment)], ":", color=colour)
    ax.plot(moment, lowest, "v", color=colour)
    here = moment
ax.set(xscale="log", xlabel=r"prior variance $\gamma$", ylim=(2.9, 8.5), xlim=gammas[[0, -1]])
ax.legend(loc="lower left")
figure.savefig(Path(__file__).parents[1] / "images" / "em_bound.png", dpi=100)
