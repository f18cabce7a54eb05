"""Sparse matrices and operators give what the dense matrix gives, or a clear refusal."""

import tracemalloc

import numpy as np
import pylops
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from transforms import error, sensing, spikes

import sblkit as sbl

FORMS = {
    "csr": sp.csr_array,
    "coo matrix": sp.coo_matrix,
    "scipy": aslinearoperator,
    "pylops": lambda A: pylops.MatrixMult(A, dtype=A.dtype),
}


def problem(m, n, dtype=float, vectors=()):
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape) + (dtype is complex and 1j * rng.standard_normal(shape))

    A, x = normal(m, n) * (rng.random((m, n)) < 0.2), np.zeros((n, *vectors), dtype)
    x[8:16] = normal(8, *vectors) + 2
    return A, A @ x + 0.1 * normal(m, *vectors)


def assert_alike(result, expected):
    np.testing.assert_array_equal(result.support, expected.support)
    np.testing.assert_allclose(result.mean, expected.mean, atol=1e-4)
    np.testing.assert_allclose(result.variance, expected.variance, rtol=1e-2, atol=1e-8)
    assert result.log_evidence == pytest.approx(expected.log_evidence, abs=1e-2)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("shape", [(40, 100), (200, 5400)])
def test_every_form_gives_the_dense_answer(form, dtype, shape):
    A, y = problem(*shape, dtype)
    result, expected = sbl.fit(FORMS[form](A), y), sbl.fit(A, y)
    assert_alike(result, expected)
    predictions = result.predict(FORMS[form](A[:9]), return_std=True)
    np.testing.assert_allclose(predictions, expected.predict(A[:9], return_std=True), atol=1e-3)


@pytest.mark.parametrize("form", ["csr", "scipy"])
@pytest.mark.parametrize(
    "options",
    [
        {"intercept": True},
        {"groups": 4},
        {"groups": 4, "correlation": "block"},
        {"correlation": "time"},
        {"noise_variance": np.linspace(0.01, 0.02, 200)},
        {"noise_variance": 0.01 * np.eye(200) + 0.002, "intercept": True},
        {"noise_variance": "per-row"},
    ],
    ids="+".join,
)
def test_options_mean_the_same_for_every_form(form, options):
    per_row = isinstance(options.get("noise_variance"), str)
    A, y = problem(40, 100, vectors=(30,)) if per_row else problem(200, 5400, vectors=(3,))
    options = {"prior": "sparse", **options}
    assert_alike(sbl.fit(FORMS[form](A), y, **options), sbl.fit(A, y, **options))


def test_a_real_operator_takes_complex_data():
    A, y = problem(200, 5400, vectors=(2,))
    operator = pylops.FunctionOperator(lambda x: A @ x.real, lambda u: A.T @ u.real, *A.shape)
    assert_alike(sbl.fit(operator, y @ [1, 1j]), sbl.fit(A, y @ [1, 1j]))


def test_a_chain_of_pylops_operators():
    rng, n = np.random.default_rng(0), 4096
    rows = np.sort(rng.choice(n, n // 4, replace=False))
    A = pylops.Restriction(n, rows, dtype=complex) @ pylops.signalprocessing.FFT(n, dtype=complex)
    x = spikes(rng, n, 100) * np.exp(2j * np.pi * rng.random(n))
    result = sbl.fit(A, A @ x + 0.01 * rng.standard_normal((n // 4, 2)) @ [1, 1j])
    assert result.solver == "matrix-free"
    assert error(result.mean, x) < 0.04
    assert result.noise_variance == pytest.approx(2e-4, rel=0.15)


@pytest.mark.parametrize(
    ("adjoint", "message"),
    [
        (lambda A, u: 1.01 * A.conj().T @ u, "dot test"),
        (lambda A, u: A.T @ u, "dot test"),
        (lambda A, u: np.roll(A.conj().T @ u, 1), "dot test"),
        (lambda A, u: np.nan * A.T @ u, "finite"),
        (None, "needs both matvec and rmatvec"),
    ],
)
def test_a_wrong_adjoint_is_caught(adjoint, message):
    A, y = problem(40, 100, complex)
    rmatvec = adjoint and (lambda u: adjoint(A, u))
    with pytest.raises(ValueError, match=message):
        sbl.fit(LinearOperator(A.shape, A.__matmul__, rmatvec, dtype=complex), y)


def test_an_operator_that_drops_the_imaginary_part_is_explained():
    A, y = problem(40, 100, complex)
    forward, backward = (lambda x: A @ x.real), (lambda u: (A.conj().T @ u).real)
    with pytest.raises(ValueError, match="linear only in a real x"):
        sbl.fit(LinearOperator(A.shape, forward, backward, dtype=complex), y)


def test_a_bad_sparse_entry_is_located():
    A, y = problem(40, 100)
    A[3, 7] = np.inf
    with pytest.raises(ValueError, match=r"A\[3, 7\] is inf"):
        sbl.fit(sp.csr_array(A), y)


def test_a_sparse_matrix_changes_solver_when_the_support_is_large():
    rng, m, n = np.random.default_rng(0), 40_000, 60_000
    places = rng.integers(m, size=8 * n), np.repeat(np.arange(n), 8)
    A = sp.csc_array((rng.standard_normal(8 * n), places), shape=(m, n))
    for k, solver in (10, "newton"), (1200, "matrix-free"):
        x = spikes(rng, n, k)
        result = sbl.fit(A, A @ x + 0.01 * rng.standard_normal(m))
        assert result.solver == solver
        assert error(result.mean, x) < 0.01


def test_a_large_operator_is_never_formed():
    n = 2**16
    A, y, x, _ = sensing(n, 1500)
    tracemalloc.start()
    result = sbl.fit(A, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150 * 8 * n
    assert error(result.mean, x) < 0.034


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "newton"},
        {"solver": "em"},
        {"correlation": "time"},
        {"noise_variance": "per-row"},
    ],
)
def test_exact_solvers_refuse_a_huge_operator(options):
    A, y, _, _ = sensing(2**18, 10)
    with pytest.raises(ValueError, match="Use solver='auto' or 'matrix-free'"):
        sbl.fit(A, np.tile(y[:, None], 5), **options)


def _halves(size):
    return LinearOperator((2, size), lambda x: x[:2], lambda u: np.resize(u, size), dtype=float)


@pytest.mark.parametrize(
    ("A", "options"),
    [
        (np.broadcast_to(np.uint8(1), (2**20, 2**22)), {}),
        (sp.coo_array(([1.0], ([0], [0])), shape=(2, 2**44)), {}),
        (_halves(2**44), {}),
        (sp.eye_array(2**20), {"solver": "em"}),
        (sp.eye_array(2**20), {"solver": "newton", "init": np.ones(2**20)}),
    ],
    ids=["dense", "sparse", "operator", "textbook", "start"],
)
def test_what_cannot_fit_in_memory_is_refused(A, options):
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB, but this machine has .*\. \w+"):
        sbl.fit(A, np.arange(A.shape[0]), **options)
