"""Draw docs/images/doa.png: coherent sources, two of them within one beam."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import sblkit as sbl

rng, angles = np.random.default_rng(0), np.array([-3.0, 1.0, 50.0])
steering = np.exp(1j * np.pi * np.outer(np.arange(20), np.sin(np.radians(angles))))
signal, *noise = rng.standard_normal((21, 50)) + 1j * rng.standard_normal((21, 50))
Y = np.outer(steering @ [1, -0.5 - 0.6j, 0.2], signal) + 0.3 * np.array(noise)

figure, axes = plt.subplots(figsize=(7, 3), layout="constrained")
axes.plot(angles, [0.03] * 3, "k^", transform=axes.get_xaxis_transform(), label="true angles")
sbl.plot.directions(sbl.doa.ula(Y), axes).legend(loc="upper left")
figure.savefig(Path(__file__).parents[1] / "images" / "doa.png", dpi=100)
