"""Validate what the estimators are given, as scikit-learn's conventions require."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, validate_data

from sblkit.api import checks
from sblkit.linalg.dense import Array

CONVERSION = {"accept_sparse": ("csr", "csc"), "dtype": np.float64, "ensure_all_finite": False}


def training_data(estimator: Any, X: Any, y: Any, **about_y: Any) -> tuple[Any, Array]:
    """Return X, as float64 and perhaps sparse, and y. The estimator learns the features' names.

    ``about_y`` goes to `sklearn.utils.check_X_y`.
    """
    plain = _is_plain(X, 2) and _is_plain(y, 1) and len(X) == len(y)
    checks.unmasked("X", X)
    checks.unmasked("y", y)
    values = np.asarray(y)
    if values.dtype.kind == "f" and values.size:
        checks.finite("y", values, (1, 2))
    X, y = validate_data(estimator, X, y, skip_check_array=plain, **CONVERSION, **about_y)
    return _finite(X), y


def new_rows(estimator: Any, X: Any) -> Any:
    """Return rows to predict at, checked against the features of the fit."""
    check_is_fitted(estimator)
    if _is_plain(X, 2):
        return validate_data(estimator, _finite(X), reset=False, skip_check_array=True)
    checks.unmasked("X", X)
    return _finite(validate_data(estimator, X, reset=False, **CONVERSION))


def _is_plain(value: Any, dimensions: int) -> bool:
    """Return whether there is nothing to convert. Finding that out costs a fifth of a small fit."""
    is_float = type(value) is np.ndarray and value.dtype == np.float64
    return is_float and value.ndim == dimensions and value.size > 0


def _finite(X: Any) -> Any:
    """Refuse NaN and infinity with their place, which scikit-learn's message leaves out."""
    if not sparse.issparse(X):
        return checks.finite("X", X, (2,))
    if not X.has_canonical_format:
        # An entry that is stored in several parts would mislead scikit-learn's column variances.
        X = X.copy()
        X.sum_duplicates()
    if not np.isfinite(X.data).all():
        entries = X.tocoo()
        bad = np.isfinite(entries.data).argmin()
        raise ValueError(
            "X must be finite (no NaN or infinity), "
            f"but X[{entries.row[bad]}, {entries.col[bad]}] is {entries.data[bad]}"
        )
    return X


def row_weights(sample_weight: Any, m: int) -> Array | None:
    """Return how many times each of ``m`` rows counts, or None if each counts once."""
    if sample_weight is None:
        return None
    if np.ndim(np.asarray(sample_weight)) == 0:
        sample_weight = np.full(m, sample_weight)
    weights = checks.variances("sample_weight", sample_weight, m, "row of X")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row; at least one weight must be positive")
    return weights
