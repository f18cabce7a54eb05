"""Warm starts, the callback, the progress bar and warnings."""

import numpy as np
import pytest
import reference
from reference import assert_close, assert_is_optimal, assert_is_posterior, case

import sblkit as sbl

A, y, _, NOISE, _, GAMMA = case((40, 16))


def fit(**options):
    return sbl.fit(A, y, prior="flat", **options)


@pytest.mark.parametrize("noise", [NOISE, None])
def test_a_warm_start_at_the_optimum_takes_no_step(noise):
    first = fit(noise_variance=noise)
    again = fit(noise_variance=noise, init=first)
    assert (again.n_iter, again.converged) == (0, True)
    assert_close(again.mean, first.mean)


def test_a_start_from_every_column_still_prunes():
    result = fit(noise_variance=NOISE, init=GAMMA)
    assert result.history[0] == pytest.approx(reference.cost(A, y, GAMMA, NOISE))
    assert_is_optimal(result, A, y)


@pytest.mark.parametrize("solver", ["newton", "mackay"])
def test_the_callback_sees_each_iteration_in_the_callers_units(solver):
    seen = []
    result = fit(solver=solver, callback=seen.append)
    assert [step.iteration for step in seen] == list(range(1, result.n_iter + 1))
    costs = [reference.cost(A, y, step.gamma, step.noise_variance) for step in seen]
    assert_close([step.cost for step in seen], costs)
    assert_close(result.history[1:], costs)
    assert_close(seen[-1].gamma, result.gamma)


def test_the_callback_can_stop_the_fit():
    with pytest.warns(sbl.ConvergenceWarning, match="callback"):
        result = fit(callback=lambda step: step.iteration == 2)
    assert (result.n_iter, result.converged) == (2, False)


@pytest.mark.parametrize("solver", ["newton", "em", "mackay", "convex"])
def test_stopping_early_warns_at_the_callers_line_and_stays_consistent(solver):
    with pytest.warns(sbl.ConvergenceWarning, match="max_iter=1") as caught:
        result = fit(solver=solver, max_iter=1)
    assert [warning.filename for warning in caught] == [__file__]
    assert (result.n_iter, result.converged) == (1, False)
    assert_is_posterior(result, A, y)


def test_a_collapsed_noise_estimate_is_reported():
    wide = case((20, 80))
    with pytest.warns(UserWarning, match="collapsed"):
        result = sbl.fit(wide.A, wide.y, prior="flat")
    assert result.noise_variance < wide.noise / 10


def test_progress_shows_on_standard_error_and_only_on_request(capfd):
    quiet = fit()
    assert capfd.readouterr() == ("", "")
    shown = fit(progress=True)
    out, err = capfd.readouterr()
    assert not out
    assert f"iteration {shown.n_iter}" in err
    assert np.array_equal(shown.mean, quiet.mean)
