"""Bad input is named, good input is left alone, and units do not matter."""

import numpy as np
import pytest
from reference import assert_close, case

import sblkit as sbl

A, y, *_ = case((4, 6))


def spoilt(array, place, value):
    array = np.array(array, float)
    array[place] = value
    return array


BAD_FITS = [
    ({"A": spoilt(A, (1, 2), np.nan)}, r"A must be finite.*A\[1, 2\] is nan"),
    ({"A": spoilt(A, (3, 0), -np.inf)}, r"A\[3, 0\] is -inf"),
    ({"A": A * 1e200}, "A has entries so large"),
    ({"A": A[0]}, r"A must have 2 dimensions.*\(6,\)"),
    ({"A": A[:, :0]}, "A is empty"),
    ({"A": [[1, 2], [3]]}, "A is not a rectangular"),
    ({"A": A.astype(str)}, "A must hold numbers"),
    ({"y": spoilt(y, 2, np.inf)}, r"y\[2\] is inf"),
    ({"y": np.ma.masked_less(y, y.max())}, "y has masked"),
    ({"y": y[:3]}, r"y has shape \(3,\), but A has 4 rows"),
    ({"y": np.ones((2, 4))}, "y has shape.*transpose"),
    ({"y": np.ones((4, 0))}, "y is empty"),
    ({"y": np.ones((4, 1, 1))}, "y must have 1 or 2 dimensions"),
    ({"y": None}, "y must hold numbers"),
    ({"noise_variance": -1}, "noise_variance must be non-negative"),
    ({"noise_variance": np.nan}, "noise_variance must be finite"),
    ({"noise_variance": 1j}, "noise_variance must be real"),
    ({"noise_variance": "auto"}, "noise_variance must be None"),
    ({"noise_variance": [1, 1, 0, 1]}, r"noise_variance\[2\] is 0"),
    ({"noise_variance": [1, 1]}, r"noise_variance needs one entry per row of A \(4\)"),
    ({"noise_variance": np.eye(3)}, r"noise_variance.*shape \(4, 4\)"),
    ({"noise_variance": np.tri(4)}, "noise_variance must be symmetric"),
    ({"noise_variance": np.ones((4, 4))}, "noise_variance is not positive definite"),
    ({"noise_variance": -np.eye(4)}, "noise_variance is not positive definite"),
    ({"groups": 4}, "groups=4 does not divide the 6 columns"),
    ({"groups": 0}, "groups must be an integer of at least 1"),
    ({"groups": 1.5}, "groups must be an integer"),
    ({"groups": [0, 1]}, "groups needs one label per column"),
    ({"groups": [0, 0, 1, 1, 2, np.nan]}, r"groups\[5\] is nan"),
    ({"groups": [0, 0, 1, 1, 2, None]}, "groups must"),
    ({"groups": [[0, 1], [2, 3, 4, 5]]}, "groups needs one label per column"),
    ({"intercept": "no"}, "intercept must be True or False"),
    ({"solver": "lbfgs"}, "solver must be one of.*'newton'.*not 'lbfgs'"),
    ({"prior": "laplace"}, "prior must be one of"),
    ({"prior": "sparse", "solver": "em"}, "solver='em' cannot use prior='sparse'"),
    ({"correlation": "space"}, "correlation must be one of"),
    ({"init": np.ones(5)}, "init needs one entry per column"),
    ({"init": -np.ones(6)}, "init must be non-negative"),
    ({"tol": -1}, "tol must be non-negative"),
    ({"max_iter": 0}, "max_iter must be an integer of at least 1"),
    ({"callback": 3}, "callback must be a function"),
]


@pytest.mark.parametrize(("change", "message"), BAD_FITS)
def test_fit_names_the_argument_and_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        sbl.fit(**{"A": A, "y": y, **change})


@pytest.mark.parametrize(
    ("gamma", "noise", "message"),
    [
        (spoilt(np.ones(6), 4, -1), 1.0, r"gamma\[4\] is -1"),
        (np.ones(5), 1.0, "gamma needs one entry per column"),
        (np.ones(6), 0.0, "noise_variance must be positive"),
        (np.ones(6), None, "noise_variance must be positive"),
    ],
)
def test_posterior_names_the_argument_and_the_cause(gamma, noise, message):
    with pytest.raises(ValueError, match=message):
        sbl.posterior(A, y, gamma, noise)


def test_a_result_checks_what_it_is_given():
    result = sbl.posterior(A, y, np.ones(6), 1.0)
    with pytest.raises(ValueError, match="A_new has 5 columns, but the fit had 6"):
        result.predict(A[:, :5])
    with pytest.raises(ValueError, match=r"A_new\[0, 1\] is nan"):
        result.predict(spoilt(A, (0, 1), np.nan))
    with pytest.raises(ValueError, match="size must be an integer"):
        result.sample(0)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(14, 24), (40, 12)])
@pytest.mark.parametrize("noise", ["number", "vector", "matrix"])
@pytest.mark.parametrize("solver", ["newton", "mackay"])
def test_inputs_are_neither_modified_nor_kept(order, shape, noise, solver):
    # Copies are compared, because BLAS can write to an array that is marked read-only.
    A, y, _, noise, _, gamma = case(shape, "complex", 2, noise=noise)
    inputs = [np.array(value, order=order) for value in (A, y, gamma, noise)]
    results = [
        sbl.posterior(*inputs),
        sbl.fit(*inputs[:2], init=inputs[2], noise_variance=inputs[3], solver=solver, prior="flat"),
    ]
    for given, original in zip(inputs, (A, y, gamma, noise), strict=True):
        assert np.array_equal(given, original)
        for result in results:
            assert not np.shares_memory(given, result.gamma)
            assert not np.shares_memory(given, result.noise_variance)


@pytest.mark.parametrize("solver", ["newton", "em", "mackay", "convex"])
@pytest.mark.parametrize("noise", [0.05, None])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_answers_follow_the_units_of_y_and_of_each_column(solver, noise, unit):
    A, y, *_ = case((40, 12))
    columns = np.geomspace(1e-6, 1e6, 12)
    options = {"solver": solver, "prior": "flat"}
    plain = sbl.fit(A, y, noise_variance=noise, **options)
    scaled = sbl.fit(A * columns, y * unit, noise_variance=noise and noise * unit**2, **options)
    assert list(scaled.support) == list(plain.support)
    assert_close(scaled.mean * columns / unit, plain.mean, 1e-6)
    assert_close(scaled.variance * (columns / unit) ** 2, plain.variance, 1e-6)
    assert_close(scaled.noise_variance / unit**2, plain.noise_variance, 1e-6)
    assert_close(scaled.log_evidence + 40 * np.log(unit), plain.log_evidence, 1e-6)
