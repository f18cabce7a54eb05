"""Accept A in each of its forms."""

from functools import partial
from typing import Any

import numpy as np

from sblkit.api import checks
from sblkit.api.operators import FEWEST_VECTORS, checked_operator, is_operator, to_host, wrap
from sblkit.inference.covariance import Covariance
from sblkit.inference.probed_covariance import ProbedCovariance
from sblkit.linalg import dense
from sblkit.linalg.arrays import Space, random_signs
from sblkit.linalg.dense import Array
from sblkit.linalg.memory import SPLIT, require_memory
from sblkit.linalg.operator import Operator
from sblkit.model.dictionary import DenseDictionary, Dictionary
from sblkit.model.operator import OperatorDictionary
from sblkit.model.sparse import SparseDictionary

# Up to this many entries (2 MB), dense products beat the overhead of any other form.
SMALL = 2**18

# A product with an operator costs more than one with a sparse matrix, so more of them are formed.
SMALL_OPERATOR = 2**20

# Exact column norms take a minute or so for a fast transform of this many entries.
LARGEST_EXACT = 2**32

# A covariance that is itself estimated is read with this many products, to 6% in a std.
VARIANCE_PROBES = 128


def is_sparse(A: Any) -> bool:
    """Return whether ``A`` is a SciPy sparse matrix, without the cost of importing that package."""
    return hasattr(A, "tocsc") and hasattr(A, "__array_priority__")


def as_dictionary(A: Any, y: Any = None, exact: bool = True) -> Dictionary:
    """Return ``A`` as a dictionary with finite entries. An operator works where ``y`` lives.

    Without ``exact``, the column norms of a large operator are only good enough for scaling.
    """
    if isinstance(A, Dictionary):
        return A
    A = to_host(A)
    if isinstance(A, Operator) or is_operator(A):
        operator = A if isinstance(A, Operator) else checked_operator(A, y)
        (m, n), dictionary = operator.shape, OperatorDictionary(operator, exact)
        if exact and m * n > LARGEST_EXACT:
            raise ValueError(
                f"an exact solver would take {min(m, n):,} products just to find the column norms "
                f"of this {m} x {n} operator, and the limit is m n = 2^32. Use solver='auto' or "
                "'matrix-free', without correlation or noise_variance='per-row'."
            )
        if m * n > SMALL_OPERATOR:
            return dictionary
        A = dictionary.matrix()
    elif is_sparse(A):
        matrix = sparse_numbers("A", A)
        if matrix.shape[0] * matrix.shape[1] > SMALL:
            return _within_range(SparseDictionary(matrix))
        A = matrix.toarray()
    stored = DenseDictionary(checks.numbers("A", A, (2,)))
    # The column norms are needed anyway, and they are finite only if every entry is.
    if not np.isfinite(stored.energy).all():
        checks.finite("A", stored.matrix, (2,))
    return _within_range(stored)


def _within_range(dictionary: DenseDictionary | SparseDictionary) -> Dictionary:
    if not np.isfinite(dictionary.energy).all():
        raise ValueError("A has entries so large that their squares overflow; rescale it")
    if not dictionary.energy.all() and abs(dictionary.matrix[:, dictionary.energy == 0]).sum():
        raise ValueError("A has a column so small that its squares underflow; rescale it")
    return dictionary


def sparse_numbers(name: str, value: Any) -> Any:
    """Return a finite float64 or complex128 CSC array without duplicates, copied if need be."""
    from scipy.sparse import csc_array

    if value.ndim != 2 or not min(value.shape):
        raise ValueError(f"{name} must have rows and columns, but has shape {value.shape}")
    require_memory(8.0 * FEWEST_VECTORS * sum(value.shape), f"work with {name}", SPLIT)
    dtype = complex if value.dtype.kind == "c" else float
    matrix = csc_array(value, dtype=dtype)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    if not (good := np.isfinite(matrix.data)).all():
        first = good.argmin()
        place = f"{matrix.indices[first]}, {np.searchsorted(matrix.indptr, first, 'right') - 1}"
        raise ValueError(
            f"{name} must be finite (no NaN or infinity), "
            f"but {name}[{place}] is {matrix.data[first]}"
        )
    return matrix


class NewRows:
    """Rows to predict at, in any form that A may take, seen on the active columns.

    Parameters
    ----------
    A_new : array_like, sparse matrix or linear operator of shape (p, n), or (n,) for one row
    n : int
    active : ndarray of shape (k,)
    centre : ndarray of shape (n,), or None
        Subtracted from every row.

    Attributes
    ----------
    single : bool
        Whether one row was given as a vector.
    """

    def __init__(self, A_new: Any, n: int, active: Array, centre: Array | None) -> None:
        self._offset = None if centre is None else centre[None, active]
        self._rows: Array | None = None
        whole: Any
        A_new = to_host(A_new)
        if is_operator(A_new):
            self.single, whole = False, wrap("A_new", A_new, Space())
        elif is_sparse(A_new):
            self.single = A_new.ndim == 1
            whole = sparse_numbers("A_new", A_new.reshape(1, -1) if self.single else A_new)
        else:
            whole = checks.finite("A_new", A_new, (1, 2))
            self.single, whole = whole.ndim == 1, np.atleast_2d(whole)
        if whole.shape[1] != n:
            raise ValueError(f"A_new has {whole.shape[1]} columns, but the fit had {n}")
        self._longest = max(whole.shape)
        if isinstance(whole, np.ndarray):
            every = np.array_equal(active, np.arange(n))
            self._rows = whole if every else dense.take_columns(whole, active)
            if self._offset is not None:
                self._rows = self._rows - self._offset
        elif isinstance(whole, Operator):
            self._product = partial(_times_active, whole, active)
        else:
            self._product = whole[:, active].__matmul__

    def times(self, coefficients: Array) -> Array:
        """Return the (p, r) product with (k, r) coefficients."""
        if self._rows is not None:
            return dense.matmul(self._rows, coefficients)
        product = self._product(coefficients)
        if self._offset is None:
            return product
        return product - dense.matmul(self._offset, coefficients)

    def variance(self, covariance: Covariance) -> Array:
        """Return the variance of each row's product with coefficients of this covariance."""
        if self._rows is not None:
            return covariance.variance_of(self._rows)
        rank, rng = covariance.root_shape[0], np.random.default_rng(0)
        probed = isinstance(covariance, ProbedCovariance)
        count = VARIANCE_PROBES if probed else rank

        def white(index: Array) -> Array:
            if probed:
                return random_signs(rng, (len(index), rank), False).T / count**0.5
            return dense.unit_columns(rank, index)

        parts = (np.arange(count)[part] for part in dense.chunks(count, max(rank, self._longest)))
        spreads = (self.times(covariance.color(white(part))) for part in parts)
        return np.asarray(sum(map(dense.row_energy, spreads)))


def _times_active(operator: Operator, active: Array, coefficients: Array) -> Array:
    full = np.zeros((operator.shape[1], coefficients.shape[1]), coefficients.dtype, order="F")
    full[active] = coefficients
    product = operator.times(full)
    if not np.isfinite(product).all():
        raise ValueError("A_new must be finite (no NaN or infinity), but its product is not")
    return product
