"""Directions from snapshots, against the angles that made the data."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sblkit as sbl

THREE = np.array([-3.0, 2.5, 50.0])
TURNS = 2 * np.pi * np.arange(12) / 12
RING = np.column_stack([np.cos(TURNS), np.sin(TURNS)]) * 0.9


def circular(rng, *shape):
    return (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) / 2**0.5


def phases(rng, *shape):
    return np.exp(2j * np.pi * rng.random(shape))


def steering(m, angles, spacing=0.5):
    return np.exp(2j * np.pi * spacing * np.outer(np.arange(m), np.sin(np.radians(angles))))


def plane_waves(positions, azimuths, elevations):
    turn, tilt = np.radians([azimuths, elevations])
    units = np.array([np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt)])
    return np.exp(2j * np.pi * positions @ units[: positions.shape[1]])


def three_sources(seed=0):
    rng = np.random.default_rng(seed)
    return steering(20, THREE) @ phases(rng, 3, 50) + 0.3 * circular(rng, 20, 50)


@pytest.mark.parametrize(
    ("T", "independent", "noise"),
    [(50, 3, 0.1), (50, 1, 0.1), (1, 3, 0.01)],
    ids=["uncorrelated", "coherent", "one snapshot"],
)
def test_count_bound_and_errors(T, independent, noise):
    rng, errors, claimed, bounds = np.random.default_rng(1), [], [], []
    for _ in range(80):
        angles = THREE + rng.uniform(-0.5, 0.5, 3)
        A, X = steering(20, angles), phases(rng, 3, 1) * phases(rng, independent, T)
        found = sbl.doa.ula(A @ X + noise**0.5 * circular(rng, 20, T))
        if len(found.angles) == 3:
            D = (steering(20, angles + 1e-6) - A) / 1e-6
            D -= A @ np.linalg.lstsq(A, D)[0]
            information = 2 / noise * (D.conj().T @ D * (X @ X.conj().T).T).real
            bounds.append(np.linalg.inv(information).diagonal())
            errors.append(found.angles - angles)
            claimed.append(found.angle_errors)
    assert len(errors) >= 76
    assert np.abs(errors).max() < 1
    assert np.mean(np.square(errors)) < 1.25**2 * np.mean(bounds)
    assert 0.85 < np.std(np.divide(errors, claimed)) < 1.2


def test_powers_noise_and_report():
    rng = np.random.default_rng(0)
    X = phases(rng, 2, 500) * [[3.0], [0.5]]
    found = sbl.doa.ula(steering(16, [30, -10]) @ X + 0.2 * circular(rng, 16, 500))
    assert_allclose(found.angles, [-10, 30], atol=0.1)
    assert_allclose(found.powers, [0.25, 9], rtol=0.03)
    assert found.noise_variance == pytest.approx(0.04, rel=0.05)
    assert found.grid[found.spectrum.argmax()] == pytest.approx(30, abs=1)
    assert found.converged
    assert found.elevations is None
    assert f"{found.angles[1]:.3f}" in pickle.loads(pickle.dumps(found)).summary()


@pytest.mark.parametrize("T", [3, 100])
def test_the_spectrum_is_that_of_the_beamformer(T):
    Y = circular(np.random.default_rng(0), 12, T)
    line, ring = sbl.doa.ula(Y), sbl.doa.locate(Y, RING, n_sources=1)
    around = plane_waves(RING, ring.grid, ring.elevations.repeat(len(ring.grid)))
    for found, A in (line, steering(12, line.grid)), (ring, around):
        assert_allclose(found.spectrum, np.mean(abs(A.conj().T @ Y / 12) ** 2, 1), atol=1e-5)


@pytest.mark.parametrize("T", [1, 30])
def test_without_noise_a_source_is_reported_once_and_exactly(T):
    angles = [-41.234, 7.77, 12.01]
    found = sbl.doa.ula(steering(16, angles) @ circular(np.random.default_rng(0), 3, T))
    assert_allclose(found.angles, angles, atol=1e-5)


@pytest.mark.parametrize("T", [1, 50])
def test_noise_holds_no_source(T):
    rng = np.random.default_rng(0)
    assert sum(len(sbl.doa.ula(circular(rng, 12, T)).angles) for _ in range(50)) <= 2


@pytest.mark.parametrize("scale", [1e-100, 1e-12, 1e12])
def test_units_do_not_matter(scale):
    plain, scaled = sbl.doa.ula(three_sources()), sbl.doa.ula(three_sources() * scale)
    assert_allclose(scaled.angles, plain.angles, atol=1e-3)
    assert_allclose(scaled.powers, plain.powers * scale**2, rtol=1e-2)


@pytest.mark.parametrize("count", [0, 2, 3, 5])
def test_a_given_count_is_kept(count):
    found = sbl.doa.ula(three_sources(), n_sources=count)
    assert len(found.angles) == count
    if count >= 3:
        assert_allclose(np.sort(found.angles[np.argsort(found.powers)[-3:]]), THREE, atol=0.2)


@pytest.mark.parametrize("form", ["number", "vector", "matrix"])
def test_a_given_noise_is_used(form):
    rng = np.random.default_rng(0)
    noise = {
        "number": 0.1,
        "vector": np.geomspace(0.01, 100, 20),
        "matrix": 0.1 * np.eye(20) + 5 * steering(20, [-40]) @ steering(20, [-40]).conj().T,
    }[form]
    covariance = noise if form == "matrix" else np.eye(20) * noise
    Y = steering(20, THREE) @ phases(rng, 3, 200)
    Y += np.linalg.cholesky(covariance) @ circular(rng, 20, 200)
    found = sbl.doa.ula(Y, noise_variance=noise)
    assert_allclose(found.angles, THREE, atol=0.3)
    assert_allclose(found.noise_variance, noise)


def test_errors_of_gain_and_phase_add_no_sources():
    rng = np.random.default_rng(0)
    for _ in range(6):
        Y = (1 + 0.1 * circular(rng, 20, 1)) * steering(20, [50]) @ phases(rng, 1, 1000)
        assert_allclose(sbl.doa.ula(Y + 0.03 * circular(rng, 20, 1000)).angles, [50], atol=0.5)


def test_a_nested_array_finds_more_sources_than_it_has_sensors():
    rng, positions = np.random.default_rng(0), np.array([[0, 1, 2, 3, 7, 11]]).T / 2
    azimuths = np.degrees(np.arccos(np.linspace(0.8, -0.8, 8)))
    Y = plane_waves(positions, azimuths, np.zeros(8)) @ circular(rng, 8, 1000)
    found = sbl.doa.locate(Y + 0.3 * circular(rng, 6, 1000), positions)
    assert_allclose(np.sort(found.azimuths), azimuths, atol=1)


@pytest.mark.parametrize("noise", [1e-3, 0.3])
def test_distant_groups_of_sensors_give_honest_errors(noise):
    rng, scores = np.random.default_rng(0), []
    positions = np.append(np.arange(5) * 0.47, 60.2 + np.arange(5) * 0.43)[:, None]
    for azimuth in rng.uniform(40, 140, 25):
        y = plane_waves(positions, [azimuth], [0]) + noise * circular(rng, 10, 1)
        found = sbl.doa.locate(y, positions)
        scores += list((found.azimuths - azimuth) / found.angle_errors)
    assert 22 <= len(scores) <= 26
    assert np.mean(np.abs(scores) < 2.5) > 0.85


@pytest.mark.parametrize(
    ("positions", "elevations"),
    [(RING, [20, 55]), (np.random.default_rng(0).uniform(0, 1.5, (14, 3)), [-35, 55])],
    ids=["plane", "space"],
)
def test_azimuth_and_elevation(positions, elevations):
    rng, scores = np.random.default_rng(0), []
    for _ in range(25):
        Y = plane_waves(positions, [310, 100], elevations) @ (phases(rng, 2, 30) * [[2], [1]])
        found = sbl.doa.locate(Y + 0.3 * circular(rng, *Y.shape), positions * 0.03 + 100, 0.03)
        scores.append((found.azimuths[:2] - [310, 100]) / found.angle_errors[:2])
        scores.append((found.elevations[:2] - elevations) / found.elevation_errors[:2])
        assert found.angle_errors[:2].max() < 1
    assert 0.8 < np.mean(np.square(scores)) ** 0.5 < 1.25


def test_a_line_of_sensors_agrees_with_ula():
    found, line = sbl.doa.ula(three_sources()), sbl.doa.locate(three_sources(), np.arange(20) / 2)
    assert_allclose(np.sort(90 - line.azimuths), found.angles, atol=1e-3)
    assert line.elevations is None


def test_aliasing_geometry_is_warned_of():
    with pytest.warns(sbl.doa.AliasingWarning, match="within 30.0 degrees"):
        assert_allclose(sbl.doa.ula(steering(8, [20], 1.0), 1.0).angles, [20], atol=1e-5)
    panel = 0.8 * np.indices((4, 4)).reshape(2, -1).T
    with pytest.warns(sbl.doa.AliasingWarning):
        sbl.doa.locate(plane_waves(panel, [20], [70]), panel)


def test_real_snapshots_are_warned_of():
    with pytest.warns(UserWarning, match="mirror image"):
        sbl.doa.ula(three_sources().real)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"positions": RING[:11]}, "12 sensors, but positions lists 11"),
        ({"positions": RING.T}, "pass its transpose"),
        ({"Y": np.ones((5, 12))}, "transpose of Y"),
        ({"positions": RING * 0}, "two different places"),
        ({"positions": RING * 1j}, "positions must be real"),
        ({"positions": np.outer(np.arange(12), [0, 0, 0.5])}, "not horizontal"),
        ({"wavelength": 0}, "wavelength must be positive"),
        ({"wavelength": 1e-4}, "same units"),
        ({"Y": np.full((12, 5), np.nan)}, "Y must be finite"),
        ({"n_sources": 12}, "more than these data can determine"),
        ({"n_sources": 1.5}, "n_sources must be an integer"),
        ({"noise_variance": -1}, "non-negative"),
        ({"noise_variance": np.ones(5)}, "one entry per sensor"),
    ],
)
@pytest.mark.filterwarnings("ignore::sblkit.doa.AliasingWarning")
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        sbl.doa.locate(**{"Y": np.ones((12, 5), complex), "positions": RING} | arguments)


@pytest.mark.parametrize("seed", range(120))
def test_degenerate_problems_give_finite_answers(seed):
    rng = np.random.default_rng(seed)
    m, T, k = rng.choice([2, 3, 5, 16]), rng.choice([1, 2, 40]), rng.integers(4)
    positions = rng.uniform(0, rng.choice([0.01, 2]), (m, rng.integers(1, 4)))
    positions[2:3] = positions[0]
    positions[:, 2:] *= rng.integers(2) * (m > 3)
    Y = plane_waves(positions, rng.uniform(0, rng.choice([1, 360]), k), np.zeros(k))
    Y = Y @ circular(rng, k, T) + rng.choice([0, 1e-9, 0.1, 100]) * circular(rng, m, T)
    Y = [Y, Y * 0 + 1, Y[[0] * m], Y[:, [0] * T], Y * (np.arange(m) > 0)[:, None]][seed % 5]
    Y.flags.writeable = False
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found = sbl.doa.locate(Y, positions)
    assert found.converged
    for field in found.angles, found.angle_errors, found.powers, found.noise_variance:
        assert np.isfinite(field).all()


def test_error_near_the_end_of_a_line_reaches_the_other_end():
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        signal, *noise = rng.standard_normal((9, 20)) + 1j * rng.standard_normal((9, 20))
        column = np.exp(1j * np.pi * np.arange(8) * np.sin(np.radians(86)))
        found = sbl.doa.ula(np.outer(column, signal) + 0.5 * np.array(noise), n_sources=1)
        covered.append(abs(found.angles[0] - 86) < 1.96 * found.angle_errors[0])
    assert sum(covered) >= 35
