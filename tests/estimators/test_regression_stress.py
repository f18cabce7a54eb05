"""The first problems of the stress test."""

import pytest
from regression_stress import faults, many, regressor, rvr


@pytest.mark.parametrize(("subject", "count"), [(regressor, 30), (rvr, 30), (many, 8)])
def test_random_problems_are_solved_about_as_well_as_by_bayesian_ridge(subject, count):
    reports = [faults(subject, seed) for seed in range(count)]
    assert not [report for report in reports if report[1]]
