"""Discover the Lorenz equations, with error bars, from a noisy trajectory.

Differentiating noisy data would amplify the noise. So each row of the problem is the equation
averaged over a short window: the mean rate of change is the mean of the right-hand side. The
windows share no samples, which makes their errors independent, as the model assumes.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy.integrate import simpson, solve_ivp

import sblkit as sbl

STEP, WINDOW, WINDOWS, NOISE = 0.001, 41, 400, 0.05


def lorenz(_, state):
    x, y, z = state
    return 10 * (y - x), 28 * x - y - x * z, x * y - 8 / 3 * z


times = STEP * np.arange(WINDOW * WINDOWS)
path = solve_ivp(lorenz, times[[0, -1]], [-8, 7, 27], "DOP853", times, rtol=1e-9).y
measured = path + NOISE * np.random.default_rng(0).standard_normal(path.shape)
windows = dict(zip("xyz", measured.reshape(3, WINDOWS, WINDOW), strict=True))

# The candidates: all 20 monomials up to the third degree.
terms = [term for degree in range(4) for term in combinations_with_replacement("xyz", degree)]
duration, ones = STEP * (WINDOW - 1), np.ones((WINDOWS, WINDOW))
monomials = [np.prod([ones, *(windows[name] for name in term)], axis=0) for term in terms]
library = simpson(monomials, dx=STEP).T / duration

equations = {}
for name, values in windows.items():
    result = sbl.fit(library, (values[:, -1] - values[:, 0]) / duration)
    found = {"".join(terms[i]): (result.mean[i], result.margin[i]) for i in result.support}
    equations[name] = found
    sums = (f"({mean:.3f} ± {margin:.3f}) {term}" for term, (mean, margin) in found.items())
    print(f"d{name}/dt =", " + ".join(sums))
