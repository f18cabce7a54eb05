"""One block and one time course, recovered with and without a learned correlation."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

import sblkit as sbl

rng = np.random.default_rng(0)


def smooth(count, length):
    return lfilter([0.3], [1, -0.95], rng.standard_normal((count, length + 100)))[:, 100:]


def compare(ax, A, x, noise, shown, correlation, groups=None):
    y = A @ x + noise * rng.standard_normal((len(A), *x.shape[1:]))
    plain, learned = (sbl.fit(A, y, groups=groups, correlation=c) for c in (None, correlation))
    mean, margin = learned.mean[shown], learned.margin[shown]
    ax.plot(plain.mean[shown], color="C1", linewidth=0.8, label="no correlation")
    ax.fill_between(range(len(mean)), mean - margin, mean + margin, alpha=0.25, linewidth=0)
    ax.plot(mean, color="C0", label="learned, with 95% band")
    ax.plot(x[shown], "k--", linewidth=1, label="truth")
    ax.set_title(f'correlation="{correlation}": learned {learned.correlation:.2f}')


figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
x = np.zeros(400)
x[40:80], x[280:320] = smooth(2, 40)
compare(left, rng.standard_normal((120, 400)), x, 2.5, slice(30, 90), "block", 40)
left.set(xlabel="coefficient, from the 30th", ylabel="x")
X = np.zeros((200, 100))
X[[7, 50, 120]] = smooth(3, 100)
compare(right, rng.standard_normal((40, 200)), X, 3.0, 7, "time")
right.set_xlabel("vector")
figure.legend(*right.get_legend_handles_labels(), loc="outside lower center", ncols=3)
figure.savefig(Path(__file__).parents[1] / "images" / "correlation.png", dpi=80)
