"""Directions from recordings whose every arrival is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sblkit as sbl

RATE, LENGTH = 16000, 16000
TURNS = 2 * np.pi * np.arange(8) / 8
RING = 0.1 * np.column_stack([np.cos(TURNS), np.sin(TURNS)])
FREQUENCIES = np.fft.rfftfreq(LENGTH, 1 / RATE)


def bursts(rng):
    return rng.standard_normal(LENGTH) * rng.random(10).repeat(LENGTH // 10) ** 2


def arrival(sound, azimuth, delay=0.0, positions=RING, distance=1e3):
    place = distance * np.array([np.cos(np.radians(azimuth)), np.sin(np.radians(azimuth))])
    paths = np.linalg.norm(positions - place, axis=1)[:, None]
    shift = np.exp(-2j * np.pi * FREQUENCIES * ((paths - distance) / 343 + delay))
    return np.fft.irfft(np.fft.rfft(sound) * shift) * distance / paths


def two_talkers(seed=0, noise=0.03):
    rng = np.random.default_rng(seed)
    signals = arrival(bursts(rng), 40.3) + 0.5 * arrival(bursts(rng), 251.7)
    return signals + noise * rng.standard_normal(signals.shape)


def test_two_talkers_strongest_first():
    found = sbl.doa.from_audio(two_talkers(), RATE, RING)
    assert_allclose(found.azimuths, [40.3, 251.7], atol=0.3)
    assert (abs(found.azimuths - [40.3, 251.7]) < 4 * found.angle_errors).all()
    assert found.noise_variance == pytest.approx(0.03**2, rel=0.3)


@pytest.mark.parametrize("seed", range(6))
def test_a_clean_and_near_source_is_reported_once(seed):
    rng = np.random.default_rng(seed)
    truth = rng.uniform([10, 190], [150, 350])
    signals = sum(arrival(rng.standard_normal(LENGTH), a, distance=1.2) for a in truth)
    assert_allclose(np.sort(sbl.doa.from_audio(signals, RATE, RING).azimuths), truth, atol=0.5)


def test_echoes_are_not_sources():
    rng = np.random.default_rng(0)
    sound = bursts(rng)
    signals = (
        arrival(sound, 100) + 0.6 * arrival(sound, 210, 0.004) + 0.5 * arrival(sound, 330, 0.007)
    )
    found = sbl.doa.from_audio(signals + 0.02 * rng.standard_normal(signals.shape), RATE, RING)
    assert_allclose(found.azimuths, [100], atol=1)


def test_errors_allow_for_echoes_that_a_small_array_cannot_resolve():
    rng, small, covered = np.random.default_rng(0), 0.4 * RING[::2], []
    for truth in rng.uniform(20, 340, 25):
        sound = bursts(rng)
        echoes = zip(rng.uniform(0, 360, 20), rng.uniform(0.002, 0.03, 20), strict=True)
        signals = arrival(sound, truth, 0, small)
        signals += 0.3 * sum(arrival(sound, *echo, small) for echo in echoes)
        found = sbl.doa.from_audio(signals, RATE, small, n_sources=1)
        covered.append(abs(found.azimuths[0] - truth) < 1.96 * found.angle_errors[0])
        assert found.angle_errors[0] < 15
    assert sum(covered) >= 23


def test_a_tone_and_its_power():
    tone = 2 * np.sin(2 * np.pi * 1234 * np.arange(LENGTH) / RATE)
    signals = arrival(tone, 77) + 0.1 * np.random.default_rng(0).standard_normal((8, LENGTH))
    found = sbl.doa.from_audio(signals, RATE, RING)
    assert_allclose(found.azimuths, [77], atol=0.5)
    assert_allclose(found.powers, [2], rtol=0.05)


def test_each_bin_learns_its_own_noise():
    rng = np.random.default_rng(0)
    level = np.where(FREQUENCIES < 2000, 3.0, 0.1)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal((8, LENGTH))) * level)
    found = sbl.doa.from_audio(arrival(bursts(rng), 300) + noise, RATE, RING)
    assert_allclose(found.azimuths, [300], atol=1)
    for part, variance in (found.frequencies < 1900, 9), (found.frequencies > 2200, 0.01):
        assert found.noise_spectrum[part].mean() == pytest.approx(variance, rel=0.1)


def test_band_picks_a_source():
    low, high = (np.sin(2 * np.pi * f * np.arange(LENGTH) / RATE) for f in (700, 3000))
    signals = arrival(low, 10) + arrival(high, 200)
    signals += 0.1 * np.random.default_rng(0).standard_normal(signals.shape)
    assert_allclose(
        sbl.doa.from_audio(signals, RATE, RING, band=(2000, 4000)).angles, [200], atol=1
    )


def test_gains_offsets_and_integers_do_not_matter():
    signals = two_talkers() * np.geomspace(1000, 5000, 8)[:, None] + 500
    found = sbl.doa.from_audio(signals.astype(np.int16), RATE, RING)
    assert_allclose(found.azimuths, [40.3, 251.7], atol=0.3)


def test_a_line_of_microphones():
    rng, line = np.random.default_rng(0), np.outer(np.arange(4) * 0.04, [1, 0])
    signals = arrival(bursts(rng), 62, positions=line) + 0.05 * rng.standard_normal((4, LENGTH))
    found = sbl.doa.from_audio(signals, RATE, line[:, 0])
    assert_allclose(found.azimuths, [62], atol=0.5)
    assert found.elevations is None


@pytest.mark.parametrize("count", [1, 3])
def test_count_and_noise_may_be_given(count):
    found = sbl.doa.from_audio(two_talkers(), RATE, RING, n_sources=count, noise_variance=9e-4)
    assert len(found.azimuths) == count
    assert found.azimuths[0] == pytest.approx(40.3, abs=0.3)
    assert found.noise_variance == 9e-4


@pytest.mark.parametrize("level", [0, 1])
def test_silence_and_noise_hold_no_source(level):
    signals = level * np.random.default_rng(0).standard_normal((8, LENGTH))
    assert len(sbl.doa.from_audio(signals, RATE, RING).azimuths) == 0


def test_a_band_that_aliases_throughout_is_warned_of():
    line = np.outer(np.arange(4) * 0.2, [1, 0])
    signals = arrival(bursts(np.random.default_rng(0)), 62, positions=line)
    with pytest.warns(sbl.doa.AliasingWarning):
        sbl.doa.from_audio(signals, RATE, line, band=(3000, 3200))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"positions": RING[:6]}, "8 sensors, but positions lists 6"),
        ({"signals": np.ones((LENGTH, 8))}, "transpose of signals"),
        ({"signals": np.ones((8, LENGTH), complex)}, "use locate"),
        ({"positions": RING * 1000}, "in metres"),
        ({"band": (100, 9000)}, "half the rate"),
        ({"signals": np.full((8, LENGTH), np.nan)}, "signals must be finite"),
        ({"rate": 0}, "rate must be positive"),
        ({"n_sources": 1}, "silent"),
    ],
)
def test_bad_input_is_named(arguments, message):
    usual = {"signals": np.zeros((8, LENGTH)), "rate": RATE, "positions": RING}
    with pytest.raises(ValueError, match=message):
        sbl.doa.from_audio(**usual | arguments)
