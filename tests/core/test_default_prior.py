"""The priors "sparse" and "auto", against oracles, enumeration and their own definitions."""

import itertools
import math

import numpy as np
import pytest
import reference
import stress
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import assert_close, assert_is_posterior, case, draw

import sblkit as sbl
from benchmarks.problems import error_db, observe, oracle, sparse_problem


def power_law(seed, m=100, n=256):
    rng = np.random.default_rng(seed)
    x = rng.permutation(rng.choice([-1.0, 1.0], n) / np.arange(1, n + 1))
    return observe(rng, draw(rng, (m, n)), x, 30)


@pytest.mark.parametrize("prior", ["sparse", "auto"])
@pytest.mark.parametrize("shape", [(30, 60), (60, 24)])
@pytest.mark.parametrize("kind", ["real", "complex", "complex y"])
@pytest.mark.parametrize(("vectors", "groups"), [(None, None), (4, None), (None, 2), (70, 3)])
@pytest.mark.parametrize("known", [True, False])
def test_every_form_finds_the_support(prior, shape, kind, vectors, groups, known):
    A, y, x, noise, *_ = case(shape, kind, vectors)
    result = sbl.fit(A, y, prior=prior, groups=groups, noise_variance=noise if known else None)
    true = np.flatnonzero(x.reshape(len(x), -1).any(1))
    assert set(true) <= set(result.support)
    assert len(result.support) <= 5 * (groups or 1)
    assert_is_posterior(result, A, y)


@pytest.mark.parametrize("seed", range(4))
def test_the_sparse_prior_finds_the_best_of_all_supports(seed):
    A, _, y, noise = sparse_problem(14, 8, 3, snr=15, seed=seed)

    def priced(support):
        fit = sbl.fit(A[:, support], y, prior="flat", noise_variance=noise)
        return math.log(math.comb(8, len(support))) + len(support) - fit.log_evidence

    supports = [list(s) for k in range(1, 5) for s in itertools.combinations(range(8), k)]
    result = sbl.fit(A, y, prior="sparse", noise_variance=noise)
    assert list(result.support) == min(supports, key=priced)
    assert_close(
        *reference.slopes(A[:, result.support], y, result.gamma[result.support], noise), 2e-3
    )


@pytest.mark.parametrize(
    ("k", "options", "allowed"),
    [
        (10, {}, 3),
        (10, {"signs": True}, 2),
        (30, {"snr": 30}, 3),
        (30, {"signs": True}, 2),
        (10, {"rho": 0.9}, 5),
    ],
)
def test_the_error_is_close_to_the_oracle(k, options, allowed):
    problems = [sparse_problem(100, 256, k, seed=seed, **options) for seed in range(21)]
    fits = [(sbl.fit(p.A, p.y), p) for p in problems]
    gaps = [error_db(fit.mean, p.x) - error_db(oracle(p), p.x) for fit, p in fits]
    assert np.median(gaps) < allowed
    assert 1 / 1.3 < np.median([fit.noise_variance / p.noise for fit, p in fits]) < 1.3


def test_a_compressible_signal_is_averaged_and_beats_one_support():
    gains = []
    for p in map(power_law, range(7)):
        result = sbl.fit(p.A, p.y)
        assert_is_posterior(result, p.A, p.y, 1e-5)
        gains.append(
            error_db(sbl.fit(p.A, p.y, prior="sparse").mean, p.x) - error_db(result.mean, p.x)
        )
    assert np.median(gains) > 1.5


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_groups_of_unequal_strength_that_fill_the_rows_are_kept(noise):
    rng = np.random.default_rng(0)
    A, x = draw(rng, (100, 200)), draw(rng, 200) * np.repeat(0.4 ** np.arange(10), 20)
    result = sbl.fit(A, A @ x + noise * draw(rng, 100), groups=20)
    assert error_db(result.mean, x) < -20
    assert result.inclusion[:40].min() > 0.99


def test_spikes_under_a_blur_are_not_split():
    lag = np.subtract.outer(np.arange(200), np.arange(200)) * 0.25
    A, gaps = (1 - 2 * lag**2) * np.exp(-(lag**2)), []
    for seed in range(9):
        rng = np.random.default_rng(seed)
        p = observe(rng, A, rng.permutation(np.r_[draw(rng, 10), np.zeros(190)]), 35)
        gaps.append(error_db(sbl.fit(A, p.y).mean, p.x) - error_db(oracle(p), p.x))
    assert np.median(gaps) < 3


@pytest.mark.parametrize(("m", "n", "k"), [(40, 200, 3), (200, 50, 5)])
@pytest.mark.parametrize("snr", [0, 20, 40])
def test_intervals_cover_fresh_data(m, n, k, snr):
    covered = []
    for seed in range(60):
        A, _, y, _ = sparse_problem(m + 100, n, k, snr, seed)
        mean, std = sbl.fit(A[:m], y[:m]).predict(A[m:], True)
        covered.append(np.abs(mean - y[m:]) < 1.96 * std)
    assert 0.92 < np.mean(covered) < 0.98


def test_inclusion_is_calibrated():
    problems = [sparse_problem(120, 40, 10, snr=10, seed=seed) for seed in range(200)]
    inclusion = np.concatenate([sbl.fit(p.A, p.y).inclusion for p in problems])
    present = np.concatenate([p.x != 0 for p in problems])
    for low, high in itertools.pairwise([0.0, 0.1, 0.3, 0.9, 1.01]):
        inside = (low <= inclusion) & (inclusion < high)
        assert present[inside].mean() == pytest.approx(inclusion[inside].mean(), abs=0.1)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([3, 12]), st.sampled_from([5, 25]))
def test_scale_phase_and_order_do_not_matter(seed, is_complex, k, snr):
    A, _, y, _ = sparse_problem(40, 70, k, snr, seed, is_complex=is_complex)
    rng = np.random.default_rng(seed)
    rows, columns, phase = rng.permutation(40), rng.permutation(70), draw(rng, 71, is_complex)
    *scale, unit = phase / np.abs(phase) * 10 ** rng.uniform(-4, 4, 71)
    plain, changed = sbl.fit(A, y), sbl.fit(A[rows][:, columns] * scale, unit * y[rows])
    assert sorted(columns[changed.support]) == list(plain.support)
    assert_close(changed.mean * scale / unit, plain.mean[columns], 1e-5)
    assert_close(changed.inclusion, plain.inclusion[columns], 1e-5)


def test_random_degenerate_problems():
    faults = [fault for seed in range(400) for fault in stress.faults(seed)]
    # With few rows, any estimator is unlucky now and then.
    assert len(faults) <= 2, faults
    assert all("BayesianRidge" in fault for fault in faults), faults
