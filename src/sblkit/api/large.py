"""Fit a sparse matrix or an operator."""

from typing import Any

from sblkit.api.direct import fit_direct
from sblkit.api.options import Options
from sblkit.api.result import Result


def fit_large(A: Any, y: Any, options: Options) -> Result:
    """Fit with the solver that suits the size of the problem."""
    return fit_direct(A, y, options)
