"""Whether the columns of an operator have close rivals, as those of a blur do."""

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.operator import unit_rows
from sblkit.model.product_problem import ProductProblem

# This many of the columns that best match the data are looked at, and as many others.
SAMPLES = 4

# Columns are coherent if their squared correlation with their closest rival averages this.
COHERENT = 0.3


def is_coherent(problem: ProductProblem, rng: np.random.Generator) -> bool:
    """Judge from a few columns of the Gram matrix."""
    operator, energy = problem.operator, problem.host.dictionary.energy
    usable = np.flatnonzero(energy)
    if len(usable) <= SAMPLES:
        return True
    match = dense.row_energy(operator.correlate(problem.host.data))[usable]
    best = usable[np.argpartition(-match, SAMPLES)[:SAMPLES]]
    rivalry = []
    for i in np.append(best, rng.choice(usable, SAMPLES)).tolist():
        overlap = dense.row_energy(operator.correlate(operator.times(unit_rows(len(energy), [i]))))
        overlap[i] = 0.0
        rivalry.append((overlap[usable] / energy[usable]).max() / energy[i])
    return bool(np.mean(rivalry) > COHERENT)
