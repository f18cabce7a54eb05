"""Seeded problems from 1 x 1 upward, with degenerate dictionaries and any amount of noise."""

import warnings

import numpy as np
import pytest
from reference import draw

import sblkit as sbl

OPTIONS = {
    "block": {"correlation": "block"},
    "time": {"correlation": "time"},
    "per-row": {"noise_variance": "per-row"},
}


def problem(mode, seed):
    rng = np.random.default_rng(seed)
    m, n = rng.choice([1, 2, 3, 10, 25]), rng.choice([1, 2, 6, 60]) + (mode == "block")
    vectors = rng.choice({"block": [1, 3], "time": [2, 30], "per-row": [5, 50]}[mode])
    A = draw(rng, (m, n), rng.random() < 0.2)
    spoilt = A, A[:, np.arange(n) // 2], A * (rng.random(n) < 0.6), A[:, :1] + 1e-4 * A, A.real > 0
    A = spoilt[rng.integers(len(spoilt))]
    x = draw(rng, (n, 1), False) + rng.choice([0, 0.1, 10]) * draw(rng, (n, vectors), False)
    y = A @ (x * (np.arange(n) < rng.choice([0, 1, 3, n]))[:, None])
    y = y + rng.choice([0, 1e-6, 0.1, 100]) * draw(rng, y.shape, rng.random() < 0.2)
    groups = np.arange(n) // rng.choice([2, 5]) if mode == "block" else None
    return A, y * rng.choice([1e-12, 1, 1e9]), {"groups": groups, **OPTIONS[mode]}


@pytest.mark.parametrize("mode", OPTIONS)
def test_every_fit_converges_and_is_usable_after_saving(mode, tmp_path):
    for seed in range(60):
        A, y, keywords = problem(mode, seed)
        with warnings.catch_warnings(action="error"):
            sbl.fit(A, y, **keywords).save(tmp_path / "fit.npz")
        result = sbl.load(tmp_path / "fit.npz")
        fitted, std = result.predict(A, return_std=True)
        assert result.converged, seed
        for values in fitted, std, result.sample(2), result.inclusion, result.log_evidence:
            assert np.isfinite(values).all(), seed
        assert np.mean(4 * std >= np.abs(fitted - y).T) > 0.9, seed


@pytest.mark.parametrize("mode", OPTIONS)
@pytest.mark.parametrize("shape", [(20, 150), (100, 30)])
def test_noise_alone_selects_next_to_nothing(mode, shape):
    size, counts = 10 if mode == "block" else 1, []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        A, y = rng.standard_normal(shape), rng.standard_normal((shape[0], 10 // size))
        counts.append(len(sbl.fit(A, y, groups=size, **OPTIONS[mode]).support) / size)
    assert np.mean(counts) < 0.6


def coverage(A, y, rows, **keywords):
    """Return the share of the later rows inside the 95% intervals of a fit to the first."""
    mean, std = sbl.fit(A[:rows], y[:rows], **keywords).predict(A[rows:], return_std=True)
    return np.mean(1.96 * std > np.abs(mean - y[rows:]).T)


def test_copies_of_one_vector_do_not_confirm_a_support_that_fills_the_rows():
    rng = np.random.default_rng(24)
    A = rng.standard_normal((220, 100))
    y = A @ rng.permutation(rng.choice([-1, 1], 100) / np.arange(1, 101))
    y += y.std() * 10**-1.5 * rng.standard_normal(220)
    assert coverage(A, np.tile(y[:, None], 6), 20, correlation="time") > 0.8


def test_error_bars_hold_where_blocks_fill_the_rows():
    covered = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        A = rng.standard_normal((224, 120))
        y = A[:, [5, 50, 99]] @ rng.standard_normal(3) + 0.05 * rng.standard_normal(224)
        covered.append(coverage(A, y, 24, groups=8, correlation="block"))
    assert np.mean(covered) > 0.9
    assert min(covered) > 0.7


def test_error_bars_hold_for_many_weak_sources_that_are_smooth_in_time():
    covered = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        A, x = rng.standard_normal((230, 100)), rng.standard_normal((100, 6))
        for t in range(1, 6):
            x[:, t] = 0.9 * x[:, t - 1] + 0.19**0.5 * x[:, t]
        y = A @ (x / np.arange(1, 101)[:, None]) + 0.04 * rng.standard_normal((230, 6))
        covered.append(coverage(A, y, 30, correlation="time"))
    assert np.mean(covered) > 0.85
