"""Choose the solver for a sparse matrix, an operator or an array on a device."""

from dataclasses import replace
from typing import Any

import numpy as np

from sblkit.api.direct import fit_direct
from sblkit.api.matrix_free import fit_matrix_free
from sblkit.api.operands import LARGEST_EXACT, SMALL_OPERATOR, as_dictionary
from sblkit.api.operators import checked_operator, is_operator, to_host
from sblkit.api.options import Iteration, Options
from sblkit.api.result import Result
from sblkit.linalg.arrays import is_foreign
from sblkit.model.dictionary import DenseDictionary, Dictionary
from sblkit.model.operator import OperatorDictionary

# The column norms of an operator are exact if that takes no more products than this.
FEW_PRODUCTS = 256

# The flat prior keeps so many columns that probes pay off only beyond this many rows and columns.
FLAT_SIDE = 4096

# A sparse matrix stays with the exact solver while the gathered columns hold this many entries
# (256 MB), and factoring them takes this many multiplications (a second or so).
MOST_ENTRIES, MOST_MULTIPLICATIONS = 2**25, 2e10


class _Outgrown(Exception):
    """The support has become too large for the exact solver."""


def fit_large(A: Any, y: Any, options: Options) -> Result:
    """Fit with the solver that ``options`` name, or with the one that suits the problem."""
    given = {name: to_host(getattr(options, name)) for name in ("noise_variance", "groups", "init")}
    options, on_device = replace(options, **given), is_foreign(A) or is_foreign(y)
    if not is_operator(A):
        return _fit_matrix(as_dictionary(A), to_host(y), options)
    if options.solver not in ("auto", "matrix-free"):
        return fit_direct(as_dictionary(A, y), to_host(y), options)
    m, n = (operator := checked_operator(A, y)).shape
    small = m * n <= SMALL_OPERATOR or (options.prior == "flat" and min(m, n) <= FLAT_SIDE)
    if options.solver == "auto" and small and m * n <= LARGEST_EXACT and not on_device:
        return fit_direct(as_dictionary(operator), y, options)
    dictionary = OperatorDictionary(operator, exact=min(m, n) <= FEW_PRODUCTS)
    fit = _fit_matrix if dictionary.exact and not on_device else fit_matrix_free
    return fit(dictionary, to_host(y), options)


def _fit_matrix(dictionary: Dictionary, y: Any, options: Options) -> Result:
    """Start with the exact solver, and change over if the support grows too large for it."""
    if options.solver == "matrix-free":
        return fit_matrix_free(dictionary, y, options)
    m, n = dictionary.shape
    most = min(MOST_ENTRIES / m, (MOST_MULTIPLICATIONS / m) ** 0.5)
    if options.solver != "auto" or isinstance(dictionary, DenseDictionary) or n <= most:
        return fit_direct(dictionary, y, options)

    def watch(iteration: Iteration) -> Any:
        if np.count_nonzero(iteration.gamma) > most:
            raise _Outgrown
        return options.callback is not None and options.callback(iteration)

    try:
        return fit_direct(dictionary, y, replace(options, callback=watch))
    except _Outgrown:
        pass
    return fit_matrix_free(dictionary, y, options)
