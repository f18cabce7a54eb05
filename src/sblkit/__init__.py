"""Sparse Bayesian learning: sparse solutions with error bars and nothing to tune."""

from importlib import import_module
from typing import Any

from sblkit.api.fit import fit
from sblkit.api.posterior import posterior
from sblkit.api.result import Result
from sblkit.solvers.driver import ConvergenceWarning

__version__ = "0.1.0"

__all__ = ["ConvergenceWarning", "Result", "fit", "posterior"]

# Loaded at first use: some of these need optional packages that are slow to import.
_LAZY_MODULES = ("doa", "meeg", "plot", "spectral")
_LAZY_NAMES = {
    "fit_many": "sblkit.api.many",
    "Results": "sblkit.api.many",
    "load": "sblkit.api.saving",
    "SBLRegressor": "sblkit.estimators.regressor",
    "SBLClassifier": "sblkit.estimators.classifier",
    "RVR": "sblkit.estimators.rvr",
    "RVC": "sblkit.estimators.rvc",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY_MODULES:
        return import_module(f"sblkit.{name}")
    if name in _LAZY_NAMES:
        return getattr(import_module(_LAZY_NAMES[name]), name)
    raise AttributeError(f"module 'sblkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_LAZY_MODULES, *_LAZY_NAMES])
