"""Hermitian band matrices: found from products, factored, and inverted within the band.

A band of width w is held as an (n, w + 1) array, whose row j is column j from the diagonal down.
Its n is a multiple of w, so that the matrix is also tridiagonal in blocks of w x w.
"""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from scipy.linalg import cho_solve_banded, cholesky_banded, get_blas_funcs, get_lapack_funcs
from scipy.sparse import csc_array, dia_array

from sblkit.linalg.dense import Array


def read_band(times: Callable[[Array], Array], n: int, width: int, dtype: np.dtype) -> Array:
    """Return the band of a matrix, given its products with (n, r) arrays.

    Columns that are more than two widths apart do not overlap, so one product reads them all
    (Curtis, Powell and Reid, 1974).
    """
    period = min(2 * width + 1, n)
    band = np.zeros((n + -n % width, width + 1), dtype)
    for first in range(period):
        comb = np.zeros((n, 1))
        comb[first::period] = 1.0
        image = np.append(times(comb), np.zeros(width))
        band[first:n:period] = sliding_window_view(image, width + 1)[first::period]
    return band


def band_times(band: Array, vector: Array) -> Array:
    """Return the product with a vector that is no longer than the band."""
    product = get_blas_funcs("hbmv" if band.dtype.kind == "c" else "sbmv", [band])
    padded = np.append(vector, np.zeros(len(band) - len(vector)))
    return product(band.shape[1] - 1, 1.0, band.T, padded, lower=1)[: len(vector)]


class BandFactor:
    """The Cholesky factor L of ``B = I + D G D``, for a ``band`` G and a diagonal ``scale`` D."""

    def __init__(self, band: Array, scale: Array) -> None:
        self._n, width = len(scale), band.shape[1] - 1
        scale = np.append(scale, np.zeros(len(band) + width - self._n))
        self._scaled = band * sliding_window_view(scale, width + 1)
        self._scaled *= scale[:-width, None]
        whole = self._scaled.copy()
        whole[:, 0] += 1.0
        self._factor = cholesky_banded(whole.T, overwrite_ab=True, lower=True, check_finite=False)
        self.log_determinant = 2.0 * float(np.log(self._factor[0].real).sum())

    def solve(self, vectors: Array) -> Array:
        """Return ``B^-1 vectors``."""
        factor = self._factor[:, : self._n]
        return cho_solve_banded((factor, True), vectors, check_finite=False)

    def half_solve(self, vectors: Array, adjoint: bool) -> Array:
        """Return ``L^-1 vectors``, or ``L^-H vectors``."""
        solve, trans = get_lapack_funcs("tbtrs", [self._factor]), "C" if adjoint else "N"
        return solve(self._factor[:, : self._n], vectors, uplo="L", trans=trans)[0]

    def root(self) -> csc_array:
        """Return ``L^H``."""
        offsets = -np.arange(len(self._factor))
        return dia_array((self._factor, offsets), shape=(self._n,) * 2).tocsr().conj().T

    def shares(self) -> tuple[Array, Array]:
        """Return the diagonals of ``I - B^-1`` and ``B^-1``, each accurate when it is tiny.

        The blocks of the inverse follow one from another, last first (Takahashi and others, 1973).
        """
        own, below = _blocks(self._factor.T)
        invert, gemm = get_lapack_funcs("trtri", [own]), get_blas_funcs("gemm", [own])
        after = None
        for i in reversed(range(len(own))):
            inverse = invert(own[i].T, lower=1, overwrite_c=1)[0]
            block = gemm(1.0, inverse, inverse, trans_a=2)
            if after is not None:
                link = gemm(1.0, below[i].T, inverse)
                cross = gemm(-1.0, after, link, c=below[i].T, overwrite_c=1)
                block = gemm(-1.0, link, cross, 1.0, block, trans_a=2, overwrite_c=1)
            own[i], after = block.T, block
        left = np.einsum("bii->bi", own).real.ravel()

        # I - B^-1 is also the product of B^-1 and D G D, in which nothing cancels if it is small.
        terms, links = (
            np.multiply(part, inverse.conj(), out=part).real
            for part, inverse in zip(_blocks(self._scaled), (own, below), strict=True)
        )
        removed = np.einsum("bij->bi", terms) + np.einsum("bij->bj", terms)
        removed[:-1] += np.einsum("bij->bi", links)
        removed[1:] += np.einsum("bij->bj", links)
        small = removed.ravel() - left * self._scaled[:, 0].real
        return np.where(left < 0.5, 1.0 - left, small)[: self._n], left[: self._n]


def _blocks(band: Array) -> tuple[Array, Array]:
    """Return the transposes of a lower triangle's diagonal blocks, and of those below them."""
    w, flat = band.shape[1] - 1, band.ravel()
    count, strides = len(band) // w, np.array([w * (w + 1), w, 1]) * band.itemsize
    own = as_strided(flat, (count, w, w), strides)
    below = as_strided(flat[w:], (count - 1, w, w), strides)
    return np.multiply(own, np.tri(w).T, order="C"), np.multiply(below, np.tri(w), order="C")
