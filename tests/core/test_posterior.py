"""The posterior for a known gamma."""

import tracemalloc

import numpy as np
import pytest
import reference
from reference import assert_close, assert_is_posterior, case
from scipy.stats import multivariate_normal

import sblkit as sbl


@pytest.mark.parametrize("kind", ["real", "complex"])
@pytest.mark.parametrize("kept", [0, 1, 13, 14, 15, 24])
def test_zeros_in_gamma_are_exact_on_either_side_of_the_row_count(kind, kept):
    A, y, _, noise, _, gamma = case((14, 24), kind)
    gamma[np.random.default_rng(kept).permutation(24)[kept:]] = 0.0
    result = sbl.posterior(A, y, gamma, noise)
    assert_is_posterior(result, A, y)
    assert_close(result.gamma, gamma)
    assert list(result.support) == list(np.flatnonzero(gamma))
    assert not result.mean[gamma == 0].any()
    assert not result.variance[gamma == 0].any()


def test_one_measurement_of_one_coefficient():
    result = sbl.posterior([[2]], [5], [1], 1)
    assert (result.mean[0], result.variance[0]) == pytest.approx((2.0, 0.2))


def test_log_evidence_is_the_gaussian_density():
    A, Y, _, noise, _, gamma = case(vectors=3, noise="matrix")
    density = multivariate_normal(cov=reference.data_covariance(A, gamma, noise))
    assert sbl.posterior(A, Y, gamma, noise).log_evidence == pytest.approx(
        density.logpdf(Y.T).sum()
    )


def test_complex_log_evidence_is_the_density_of_both_parts():
    A, y, _, noise, _, gamma = case(kind="complex")
    C = reference.data_covariance(A, gamma, noise) / 2
    density = multivariate_normal(cov=np.block([[C.real, -C.imag], [C.imag, C.real]]))
    expected = density.logpdf(np.concatenate([y.real, y.imag]))
    assert sbl.posterior(A, y, gamma, noise).log_evidence == pytest.approx(expected)


def test_a_column_of_zeros_keeps_its_prior():
    A, y, _, noise, _, gamma = case()
    A[:, 5] = 0.0
    assert_is_posterior(sbl.posterior(A, y, gamma, noise), A, y)


@pytest.mark.parametrize("shape", [(30, 8), (8, 8)])
def test_variances_do_not_cancel_when_the_noise_is_tiny(shape):
    A, _, x, _, _, gamma = case(shape)
    result = sbl.posterior(A, A @ x, gamma, 1e-16)
    assert_close(result.mean, x)
    assert_close(result.variance, 1e-16 * np.linalg.inv(A.T @ A).diagonal(), 1e-6)


@pytest.mark.parametrize("shape", [(5, 4000), (4000, 5)])
def test_no_square_matrix_is_built_on_the_long_side(shape):
    A, y, _, noise, _, gamma = case((5, shape[1]))
    A, y = np.resize(A, shape), np.resize(y, shape[0])
    tracemalloc.start()
    try:
        sbl.posterior(A, y, gamma, noise)
        sbl.fit(A, y, noise_variance=noise, prior="flat")
        sbl.fit(A, y, noise_variance=noise, solver="em", tol=0.5)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * max(shape) ** 2 / 10
