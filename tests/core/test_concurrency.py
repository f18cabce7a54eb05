"""Ctrl-C stops any fit and leaves nothing behind, and threads do not disturb each other."""

import inspect
import itertools
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import sblkit as sbl
from sblkit.linalg import dense

rng = np.random.default_rng(0)
A = rng.standard_normal((40, 90))
Y = A[:, :6] @ rng.standard_normal((6, 8)) + 0.1 * rng.standard_normal((40, 8))
y, X = Y[:, 0], A[:, :6]
waves = np.exp(1j * np.outer(np.arange(12), [0.4, 1.5])) @ Y[:2] + Y[2:14] / 20

# Each takes a scale, so that threads work on different data and would show any mixing.
FITS = {
    "default": lambda c: sbl.fit(A, c * y).mean,
    "dense signal": lambda c: sbl.fit(A, c * A.sum(1)).mean,
    "flat": lambda c: sbl.fit(A, c * y, prior="flat", noise_variance=0.01 * c**2).mean,
    "mackay": lambda c: sbl.fit(X, c * y, solver="mackay").mean,
    "matrix-free": lambda c: sbl.fit(A, c * y, solver="matrix-free").mean,
    "block": lambda c: sbl.fit(A, c * y, groups=3, correlation="block").mean,
    "time": lambda c: sbl.fit(A, c * Y, correlation="time").mean,
    "per-row": lambda c: sbl.fit(A, c * Y, noise_variance="per-row").mean,
    "many": lambda c: sbl.fit_many(A, c * np.tile(Y, 3)).mean,
    "many, singly": lambda c: sbl.fit_many(A, c * Y[:, :2], groups=3).mean,
    "doa": lambda c: sbl.doa.ula(c * waves).angles,
    "spectral": lambda c: sbl.spectral.lines(c * waves[:, 0]).magnitudes,
    "SBLRegressor": lambda c: sbl.SBLRegressor().fit(A, c * y).coef_,
    "SBLClassifier": lambda c: sbl.SBLClassifier().fit(c * A, y > 0).coef_,
    "RVR": lambda c: sbl.RVR().fit(X, c * y).predict(X),
    "RVC": lambda c: sbl.RVC().fit(c * X, y > 0).predict_proba(c * X),
}


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_blas_threads():
    """Give the BLAS two threads, and require that every test leaves it so."""
    # Not a `with` block, in which threadpoolctl would ignore the limits that other threads set.
    with ThreadPoolExecutor(1) as pool:
        limits = pool.submit(threadpool_limits, 2, "blas").result()
    before = blas_threads()
    yield
    after = blas_threads()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limits.restore_original_limits).result()
    assert after == before


def calls_made(fit, interrupt_at=None):
    """Count the fit's calls of the package's functions, and press Ctrl-C at one of them."""
    counter = itertools.count()

    def watch(frame, event, _):
        ours = frame.f_globals.get("__name__", "").startswith("sblkit.")
        # A generator may be called only to be collected, where Python drops any exception.
        plain = not frame.f_code.co_flags & inspect.CO_GENERATOR
        if event == "call" and ours and plain and next(counter) == interrupt_at:
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setprofile(watch)
    try:
        fit(1.0)
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, handler)
    return next(counter)


@pytest.mark.parametrize("name", FITS)
def test_ctrl_c_stops_a_fit_wherever_it_is_and_spoils_no_later_one(name):
    fit = FITS[name]
    expected, threads = fit(1.0), threading.active_count()
    for call in np.linspace(0, calls_made(fit) - 1, 7).astype(int):
        with pytest.raises(KeyboardInterrupt):
            calls_made(fit, call)
    assert threading.active_count() <= threads
    with ThreadPoolExecutor(1) as pool:
        assert np.array_equal(pool.submit(fit, 1.0).result(), expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("matrix", [A, A + 1j * A[::-1]], ids=["real", "complex"])
def test_a_gram_matrix_in_pieces_is_the_whole_one(monkeypatch, matrix, order):
    monkeypatch.setattr(dense, "LONGEST_CALL", 0)
    monkeypatch.setattr(dense, "CHUNK_ENTRIES", 1000)
    expected = matrix.conj().T @ matrix
    np.testing.assert_allclose(dense.gram(np.array(matrix, order=order)), expected, atol=1e-12)


def test_fits_in_threads_give_the_answers_that_they_give_alone():
    jobs = list(itertools.product(FITS.values(), (1.0, 3.0)))
    alone = [fit(scale) for fit, scale in jobs]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda job: job[0](job[1]), jobs))
    finally:
        sys.setswitchinterval(interval)
    for answer, expected in zip(together, alone, strict=True):
        np.testing.assert_allclose(answer, expected, rtol=1e-9, atol=1e-12)
