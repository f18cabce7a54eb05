"""Ordinary inputs that break other tools, and their right answers under the default prior."""

import numpy as np
import pytest
from reference import assert_close, assert_is_posterior, case, draw

import sblkit as sbl

X = np.arange(8.0)[:, None]
WOBBLE = 0.1 * np.array([1, -1, -1, 1, 1, -1, -1, 1])
Y = 2 * X[:, 0] + WOBBLE


def three_columns(m=60, n=150, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    A, x = rng.standard_normal((m, n)), np.zeros(n)
    x[[3, 10, 17]] = 2.0, -1.5, 1.0
    return A, x, A @ x + noise * rng.standard_normal(m)


@pytest.mark.parametrize("scale", [1e-12, 1e-3, 1e6, 1e12])
def test_the_units_of_y_scale_the_answer(scale):
    A, _, y = three_columns()
    plain, scaled = sbl.fit(A, y), sbl.fit(A, scale * y)
    assert list(scaled.support) == list(plain.support) == [3, 10, 17]
    assert_close(scaled.predict(A, True), scale * np.array(plain.predict(A, True)), 1e-6)


@pytest.mark.parametrize("scale", [np.r_[np.ones(3), 1000, np.ones(146)], np.logspace(-6, 6, 150)])
def test_the_units_of_columns_change_no_prediction(scale):
    A, _, y = three_columns()
    plain, scaled = sbl.fit(A, y), sbl.fit(A * scale, y)
    assert list(scaled.support) == list(plain.support)
    assert_close(scaled.predict(A * scale, True), plain.predict(A, True), 1e-6)


def test_an_offset_in_y_changes_no_coefficient():
    shifted = sbl.fit(X, Y + 1e9, intercept=True)
    assert_close(shifted.mean, sbl.fit(X, Y, intercept=True).mean, 1e-6)


def test_the_std_is_least_at_the_centre_and_includes_the_intercept():
    result = sbl.fit(X + 1000, Y, intercept=True)
    std = result.predict(np.array([[0.0], [1003.0], [1003.5], [1004.0]]), True)[1]
    assert std.argmin() == 2
    assert std[2] == pytest.approx(np.sqrt((1 + 1 / 8) * result.noise_variance))


@pytest.mark.parametrize("y", [np.zeros(8), np.full(8, 5.0), 5 + WOBBLE])
def test_nothing_to_explain_gives_an_empty_model_that_predicts(y):
    result = sbl.fit(X, y, intercept=True)
    mean, std = result.predict(X, True)
    assert not len(result.support)
    assert_close(mean, np.full(8, y.mean()))
    assert np.isfinite(std).all()


@pytest.mark.parametrize("extra", ["zero", "constant", "copies"])
def test_useless_columns_do_no_harm(extra):
    A, x, y = three_columns()
    more = {"zero": np.zeros((60, 1)), "constant": np.ones((60, 1)), "copies": A[:, :20]}[extra]
    wider = np.hstack([A, more])
    errors = [np.linalg.norm(sbl.fit(B, y).predict(B) - A @ x) for B in (A, wider)]
    assert errors[1] < 1.05 * errors[0]


def test_copies_of_a_column_share_its_inclusion():
    A, _, y = three_columns()
    inclusion = sbl.fit(np.hstack([A, A[:, [3]]]), y).inclusion
    assert inclusion[[3, 150]] == pytest.approx([0.5, 0.5], abs=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_duplicated_rows_predict_as_well(seed):
    A, x, y = three_columns(seed=seed)
    plain, doubled = sbl.fit(A, y), sbl.fit(np.vstack([A, A]), np.r_[y, y])
    assert np.linalg.norm(doubled.mean - x) < 1.5 * np.linalg.norm(plain.mean - x)


@pytest.mark.parametrize("shape", [(50, 10), (100, 256), (30, 60), (200, 2000)])
@pytest.mark.parametrize("beside", [0.0, 3.0])
def test_the_difference_of_two_nearly_equal_columns_is_found(shape, beside):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        A, x = rng.standard_normal(shape), np.zeros(shape[1])
        A[:, -1] = 0.9998 * A[:, 0] + 0.02 * A[:, -1]
        x[[0, -1, 5]] = 50.0, -50.0, beside
        result = sbl.fit(A, A @ x + 0.05 * rng.standard_normal(shape[0]))
        assert_close(result.mean, x, 0.05)


@pytest.mark.parametrize("shape", [(60, 150), (150, 60)])
def test_little_or_no_noise(shape):
    A, x, y = three_columns(*shape, noise=0.0)
    assert_close(sbl.fit(A, y).mean, x, 1e-9)
    assert_close(sbl.fit(A, y, noise_variance=0).mean, x, 1e-9)
    assert 0.5e-6 < sbl.fit(*three_columns(*shape, noise=1e-6)[::2]).noise_variance ** 0.5 < 2e-6


@pytest.mark.parametrize("shape", [(20, 14), (30, 25), (100, 95)])
def test_a_dense_system_without_noise_is_solved(shape):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        A, x = draw(rng, shape), draw(rng, shape[1])
        assert_close(sbl.fit(A, A @ x).mean, x, 1e-6)


def test_a_dense_signal_without_noise_is_predicted_when_a_wide_matrix_lacks_rank():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        A = draw(rng, (90, 36))[:, np.r_[0:36, rng.integers(36, size=26)]]
        y = A @ draw(rng, 62)
        assert_close(sbl.fit(A[:42], y[:42]).predict(A[42:]), y[42:], 0.02)


@pytest.mark.parametrize("shape", [(200, 50), (40, 200)])
def test_pure_noise_selects_almost_nothing(shape):
    rng = np.random.default_rng(0)
    fits = [sbl.fit(draw(rng, shape), draw(rng, shape[0])) for _ in range(30)]
    assert np.mean([len(result.support) for result in fits]) < 0.5
    assert np.mean([result.noise_variance for result in fits]) == pytest.approx(1.0, abs=0.2)


def test_one_row_and_one_column():
    assert np.isfinite(sbl.fit([[1.0, 2.0, 3.0]], [4.0]).predict(np.eye(3), True)).all()
    assert sbl.fit(X, Y).mean == pytest.approx([2.0], rel=1e-3)


def test_every_numeric_type_is_fitted_as_float64():
    rng = np.random.default_rng(0)
    A = (rng.random((60, 80)) < 0.5).astype(np.uint8)
    y = 200 * A[:, 3].astype(int) + rng.integers(-3, 4, 60)
    expected = sbl.fit(A.astype(float), y.astype(float)).mean
    frozen = np.repeat(A.astype(float), 2, 1)[:, ::2]
    frozen.flags.writeable = False
    for matrix in A, A.astype(np.float32), A.astype(bool), frozen:
        assert_close(sbl.fit(matrix, y).mean, expected)


@pytest.mark.parametrize("kind", ["complex A", "complex y"])
def test_one_complex_argument_makes_both_complex(kind):
    A, y, *_ = case((30, 60), kind)
    mixed, both = sbl.fit(A, y), sbl.fit(A.astype(complex), y.astype(complex))
    assert_close(mixed.mean, both.mean, 1e-6)
    assert mixed.log_evidence == pytest.approx(both.log_evidence)


@pytest.mark.parametrize("max_iter", [1, 2, 3])
def test_a_fit_cut_short_warns_and_is_consistent(max_iter):
    A, _, y = three_columns()
    with pytest.warns(sbl.ConvergenceWarning):
        result = sbl.fit(A, y, max_iter=max_iter)
    assert not result.converged
    assert_is_posterior(result, A, y)


@pytest.mark.parametrize("noise", [None, 0.01])
def test_the_second_group_of_an_identity(noise):
    result = sbl.fit(np.eye(6), [0.01, -0.02, 0.01, 1, -2, 1.5], groups=3, noise_variance=noise)
    assert list(result.support) == [3, 4, 5]
    assert list(sbl.fit(np.eye(6), [0, 0, 0, 1, 2, 3], groups=3).support) == [3, 4, 5]
