"""A tall Dask array gives the answer that the same array gives in memory."""

import tracemalloc
from collections import Counter

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from reference import assert_close, case

import sblkit as sbl
from sblkit.linalg import tiles


def assert_same(result, expected, rows, tolerance=1e-6):
    assert list(result.support) == list(expected.support)
    for field in "mean", "variance", "inclusion", "noise_variance", "log_evidence":
        assert_close(getattr(result, field), getattr(expected, field), tolerance)
    for pair in zip(result.predict(rows, True), expected.predict(rows, True), strict=True):
        assert_close(*pair, tolerance)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("noise", [None, "number", "vector", "matrix"])
@pytest.mark.parametrize(
    "form", [{}, {"kind": "complex", "vectors": 3, "groups": 3}, {"kind": "complex y"}]
)
def test_every_form_matches_the_fit_in_memory(intercept, noise, form):
    A, y, _, variance, groups, _ = case((200, 12), noise=noise or "number", **form)
    options = {"noise_variance": noise and variance, "groups": groups, "intercept": intercept}
    result = sbl.fit(da.from_array(A + 1, (70, -1)), da.from_array(y, 45), **options)
    assert_same(result, sbl.fit(A + 1, y, **options), A[:5])


@pytest.mark.parametrize("chunks", [-1, (3, 5), ((1, 0, 59), (12,))])
@pytest.mark.parametrize("solver", ["newton", "mackay"])
def test_any_chunks_will_do(chunks, solver):
    A, y, *_ = case((60, 12))
    options = {"solver": solver, "prior": "flat", "intercept": True}
    assert_same(sbl.fit(da.from_array(A, chunks), y, **options), sbl.fit(A, y, **options), A)


def test_a_large_offset_costs_no_accuracy():
    A, y, *_ = case((5000, 8))
    # Rounded to 20 binary places, so that adding the offset is exact.
    A, y = np.round(A * 2**20) / 2**20, np.round(y * 2**20) / 2**20
    result = sbl.fit(da.from_array(A + 1e9, (300, -1)), y + 1e9, intercept=True)
    expected = sbl.fit(A, y, intercept=True)
    assert list(result.support) == list(expected.support)
    assert_close(result.mean, expected.mean, 1e-7)
    assert_close(result.noise_variance, expected.noise_variance, 1e-6)


def test_tiny_noise_is_not_lost_beside_the_signal():
    A, _, x, *_ = case((5000, 8))
    y = A @ x + 1e-7 * np.random.default_rng(1).standard_normal(5000)
    result = sbl.fit(da.from_array(A, (700, -1)), y)
    assert list(result.support) == list(np.flatnonzero(x))
    assert result.noise_variance == pytest.approx(1e-14, rel=0.1, abs=0)


def test_constant_repeated_and_sorted_indicator_columns():
    A, y, *_ = case((900, 6))
    step = np.arange(900) >= 600
    A = np.column_stack([A, np.full(900, 0.1), np.zeros(900), step, A[:, 0]])
    result = sbl.fit(da.from_array(A, (300, -1)), y + 3 * step, intercept=True)
    assert not result.mean[6:8].any()
    assert_close(result.predict(A), sbl.fit(A, y + 3 * step, intercept=True).predict(A), 1e-5)


def test_a_constant_y_gives_an_empty_model():
    A = da.from_array(case((100, 4)).A, (30, -1))
    result = sbl.fit(A, np.full(100, 0.7), intercept=True)
    assert (len(result.support), result.intercept) == (0, 0.7)


def test_a_data_frame_keeps_its_names():
    A, y, *_ = case((100, 4))
    frame = dd.from_pandas(pd.DataFrame(A, columns=list("abcd")).assign(y=y), npartitions=3)
    result = sbl.fit(frame[list("abcd")], frame["y"])
    assert result.names == tuple("abcd")
    assert_same(result, sbl.fit(A, y), A)


def test_each_block_is_read_once_and_few_are_held():
    reads = Counter()

    def read(block_id):
        reads[block_id] += 1
        return np.random.default_rng(block_id).standard_normal((10_000, 10))

    table = da.map_blocks(read, chunks=((10_000,) * 100, (10,)), meta=np.zeros((0, 0)))
    tracemalloc.start()
    try:
        with dask.config.set(num_workers=2):
            result = sbl.fit(table[:, :9], 2 * table[:, 4] + table[:, 9], intercept=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert list(result.support) == [4]
    assert list(reads.values()) == [1] * 100
    assert peak < table.nbytes / 4


def test_the_arrays_behind_the_blocks_are_not_modified():
    A, y, *_ = case((100, 4))
    kept = da.from_array(A, (30, -1)).persist()
    sbl.fit(kept, y, intercept=True, noise_variance=np.arange(1.0, 101.0))
    assert np.array_equal(kept.compute(), A)


def test_a_wide_array_is_loaded_unless_it_is_too_large():
    A, y, *_ = case((14, 24))
    assert_same(sbl.fit(da.from_array(A, 5), y), sbl.fit(A, y), A)
    with pytest.raises(MemoryError, match=r"8000 GB.*no more rows"):
        sbl.fit(da.ones((10**5, 10**7)), np.ones(10**5))


def test_bad_input_is_named():
    A, y, *_ = case((100, 4))
    with pytest.raises(ValueError, match="A has 100 rows"):
        sbl.fit(da.from_array(A), y[1:])
    with pytest.raises(ValueError, match="A must have 2 dimensions"):
        sbl.fit(da.from_array(y), y)
    with pytest.raises(ValueError, match=r"per-row.*A.compute\(\)"):
        sbl.fit(da.from_array(A), y, noise_variance="per-row")
    A[77, 2] = np.nan
    with pytest.raises(ValueError, match=r"A must be finite.*row 77, column 2"):
        sbl.fit(da.from_array(A, (30, -1)), y)


def test_progress_goes_to_standard_error(capsys):
    A, y, *_ = case((100, 4))
    sbl.fit(da.from_array(A, 30), y, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "100% Completed" in err


@pytest.mark.parametrize("shape", [(5, 1), (1000, 7), (333, 150)])
@pytest.mark.parametrize("unit", [1, 1j])
def test_products_in_pieces_equal_whole_ones(shape, unit):
    real, other = np.random.default_rng(0).standard_normal((2, *shape))
    a = real + unit * other
    gram = a.conj().T @ a
    assert_close(tiles.gram(a), gram)
    assert_close(tiles.cholesky(gram), np.linalg.cholesky(gram))
    assert_close(tiles.times(a, gram), a @ gram)
    assert tiles.cholesky(tiles.gram(np.hstack([a, a]))) is None
