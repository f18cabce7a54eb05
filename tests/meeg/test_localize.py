"""`localize` on MNE's sphere model, against the simulated truth and MNE's own gamma-MAP."""

import pickle

import mne
import numpy as np
import pytest
from mne.inverse_sparse import gamma_map
from reference import assert_close

from benchmarks.heads import on_grid, respond, sphere_head
from sblkit.meeg import localize
from sblkit.meeg.noise import independent_share
from sblkit.meeg.sensors import whitener


@pytest.fixture(autouse=True, scope="module")
def quiet_mne():
    with mne.use_log_level("error"):
        yield


@pytest.fixture(scope="module")
def mixed():
    """A third of the MEG sensors, of both kinds, and all the electrodes."""
    info, forward = sphere_head(25, meg=True)
    keep = [index for index in range(info["nchan"]) if index >= 306 or index // 3 % 3 == 0]
    info = mne.pick_info(info, keep)
    return info, mne.pick_channels_forward(forward, info.ch_names)


@pytest.fixture
def scene(mixed):
    info, forward = mixed
    evoked, noise_cov, locations, moments = respond(info, forward, nave=100)
    return evoked, forward, noise_cov, locations, moments


def assert_finds(found, locations):
    np.testing.assert_array_equal(found.stc.vertices[0], locations)
    assert found.result.converged


@pytest.mark.parametrize("loose", [0, 0.2, "auto"])
def test_finds_moments_within_their_error_bars(scene, loose):
    evoked, forward, noise_cov, locations, moments = scene
    found = localize(evoked, forward, noise_cov, loose=loose, pick_ori="vector")
    assert_finds(found, locations)
    assert isinstance(found.std, mne.VolVectorSourceEstimate)
    assert_close(found.positions, forward["source_rr"][locations])
    assert_close(found.stc.times, evoked.times)
    assert 0.91 < np.mean(np.abs(found.stc.data - moments) < 1.96 * found.std.data) < 0.99
    assert found.noise_variance == pytest.approx(1 / 100, rel=0.1)
    assert found.strengths.sum() == pytest.approx(found.explained, rel=0.2)
    scalar = localize(evoked, forward, noise_cov, loose=loose)
    assert_close(np.abs(scalar.stc.data), found.stc.magnitude().data, 1e-6)
    assert_close(scalar.std.data, found.std.magnitude().data, 1e-6)


@pytest.mark.parametrize(
    "keywords", [{"loose": 0}, {"xyz_same_gamma": False}, {"xyz_same_gamma": False, "loose": 0.2}]
)
def test_flat_prior_agrees_with_gamma_map(scene, keywords):
    evoked, forward, noise_cov, *_ = scene
    evoked.pick(evoked.ch_names[::2])
    evoked.info["bads"] = evoked.ch_names[:2]
    ours = localize(evoked, forward, noise_cov, prior="flat", noise_variance=0.02, **keywords)
    theirs = gamma_map(evoked, forward, noise_cov, 0.02, **keywords)
    assert type(ours.stc) is type(theirs)
    assert_close(on_grid(ours.stc, forward), on_grid(theirs, forward), 2e-3)


def test_gamma_map_triples_the_noise_when_components_share_a_variance(scene):
    evoked, forward, noise_cov, *_ = scene
    evoked.pick(evoked.ch_names[::2])
    ours = localize(evoked, forward, noise_cov, prior="flat", noise_variance=0.03)
    theirs = gamma_map(evoked, forward, noise_cov, 0.01)
    assert_close(on_grid(ours.stc, forward), on_grid(theirs, forward), 2e-3)


@pytest.mark.parametrize("turning", [False, True])
def test_free_dipoles_in_eeg_alone_are_neither_displaced_nor_split(turning):
    info, forward = sphere_head(15)
    exact = []
    for seed in range(8):
        evoked, noise_cov, locations, moments = respond(info, forward, 2, seed=seed)
        if turning:
            lead = forward["sol"]["data"].reshape(64, -1, 3)[:, locations]
            evoked.data += np.einsum("cka,kat->ct", lead, np.roll(moments, (1, 10), (1, 2)))
        found = localize(evoked, forward, noise_cov)
        exact.append(np.array_equal(found.stc.vertices[0], locations))
    assert sum(exact) >= 7


def test_surface_sources_are_split_by_hemisphere(scene):
    evoked, forward, noise_cov, locations, _ = scene
    forward, half = forward.copy(), locations[1]
    left, right = forward["src"][0], forward["src"].copy()[0]
    for space, vertices in zip((left, right), np.split(left["vertno"], [half]), strict=True):
        space.update(type="surf", vertno=vertices, nuse=len(vertices))
    forward["src"] = mne.SourceSpaces([left, right])
    found = localize(evoked, forward, noise_cov)
    assert isinstance(found.stc, mne.SourceEstimate)
    np.testing.assert_array_equal(found.stc.lh_vertno, locations[:1])
    np.testing.assert_array_equal(found.stc.rh_vertno, locations[1:])
    assert_close(found.stc.data, localize(evoked, forward, noise_cov, loose=0.2).stc.data)
    fixed = mne.convert_forward_solution(forward, force_fixed=True)
    expected = localize(evoked, forward, noise_cov, loose=0).stc.data
    assert_close(localize(evoked, fixed, noise_cov).stc.data, expected)


def test_bad_channels_and_channel_order_do_not_matter(scene):
    evoked, forward, noise_cov, *_ = scene
    bad = [evoked.ch_names[index] for index in (0, 5, -1)]
    expected = localize(evoked.copy().drop_channels(bad), forward, noise_cov)
    evoked.data[[0, 5, -1]] = np.nan
    evoked.info["bads"], noise_cov["bads"] = bad[:2], bad[2:]
    before = pickle.dumps((evoked, noise_cov, forward["sol"]))
    assert set(localize(evoked, forward, noise_cov).channels).isdisjoint(bad)
    assert pickle.dumps((evoked, noise_cov, forward["sol"])) == before
    found = localize(evoked.reorder_channels(evoked.ch_names[::-1]), forward, noise_cov)
    assert_close(found.stc.data, expected.stc.data, 1e-6)


def test_eeg_reference_does_not_matter(scene):
    evoked, forward, noise_cov, *_ = scene
    expected = localize(evoked, forward, noise_cov)
    evoked.del_proj().set_eeg_reference(["Cz"])
    assert_close(localize(evoked, forward, noise_cov).stc.data, expected.stc.data, 1e-6)


@pytest.mark.parametrize("applied", [False, True])
def test_projectors_remove_an_artefact(scene, applied):
    evoked, forward, noise_cov, locations, _ = scene
    rng, magnetometers = np.random.default_rng(0), mne.pick_types(evoked.info, meg="mag")
    pattern = 1e-11 * rng.standard_normal((len(magnetometers), 1))
    artefact = mne.EvokedArray(1e-9 * evoked.data, evoked.info)
    artefact.data[magnetometers] = pattern * rng.standard_normal(len(evoked.times))
    evoked.data += artefact.data
    evoked.add_proj(mne.compute_proj_evoked(artefact, n_grad=0, n_mag=1, n_eeg=0))
    assert_finds(
        localize(evoked.apply_proj() if applied else evoked, forward, noise_cov), locations
    )


@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_rank_deficient_covariance(scene, precision):
    evoked, forward, noise_cov, locations, _ = scene
    removed = np.zeros((len(evoked.ch_names), 10))
    removed[-64:] = np.random.default_rng(0).standard_normal((64, 10))
    removed[-64:] -= removed[-64:].mean(0)
    cleaning = np.eye(len(removed)) - removed @ np.linalg.pinv(removed)
    cleaning[:-64], cleaning[:, :-64] = np.eye(len(removed))[:-64], np.eye(len(removed))[:, :-64]
    evoked.data = cleaning @ evoked.data
    noise_cov["data"] = (cleaning @ noise_cov.data @ cleaning.T).astype(precision).astype(float)
    assert_finds(localize(evoked, forward, noise_cov), locations)


@pytest.mark.parametrize("rank", [None, "info", {"eeg": 40}])
def test_whitener_matches_mne(scene, rank):
    evoked, _, noise_cov, *_ = scene
    evoked.add_proj(mne.compute_proj_evoked(evoked, n_grad=2, n_mag=1, n_eeg=0))
    evoked.info["bads"] = evoked.ch_names[3:5]
    theirs, channels = mne.cov.compute_whitener(noise_cov, evoked.info, rank=rank, pca=True)
    ours, deviation = whitener(evoked.info, channels, noise_cov, rank), noise_cov.data.diagonal()
    deviation = np.delete(deviation, [3, 4]) ** 0.5
    assert ours.shape == theirs.shape
    assert_close(*((rows * deviation).T @ (rows * deviation) for rows in (ours, theirs)), 1e-6)


def test_diagonal_covariance(scene):
    evoked, forward, noise_cov, locations, _ = scene
    assert_finds(localize(evoked, forward, noise_cov.as_diag(), n_sources=3), locations)


def test_noise_follows_nave_unless_the_data_show_more(scene):
    evoked, forward, noise_cov, locations, _ = scene
    levels = []
    for evoked.nave in (50, 100_000):
        found = localize(evoked, forward, noise_cov)
        assert_finds(found, locations)
        levels.append(found.noise_variance)
    assert levels == pytest.approx([1 / 50, 1 / 100], rel=0.1)


@pytest.mark.parametrize("smoothing", [0.0, 0.95])
def test_noise_alone_has_no_sources(mixed, smoothing):
    evoked, noise_cov, *_ = respond(*mixed, sources=0, times=200, smoothing=smoothing)
    found = localize(evoked, mixed[1], noise_cov)
    assert found.stc.data.shape == found.std.data.shape == (0, 200)


def test_independent_share_of_repeated_samples():
    white = np.random.default_rng(0).standard_normal((200, 50))
    assert independent_share(white) == pytest.approx(1.0, rel=0.05)
    # The squared correlations at all lags add up to 1 + 2 (9 + 4 + 1) / 16.
    assert independent_share(white.repeat(4, 1)) == pytest.approx(1 / 2.75, rel=0.05)


@pytest.mark.parametrize("count", [0, 2])
def test_diffuse_activity_is_not_taken_for_sources(mixed, count):
    evoked, noise_cov, locations, _ = respond(*mixed, count, nave=100, background=5e-10)
    assert_finds(localize(evoked, mixed[1], noise_cov), locations)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_given_number_of_sources(scene, count):
    evoked, forward, noise_cov, locations, _ = scene
    found = localize(evoked, forward, noise_cov, n_sources=count)
    assert len(found.positions) == count
    if count == 3:
        assert_finds(found, locations)


def test_one_time_point_and_no_noise(scene):
    evoked, forward, noise_cov, locations, moments = scene
    lead = forward["sol"]["data"].reshape(len(evoked.data), -1, 3)[:, locations]
    evoked.data = np.einsum("cka,kat->ct", lead, moments)
    assert_finds(localize(evoked, forward, noise_cov), locations)
    peak = evoked.times[np.abs(moments[0]).sum(0).argmax()]
    assert locations[0] in localize(evoked.crop(peak, peak), forward, noise_cov).stc.vertices[0]


def test_mismatched_channels_and_broken_data_are_named(scene):
    evoked, forward, noise_cov, *_ = scene
    with pytest.raises(ValueError, match="evoked and forward have no usable channel"):
        localize(evoked.copy().rename_channels(lambda name: name + "x"), forward, noise_cov)
    with pytest.raises(ValueError, match=r"forward must be an mne\.Forward"):
        localize(evoked, noise_cov, forward)
    with pytest.raises(ValueError, match="loose must be between"):
        localize(evoked, forward, noise_cov, loose=2)
    noise_cov["data"][-2, -2] = 0.0
    with pytest.raises(ValueError, match=f"positive variance for '{evoked.ch_names[-2]}'"):
        localize(evoked, forward, noise_cov)
    evoked.info["bads"], evoked.data[-1, 3] = [evoked.ch_names[-2]], np.inf
    with pytest.raises(ValueError, match=f"infinity in '{evoked.ch_names[-1]}'"):
        localize(evoked, forward, noise_cov)
