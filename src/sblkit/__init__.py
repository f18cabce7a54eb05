"""Sparse Bayesian learning: sparse solutions with error bars and nothing to tune."""

from sblkit.api.fit import fit
from sblkit.api.posterior import posterior
from sblkit.api.result import Result
from sblkit.solvers.driver import ConvergenceWarning

__version__ = "0.1.0"

__all__ = ["ConvergenceWarning", "Result", "fit", "posterior"]
