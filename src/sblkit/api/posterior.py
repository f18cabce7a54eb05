"""`posterior`: the answer for a known gamma."""

from typing import Any

import numpy as np

from sblkit.api import checks
from sblkit.api.operands import as_dictionary
from sblkit.api.result import Result
from sblkit.api.units import standardize
from sblkit.inference.condition import condition
from sblkit.inference.subset import Subset


def posterior(A: Any, y: Any, gamma: Any, noise_variance: Any) -> Result:
    """Return the posterior of x for known prior variances and noise. Nothing is learned.

    Parameters
    ----------
    A : array_like, sparse matrix or linear operator of shape (m, n)
    y : array_like of shape (m,) or (m, T)
    gamma : array_like of shape (n,)
        The prior variance of each coefficient. Zeros are allowed.
    noise_variance : float, or array_like of shape (m,) or (m, m)

    Returns
    -------
    Result

    Examples
    --------
    >>> import sblkit as sbl
    >>> sbl.posterior([[1, 0], [0, 1]], [2, 2], gamma=[3, 0], noise_variance=1).mean
    array([1.5, 0. ])
    """
    dictionary = as_dictionary(A, exact=False)
    m, n = dictionary.shape
    y = checks.measurements(y, m)
    gamma = checks.variances("gamma", gamma, n, "column of A")
    problem, units = standardize(dictionary, y, noise_variance, floor=0.0)
    if not problem.noise:
        raise ValueError(f"noise_variance must be positive, not {noise_variance!r}")
    active = np.flatnonzero(gamma)
    state = condition(Subset(problem, active), units.gamma_in(gamma)[active], problem.noise)
    return units.result(
        state, active, np.sign(gamma), [state.cost], converged=True, prior="fixed", solver="none"
    )
