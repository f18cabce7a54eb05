"""Form the posterior on whichever side has the smaller matrix to factor."""

import numpy as np

from sblkit.inference.coefficient_side import CoefficientSide
from sblkit.inference.conditional import Conditional
from sblkit.inference.measurement_side import MeasurementSide
from sblkit.inference.subset import Subset
from sblkit.linalg.dense import Array
from sblkit.model.problem import Problem


def condition(subset: Subset, gamma: Array, noise: float) -> Conditional:
    """Return the posterior for one variance per group of ``subset``; zeros leave the subset."""
    if not gamma.all():
        active = gamma.nonzero()[0]
        subset, gamma = subset.keep(active), gamma[active]
    m, k = subset.columns.shape
    if k <= m and k < subset.problem.n_rows:
        return CoefficientSide(subset, gamma, noise)
    return MeasurementSide(subset, gamma, noise)


def condition_on(problem: Problem, gamma: Array, noise: float) -> Conditional:
    """Return the posterior for one variance per group of the problem, zeros included."""
    reachable = problem.groups.total(problem.dictionary.energy) > 0
    active = np.flatnonzero((gamma > 0) & reachable)
    return condition(Subset(problem, active), gamma[active], noise)
