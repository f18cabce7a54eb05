"""The matrix-free solver runs on the arrays of another library, on a device of its own."""

import array_api_strict as xp
import numpy as np
import pytest
from transforms import blur, error, spikes

import sblkit as sbl

DEVICE = xp.Device("device1")


def problem(kind):
    rng = np.random.default_rng(0)
    A = blur(120, 1.5) if kind == "blur" else rng.standard_normal((120, 240))
    if kind == "alike":
        A = np.repeat(rng.standard_normal((120, 110)), 3, 1) + 0.5 * rng.standard_normal((120, 330))
    if kind == "complex":
        A = A + 1j * rng.standard_normal(A.shape)
    x = spikes(rng, A.shape[1], 6)
    return A, A @ x + 0.02 * rng.standard_normal(120), x


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("real", {}),
        ("complex", {}),
        ("blur", {}),
        ("alike", {}),
        ("real", {"prior": "sparse", "groups": np.repeat(np.arange(120), [1, 3] * 60)}),
        ("complex", {"intercept": True, "noise_variance": np.full(120, 4e-4)}),
    ],
)
def test_a_matrix_on_a_device_gives_the_numpy_answer(kind, options):
    A, y, _ = problem(kind)
    result = sbl.fit(xp.asarray(A, device=DEVICE), xp.asarray(y, device=DEVICE), **options)
    expected = sbl.fit(A, y, solver="matrix-free", **options)
    assert result.solver == "matrix-free"
    np.testing.assert_array_equal(result.support, expected.support)
    np.testing.assert_allclose(result.mean, expected.mean, atol=1e-3)


def test_an_operator_works_on_the_device_of_y():
    A, y, x = problem("real")
    matrix = xp.asarray(A, dtype=xp.float32, device=DEVICE)

    class Operator:
        shape, dtype = A.shape, xp.float32

        def matvec(self, x):
            return matrix @ x

        def rmatvec(self, u):
            return u @ matrix

    result = sbl.fit(Operator(), xp.asarray(y, device=DEVICE))
    assert error(result.mean, x) < 0.01
    np.testing.assert_allclose(result.predict(matrix), A @ result.mean, atol=1e-5)
