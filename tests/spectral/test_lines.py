"""Line spectra, against the lines that made the data and against least squares."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import sblkit as sbl
from sblkit.spectral.fourier import UnevenTransform

F, A = np.array([0.0731, 0.2102, 0.3968]), np.array([1.0, 2j, -0.7 + 0.4j])


def waves(t, f):
    return np.exp(2j * np.pi * np.outer(t, f))


def circular(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / 2**0.5


def observe(rng, t, is_real, noise=0.2, f=F, a=A):
    y = waves(t, f) @ a
    y = y + noise * circular(rng, *y.shape)
    return y.real + 5 if is_real else y


def test_the_uneven_transform_is_the_direct_sum():
    rng, f = np.random.default_rng(0), np.linspace(-0.3, 1.7, 301)
    t, vectors = rng.uniform(-20, 20, 50), circular(rng, 50, 2)
    assert_allclose(UnevenTransform(t, f)(vectors), waves(t, f).conj().T @ vectors, atol=1e-7)


@pytest.mark.parametrize("is_real", [False, True])
@pytest.mark.parametrize("even", [False, True])
def test_without_noise_the_lines_are_exact(is_real, even):
    rng = np.random.default_rng(0)
    t = np.arange(40.0) if even else rng.uniform(0, 40, 40)
    found = sbl.spectral.lines(observe(rng, t, is_real, 0), None if even else t)
    assert_allclose(found.frequencies, F, atol=1e-8)
    assert_allclose(found.amplitudes, A, atol=1e-6)
    assert found.offset == pytest.approx(5 * is_real, abs=1e-6)
    assert_allclose(found.predict([-3.3, 51]), observe(rng, [-3.3, 51], is_real, 0), atol=1e-5)
    assert "0.2102" in pickle.loads(pickle.dumps(found)).summary()


def test_it_agrees_with_least_squares_started_at_the_truth():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 60, 80)
    y = observe(rng, t, False)
    found = sbl.spectral.lines(y, t)
    best = least_squares(
        lambda p: (waves(t, p[:3]) @ (p[3:6] + 1j * p[6:]) - y).view(float), [*F, *A.real, *A.imag]
    )
    errors = np.sqrt(np.linalg.inv(best.jac.T @ best.jac).diagonal() * 2 * best.cost / (160 - 9))
    assert (abs(found.frequencies - best.x[:3]) < 0.1 * errors[:3]).all()
    assert_allclose(found.frequency_errors, errors[:3], rtol=0.03)
    assert_allclose(found.amplitude_errors, np.hypot(errors[3:6], errors[6:]), rtol=0.03)


@pytest.mark.parametrize("is_real", [False, True])
def test_errors_are_calibrated(is_real):
    rng, scores, noises = np.random.default_rng(1), [], []
    for _ in range(80):
        t, later = rng.uniform(20, 70, 50), rng.uniform(0, 200, 3)
        found = sbl.spectral.lines(observe(rng, t, is_real), t)
        if len(found.frequencies) == 3:
            mean, std = found.predict(later, return_std=True)
            scores.append(
                [
                    (found.frequencies - F) / found.frequency_errors,
                    (found.amplitudes - A) / found.amplitude_errors,
                    (found.magnitudes - abs(A)) / found.magnitude_errors,
                    (mean - observe(rng, later, is_real)) / std,
                ]
            )
            noises.append(found.noise_variance)
    assert len(scores) >= 76
    assert_allclose((np.abs(scores) ** 2).mean((0, 2)) ** 0.5, 1, atol=0.17)
    assert np.mean(noises) == pytest.approx(0.04 / (1 + is_real), rel=0.08)


def test_an_ofdm_channel_is_near_the_oracle():
    rng, carriers, ours, oracle = np.random.default_rng(0), np.arange(256), 0.0, 0.0
    for _ in range(40):
        paths, pilots = waves(carriers, -rng.uniform(0, 32, 6) / 256), rng.permutation(256)[:64]
        channel = paths @ circular(rng, 6) / 6**0.5
        y = channel[pilots] + 0.1 * circular(rng, 64)
        ours += np.sum(abs(sbl.spectral.lines(y, pilots).predict(carriers) - channel) ** 2)
        oracle += np.sum(abs(paths @ np.linalg.lstsq(paths[pilots], y)[0] - channel) ** 2)
    assert 10 * np.log10(ours / oracle) < 3.5


@pytest.mark.parametrize("is_real", [False, True])
def test_noise_holds_no_line(is_real):
    rng, t = np.random.default_rng(0), np.arange(64.0)
    fits = [sbl.spectral.lines(observe(rng, t, is_real, 1, a=0 * A)) for _ in range(40)]
    assert sum(len(found.frequencies) for found in fits) <= 2


@pytest.mark.parametrize("jitter", [0.03, 0.2])
@pytest.mark.parametrize("is_real", [False, True])
def test_nightly_samples_show_lines_faster_than_a_day(jitter, is_real):
    rng, f = np.random.default_rng(0), np.array([0.31, 1.43, 2.12])
    t = rng.permutation(100)[:70] + rng.uniform(0, jitter, 70)
    found = sbl.spectral.lines(observe(rng, t, is_real, 0.01, f), t)
    assert_allclose(found.frequencies, f, atol=1e-4)


def test_a_clock_that_jitters_gives_no_aliases():
    rng = np.random.default_rng(0)
    t = np.arange(100) + 1e-3 * rng.standard_normal(100)
    found = sbl.spectral.lines(observe(rng, t, True), t)
    assert_allclose(found.frequencies, F, atol=1e-3)
    assert found.frequency_errors.max() < 1e-3


@pytest.mark.parametrize("noise", [1e-3, 0.4])
def test_two_seasons_give_errors_that_allow_for_a_miscounted_cycle(noise):
    rng, scores, gap = np.random.default_rng(0), [], np.array([100.0])
    for f in rng.uniform(0.5, 2, (30, 1)):
        t = rng.uniform(0, 10, 40) + 365 * (np.arange(40) % 2)
        found = sbl.spectral.lines(observe(rng, t, True, noise, f, A[:1]), t, band=(0, 2.5))
        mean, std = found.predict(gap, return_std=True)
        drift = (mean - observe(rng, gap, True, noise, f, A[:1])) / std
        scores.append([(found.frequencies[0] - f[0]) / found.frequency_errors[0], drift[0]])
    assert_allclose(np.mean(np.square(scores), 0) ** 0.5, 1, atol=0.4)


def test_vectors_share_their_frequencies():
    rng = np.random.default_rng(0)
    t, a = rng.uniform(0, 30, 30), circular(rng, 3, 8)
    found = sbl.spectral.lines(observe(rng, t, True, 0.1, a=a), t)
    assert_allclose(found.frequencies, F, atol=1e-3)
    assert (abs(found.amplitudes - a) < 4 * found.amplitude_errors).all()
    assert found.predict(t[:4], return_std=True)[1].shape == (4, 8)


@pytest.mark.parametrize(("scale", "unit", "start"), [(1e-12, 1e-9, 0), (1e12, 60, 1.7e9)])
def test_units_do_not_matter(scale, unit, start):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 60, 60)
    y = observe(rng, t, True)
    plain, other = sbl.spectral.lines(y, t), sbl.spectral.lines(y * scale, t * unit + start)
    assert_allclose(other.frequencies * unit, plain.frequencies, atol=1e-5)
    assert_allclose(other.predict(t * unit + start) / scale, plain.predict(t), atol=1e-2)


def test_count_band_and_noise_may_be_given():
    rng, t, noise = (
        np.random.default_rng(0),
        np.arange(80.0),
        np.tile([1e-4, 1e-4, 100.0, 1e-2], 20),
    )
    y = observe(rng, t, False, 0) + noise**0.5 * circular(rng, 80)
    assert_allclose(sbl.spectral.lines(y, noise_variance=noise).frequencies, F, atol=1e-4)
    y = observe(rng, t, False)
    assert_allclose(sbl.spectral.lines(y, n_lines=1).frequencies, F[1:2], atol=1e-3)
    assert len(sbl.spectral.lines(y, n_lines=5).frequencies) == 5
    assert_allclose(sbl.spectral.lines(y, band=(3, 4)).frequencies, F + 3, atol=1e-3)


@pytest.mark.parametrize(("is_real", "band"), [(True, (0, 0.8)), (False, (-1, 1))])
def test_a_band_with_aliases_is_warned_of(is_real, band):
    with pytest.warns(sbl.spectral.AliasingWarning, match="differ by 1"):
        sbl.spectral.lines(observe(np.random.default_rng(0), np.arange(40), is_real), band=band)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"t": np.arange(9)}, "t has 9 times"),
        ({"y": np.ones((3, 10))}, "transpose of y"),
        ({"t": np.ones(10)}, "two or more different times"),
        ({"t": 1j * np.arange(10)}, "swapped"),
        ({"y": [np.inf] * 10}, "y must be finite"),
        ({"band": (0.3, 0.1)}, "low < high"),
        ({"band": (-0.3, -0.1)}, "positive frequencies"),
        ({"band": (0, 1e9), "t": np.arange(10) ** 0.5}, "narrower band"),
        ({"n_lines": 5}, "more than these data can determine"),
        ({"noise_variance": np.ones(3)}, "one entry per sample"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        sbl.spectral.lines(**{"y": np.ones(10), "t": np.arange(10)} | arguments)


@pytest.mark.parametrize("seed", range(120))
def test_degenerate_problems_give_finite_answers(seed):
    rng = np.random.default_rng(seed)
    m, k = rng.choice([3, 4, 7, 30]), rng.integers(4)
    even = np.arange(m)
    t = [even, even // 2, 1.7e9 + rng.uniform(0, m, m), np.geomspace(1, 100, m)][rng.integers(4)]
    f, noise = rng.choice([0, 1e-3, 0.2, 0.2001, 0.5], k), rng.choice([0, 1e-9, 0.1, 100])
    y = observe(rng, t, seed % 2, noise, f, circular(rng, k, rng.choice([1, 5])))
    y = [y, y, y * 0, y * 0 + 1, y + 1e6 * (even == 1)[:, None]][seed % 5]
    y.flags.writeable = False
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found = sbl.spectral.lines(y, t)
    assert found.converged
    for field in found.frequency_errors, found.amplitude_errors, *found.predict(t + 0.1, True):
        assert np.isfinite(field).all()


@pytest.mark.parametrize("seed", range(24))
def test_tight_clumps_converge_to_the_curve(seed):
    rng, is_real = np.random.default_rng(seed), seed % 2
    m, k, noise = rng.choice([30, 100]), rng.integers(3, 7), rng.choice([0, 1e-7, 1e-4])
    t = np.arange(m) if seed % 3 else rng.uniform(0, m, m)
    f, a = 0.2 + rng.uniform(0, rng.choice([0.05, 0.3]) * k / m, k), circular(rng, k)
    found = sbl.spectral.lines(observe(rng, t, is_real, noise, f, a), t)
    assert found.converged
    error = found.predict(t) - observe(rng, t, is_real, 0, f, a)
    assert np.mean(abs(error) ** 2) ** 0.5 < max(noise, 1e-6)


def test_a_given_noise_that_is_far_too_small_still_converges():
    rng = np.random.default_rng(0)
    for t in rng.uniform(0, 32, (4, 32)):
        assert sbl.spectral.lines(observe(rng, t, True), t, noise_variance=1e-30).converged


@pytest.mark.parametrize(("m", "k", "is_real"), [(12, 4, False), (64, 14, False), (150, 16, True)])
def test_a_crowd_of_equal_lines_is_not_taken_for_noise(m, k, is_real):
    rng, counts = np.random.default_rng(0), []
    for _ in range(8):
        t = np.arange(m) if m < 20 else rng.choice(3 * m, m, replace=False)
        f = (np.sort(rng.uniform(1, m / (1 + is_real) - k - 1, k)) + np.arange(k)) / m
        y = observe(rng, t, is_real, 0.03, f, np.exp(2j * np.pi * rng.random(k)))
        counts.append(len(sbl.spectral.lines(y, t).frequencies))
    assert counts.count(k) >= 7
