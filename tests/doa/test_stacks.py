"""Products that are cut into pieces, against whole ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sblkit.linalg import stacks


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(3, 0, 2), (701, 20, 9), (20, 701, 1), (9, 20, 701), (170, 171, 172)]
)
def test_products_of_every_size(count, m, k, n):
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((count, k, 2 * size)).view(complex) for size in (m, n))
    assert_allclose(stacks.correlate(a, b), a.conj().mT @ b, atol=1e-10)
    assert_allclose(stacks.gram(a), a.conj().mT @ a, atol=1e-10)
