import io
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import sblkit as sbl

rng = np.random.default_rng(0)
A = rng.standard_normal((30, 40))
y = 2 * A[:, 4] - A[:, 9] + 0.1 * rng.standard_normal(30)


@pytest.fixture
def ax():
    figure = Figure(dpi=30)
    yield figure.subplots()
    figure.savefig(io.BytesIO())  # Markup is parsed only when the figure is drawn.


def estimates(ax):
    """Return the points of the error-bar plot, and the ends of its first set of bars."""
    points, _, bars = ax.containers[0].lines
    return points.get_xydata(), np.array(bars[0].get_segments())


def test_coefficients_by_index(ax):
    result = sbl.fit(A, y)
    assert sbl.plot.coefficients(result, ax, truth=np.eye(40)[4]) is ax
    points, bars = estimates(ax)
    mean, half = result.mean[[4, 9]], 1.96 * result.variance[[4, 9]] ** 0.5
    assert_allclose(points, np.c_[[4, 9], mean])
    assert_allclose(bars[..., 1], np.c_[mean - half, mean + half], rtol=1e-5)


def test_names_and_labels_are_not_markup(ax):
    names = tuple(rf"$\oops{j}$" for j in range(40))
    result = replace(sbl.posterior(A, y, np.ones(40), 0.01), names=names)
    sbl.plot.coefficients(result, ax)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert len(labels) == 30 and names[4] in labels and "30 clearest of 40" in ax.get_title()
    other = sbl.plot.convergence(result, ax.figure.add_subplot(), label=r"_$\oops$")
    assert other.get_legend().get_texts()[0].get_text() == r"_$\oops$"


def test_many_complex_vectors_are_drawn_by_their_rms(ax):
    result = sbl.fit(A, np.outer(y, [1j, 2]), noise_variance=0.05)
    points, _ = estimates(sbl.plot.coefficients(result, ax))
    assert_allclose(points[:, 1], np.mean(abs(result.mean[result.support]) ** 2, axis=1) ** 0.5)


@pytest.mark.parametrize("names", [None, tuple(map(str, range(40)))])
def test_an_empty_result(ax, names):
    sbl.plot.coefficients(replace(sbl.fit(A, 0 * y), names=names), ax)
    assert "no terms" in ax.get_title()


def test_convergence_makes_its_own_axes():
    plt.switch_backend("agg")
    result = sbl.fit(A, y)
    ax = sbl.plot.convergence(result)
    plt.close(ax.figure)
    assert_allclose(ax.lines[0].get_ydata(), result.history)


def test_prediction_sorts_its_points(ax):
    sbl.plot.prediction([[2], [0], [1]], [5, 3, 4], [1, 1, 1], ax, data=([0], [3]))
    assert ax.lines[0].get_xydata().tolist() == [[0, 3], [1, 4], [2, 5]]
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [3 - 1.96, 5 + 1.96], atol=1e-4)
    with pytest.raises(ValueError, match="one entry per prediction"):
        sbl.plot.prediction([0], [5, 3], [1, 1], ax)


@pytest.mark.parametrize("amplitude", [0, 1])
def test_directions(ax, amplitude):
    wave = np.exp(1j * np.pi * np.arange(8) * 0.5)[:, None] * np.exp(2j * np.arange(20))
    noise = np.random.default_rng(0).standard_normal((8, 20, 2)) @ [0.01, 0.01j]
    points, _ = estimates(sbl.plot.directions(sbl.doa.ula(amplitude * wave + noise), ax))
    assert_allclose(abs(points), np.array([[30, 0]])[:amplitude], atol=0.2)


def test_lines(ax):
    tone = 3 * np.cos(2 * np.pi * 0.123 * np.arange(64)) + np.random.default_rng(0).normal(
        0, 0.1, 64
    )
    points, _ = estimates(sbl.plot.lines(sbl.spectral.lines(tone), ax))
    assert_allclose(points, [[0.123, 3]], rtol=0.02)
