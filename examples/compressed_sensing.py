"""Recover a signal from a sixth of its samples, knowing only that it is a few cosines."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.fft import idct

import sblkit as sbl

rng = np.random.default_rng(0)
n, m = 600, 100

basis = idct(np.eye(n), norm="ortho", axis=0)
x = np.zeros(n)
x[[4, 11, 23, 36, 58, 85]] = [9, -12, 7, 5, -4, 3]
signal = basis @ x

kept = np.sort(rng.choice(n, m, replace=False))
y = signal[kept] + 0.1 * rng.standard_normal(m)

result = sbl.fit(basis[kept], y)
mean, std = result.predict(basis, return_std=True)
print(result.summary())
print(f"Relative error: {np.linalg.norm(mean - signal) / np.linalg.norm(signal):.1%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
sbl.plot.prediction(np.arange(n), mean, std, left, data=(kept, y))
left.set(title=f"{m} noisy samples of {n}", xlabel="sample", ylim=(-2, 2.8))
left.legend(ncols=3, loc="upper center")
sbl.plot.coefficients(result, right, truth=x)
right.set(title=f"{len(result.support)} of {n} cosines selected")

if __name__ == "__main__":
    plt.show()
