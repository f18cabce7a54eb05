"""One table: real or complex, one vector or many, groups, each form of noise, tall or wide."""

import numpy as np
import pytest
import reference
from reference import assert_close, assert_is_optimal, assert_is_posterior, case

import sblkit as sbl

pytestmark = [
    pytest.mark.parametrize("kind", ["real", "complex", "complex A", "complex y"]),
    pytest.mark.parametrize("vectors", [None, 3, 50]),
    pytest.mark.parametrize("groups", [None, 3, "labels"]),
]


@pytest.mark.parametrize("shape", [(14, 24), (40, 12)], ids=["wide", "tall"])
@pytest.mark.parametrize("noise", ["number", "vector", "matrix"])
def test_known_noise(kind, vectors, groups, shape, noise):
    A, y, _, noise, groups, gamma = case(shape, kind, vectors, groups, noise)
    assert_is_posterior(sbl.posterior(A, y, gamma, noise), A, y)

    options = {"noise_variance": noise, "groups": groups, "prior": "flat"}
    with pytest.warns(sbl.ConvergenceWarning):
        stepped = sbl.fit(A, y, solver="em", init=gamma, max_iter=1, tol=0, **options)
    moment = reference.second_moment(A, y, gamma, noise)
    assert_close(stepped.gamma, reference.group_mean(moment, groups))

    result = sbl.fit(A, y, **options)
    assert_is_optimal(result, A, y, groups)
    assert_is_posterior(result, A, y)
    assert_close(result.noise_variance, noise)
    assert_close(result.gamma, reference.group_mean(result.gamma, groups))
    assert list(result.support) == list(np.flatnonzero(result.gamma))


def test_learned_noise(kind, vectors, groups):
    A, y, _, _, groups, _ = case((40, 12), kind, vectors, groups)
    result = sbl.fit(A, y, groups=groups, prior="flat")
    assert_is_optimal(result, A, y, groups)
    assert_is_posterior(result, A, y)
    s, q = reference.noise_slopes(A, y, result.gamma, result.noise_variance)
    assert q / s == pytest.approx(1, abs=1e-3)
