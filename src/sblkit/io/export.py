"""Results and predictions as CSV or JSON."""

import csv
import io
import json
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from sblkit.api.result import RADIUS95, Z95, Result, mean_noise
from sblkit.linalg.dense import Array

# A table is its columns by name. None is a value that does not exist.
Columns = Mapping[str, list[Any]]

INTERCEPT = "(intercept)"


def coefficient_columns(result: Result) -> Columns:
    """Return a row for each coefficient and vector, with the intercept last if there is one."""
    n = len(result.gamma)
    terms: list[Any] = list(result.names or range(n))
    mean: Array = result.mean.reshape(n, -1)
    variance, inclusion = result.variance, result.inclusion
    selected, modelled = np.isin(np.arange(n), result.support), result.gamma > 0
    if result.centre is not None:
        terms.append(INTERCEPT)
        mean = np.vstack([mean, np.reshape(result.intercept, (1, -1))])
        variance = np.append(variance, result.intercept_variance)
        inclusion, selected, modelled = (
            np.append(v, True) for v in (inclusion, selected, modelled)
        )
    rows, vectors = np.divmod(np.arange(mean.size), mean.shape[1])
    mean, std = mean.ravel(), np.sqrt(variance)[rows]
    bars = {"std": std}
    if np.iscomplexobj(mean):
        bars["radius"] = RADIUS95 * std
    else:
        bars |= {"lower": mean - Z95 * std, "upper": mean + Z95 * std}
    return {
        "term": [terms[row] for row in rows],
        **({"vector": vectors.tolist()} if result.mean.ndim == 2 else {}),
        **_parts("mean", mean, np.ones(len(mean), bool)),
        # A pruned coefficient has no error bar, which is not the same as one of width zero.
        **{name: _where(modelled[rows], values) for name, values in bars.items()},
        "inclusion": inclusion[rows].tolist(),
        "selected": selected[rows].tolist(),
    }


def prediction_columns(mean: Array, std: Array, present: Array) -> Columns:
    """Return predictions for the ``present`` rows, and empty cells for the others."""
    position = np.maximum(np.cumsum(present) - 1, 0)
    names = ["mean"] if mean.ndim == 1 else [f"mean_{t}" for t in range(mean.shape[1])]
    columns: dict[str, list[Any]] = {}
    for name, values in zip(names, mean.reshape(len(mean), -1).T, strict=True):
        columns |= _parts(name, values[position], present)
    return columns | {"std": _where(present, std[position])}


def _where(present: Array, values: Array) -> list[Any]:
    return np.ma.masked_array(values, ~present).tolist()


def _parts(name: str, values: Array, present: Array) -> dict[str, list[Any]]:
    if not np.iscomplexobj(values):
        return {name: _where(present, values)}
    return {
        f"{name}_real": _where(present, values.real),
        f"{name}_imag": _where(present, values.imag),
    }


def overview(result: Result) -> dict[str, Any]:
    """Return the single values that describe a fit."""
    return {
        "converged": bool(result.converged),
        "n_iter": int(result.n_iter),
        "prior": result.prior,
        "solver": result.solver,
        "noise_variance": mean_noise(result),
        "log_evidence": float(result.log_evidence),
        "correlation": result.correlation,
    }


def as_text(form: str, columns: Columns, key: str, extra: Mapping[str, Any]) -> str:
    """Return "csv", or "json" that has the ``extra`` values and the rows under ``key``."""
    if form == "csv":
        return _as_csv(columns)
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return json.dumps({**extra, key: records}, indent=1, allow_nan=False) + "\n"


def _as_csv(columns: Columns) -> str:
    """Return a table in which no spreadsheet will take a name for a formula."""
    text = io.StringIO()
    text.write(",".join(columns) + "\n")
    # Quotes keep a name in one cell even where the spreadsheet splits at semicolons or tabs.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(map(_inert, row) for row in zip(*columns.values(), strict=True))
    return text.getvalue()


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    start = unicodedata.normalize("NFKC", cell).lstrip()
    return f"'{cell}" if start.startswith(("=", "+", "-", "@")) or cell[:1].isspace() else cell
