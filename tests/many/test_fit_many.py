"""`fit_many` and `Results`, on few enough columns that each is fitted alone, and on more."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from reference import assert_close, case, separate_problems
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import sblkit as sbl
from sblkit.api.many import workers

A = case((30, 60)).A
X, Y = separate_problems(A, 40)


@pytest.mark.parametrize("shape", [(30, 60), (60, 12)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"groups": 3, "intercept": True},
        {"prior": "flat", "noise_variance": 0.01},
        {"solver": "mackay", "noise_variance": 0.01},
        {"correlation": "block", "groups": 3},
    ],
    ids=str,
)
def test_a_few_columns_get_exactly_what_fit_gives(shape, options):
    A = case(shape).A
    Y = separate_problems(A, 3)[1]
    for result, y in zip(sbl.fit_many(A, Y, **options), Y.T, strict=True):
        expected = sbl.fit(A, y, **options)
        assert_close(result.mean, expected.mean)
        assert result.log_evidence == pytest.approx(expected.log_evidence)


@pytest.mark.parametrize("form", [sparse.csr_array, list])
def test_other_forms_of_the_dictionary(form):
    assert_close(sbl.fit_many(form(A), Y[:, :3]).mean, sbl.fit_many(A, Y[:, :3]).mean, 1e-6)


def test_copies_of_a_row_are_counted_as_by_fit():
    Y = np.tile(separate_problems(A, 20, 3, 0.01)[1], (2, 1))
    Y[:, 1::2] += 0.1 * np.random.default_rng(0).standard_normal((len(Y), 10))
    twice = np.tile(A, (2, 1))
    results = sbl.fit_many(twice, Y)
    assert results[0].n_iter > 0 and results[1].n_iter == 0
    for result, y in zip(results[::2], Y.T[::2], strict=True):
        assert result.noise_variance == pytest.approx(sbl.fit(twice, y).noise_variance)


def test_results_are_a_sequence_with_stacked_fields():
    results = sbl.fit_many(A, Y + 5, intercept=True)
    assert isinstance(results, sbl.Results)
    assert repr(results) == "<Results: 40 problems, 40 converged, 0 failed>"
    assert_close(results.mean, X, 0.1)
    assert_close(results.intercept, np.full(40, 5.0), 0.05)
    for field in "mean", "variance", "gamma", "inclusion", "noise_variance", "log_evidence":
        assert np.array_equal(getattr(results, field)[..., 7], getattr(results[7], field))
    assert results[-1] is results[39]
    assert np.array_equal(pickle.loads(pickle.dumps(results[10:20])).mean, results.mean[:, 10:20])


def test_a_result_keeps_the_names_of_a_table_and_can_be_saved(tmp_path):
    frame = pd.DataFrame(A).add_prefix("x")
    result = sbl.fit_many(frame, pd.DataFrame(Y), intercept=True)[3]
    result.save(tmp_path / "one.npz")
    loaded = sbl.load(tmp_path / "one.npz")
    assert loaded.names == tuple(frame.columns)
    assert np.array_equal(loaded.predict(frame, True), result.predict(frame, True))


@pytest.mark.parametrize("count", [5, 40])
def test_bad_columns_are_reported_by_index_and_lose_nothing_else(count):
    spoilt = Y[:, :count].copy()
    spoilt[4, 1], spoilt[:, 3] = np.nan, 1e200
    with pytest.warns(UserWarning, match="Columns 1, 3 of Y could not be fitted") as caught:
        results = sbl.fit_many(A, spoilt)
    assert [warning.filename for warning in caught] == [__file__]
    assert list(results.errors) == [1, 3]
    assert "y[4] is nan" in results.errors[1]
    assert list(results[2:].errors) == [1]
    good = np.isin(np.arange(count), [1, 3], invert=True)
    assert list(results.converged) == list(good)
    assert_close(results.mean[:, good], sbl.fit_many(A, Y[:, :count]).mean[:, good])
    assert np.isnan(results.mean[:, ~good]).all()
    assert np.isnan(results[1].predict(A, return_std=True)).all()


def test_columns_that_stop_early_share_one_warning():
    with pytest.warns(sbl.ConvergenceWarning, match="Columns 0, 1, .* and 30 more") as caught:
        results = sbl.fit_many(A, Y, max_iter=1, solver="em")
    assert len(caught) == 1
    assert not results.converged.any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Y": Y.T}, r"Y has shape \(40, 30\), but A has 30 rows; pass its transpose"),
        ({"Y": Y[:, 0]}, "Y must have 2 dimensions"),
        ({"Y": Y[:, :0]}, "Y is empty"),
        ({"Y": Y * np.nan}, "y must be finite"),
        ({"A": A * np.inf}, "A must be finite"),
        ({"A": A[0], "correlation": "time"}, "A must have 2 dimensions"),
        ({"A": da.from_array(A)}, "needs A in memory"),
        ({"groups": 7}, "groups=7 does not divide"),
        ({"init": np.ones(3)}, "init needs one entry"),
        ({"solver": "fast"}, "solver must be one of"),
        ({"callback": print}, "no callback"),
        ({"n_jobs": 0}, "n_jobs must be an integer"),
        ({"client": "local"}, "client must be a dask.distributed.Client"),
        ({"client": "local", "n_jobs": 2}, "not both"),
    ],
)
def test_a_mistake_that_concerns_every_column_is_raised(change, message):
    with pytest.raises(ValueError, match=message):
        sbl.fit_many(**{"A": A, "Y": Y, **change})


def test_inputs_are_not_modified():
    given = A.copy(), Y.copy()
    sbl.fit_many(*given, intercept=True)
    assert np.array_equal(given[0], A)
    assert np.array_equal(given[1], Y)


def test_fits_in_threads_agree_and_leave_the_blas_setting_alone():
    Y = separate_problems(A, 20, 3, 0.01)[1]
    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        first, *others = pool.map(lambda _: sbl.fit_many(A, Y).mean, range(3))
        assert threadpool_info() == before
    assert all(np.array_equal(first, other) for other in others)


def test_progress_shows_on_standard_error_and_only_on_request(capfd):
    sbl.fit_many(A, Y)
    assert capfd.readouterr() == ("", "")
    sbl.fit_many(A, Y, progress=True)
    out, err = capfd.readouterr()
    assert not out
    assert "40 of 40 problems" in err


def test_other_processes_give_the_same_answers_and_reports(monkeypatch):
    monkeypatch.setattr(workers, "WORTH_STARTING", 0.0)
    Y = separate_problems(A, 1200)[1]
    Y[0, 1190] = np.inf
    with pytest.warns(UserWarning, match="Column 1190 of Y"):
        here, there = sbl.fit_many(A, Y), sbl.fit_many(A, Y, n_jobs=2)
    assert there.errors == here.errors
    np.testing.assert_allclose(there.mean, here.mean, atol=1e-9)
