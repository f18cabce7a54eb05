"""Results as .npz files: one array for each field, and never a pickle.

A field that is itself a record is stored as its class's name, with its own fields under
``field.subfield``. A field that is None is left out, so ``contents`` lists the arrays that must be
there: otherwise a damaged file could lose its intercept unnoticed.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np

from sblkit.api.atomic import replacing
from sblkit.api.result import Result
from sblkit.linalg.dense import Array

# Raise this when a change would make an older sblkit misread a file, and keep reading the old form.
VERSION = 1
VERSION_KEY = "sblkit_format"

# The only classes that a file can ask for, and where they live.
RECORDS = {
    "Centre": "sblkit.api.result",
    "RootCovariance": "sblkit.inference.covariance",
    "DowndatedCovariance": "sblkit.inference.covariance",
    "ProbedCovariance": "sblkit.inference.probed_covariance",
    "TemporalCovariance": "sblkit.inference.correlated.temporal_covariance",
    "ChainedCovariance": "sblkit.inference.correlated.block_covariance",
}


def save(result: Result, path: str | os.PathLike[str]) -> None:
    """Write ``result`` to exactly ``path``. See `Result.save`."""
    arrays: dict[str, Any] = dict(_flatten(result, ""))
    arrays |= {"contents": list(arrays), VERSION_KEY: VERSION}
    with replacing(path) as file:
        np.savez(file, **arrays)


def _flatten(record: Any, prefix: str) -> Iterator[tuple[str, Array]]:
    for field in fields(record):
        key, value = prefix + field.name, getattr(record, field.name)
        if is_dataclass(value):
            yield key, np.array(type(value).__name__)
            yield from _flatten(value, f"{key}.")
        elif value is not None:
            array = np.asarray(value)
            if array.dtype.hasobject:
                raise TypeError(f"{key} is not an array of numbers or text, so it cannot be saved")
            yield key, array


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `Result.save` or the command wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    Result

    Raises
    ------
    ValueError
        If the file is damaged, is not a result, or comes from a newer sblkit.

    Examples
    --------
    >>> import sblkit as sbl
    >>> sbl.posterior([[1, 0], [0, 1]], [2, 2], [3, 0], 1).save("result.npz")
    >>> sbl.load("result.npz").mean
    array([1.5, 0. ])
    """
    with open(path, "rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            version = int(archive[VERSION_KEY]) if VERSION_KEY in archive else 0
            if 1 <= version <= VERSION:
                arrays = {key: archive[key] for key in archive["contents"].tolist()}
                return _checked(_build(Result, arrays, ""))
        # A damaged archive can make zipfile, zlib or NumPy raise almost anything.
        except Exception as error:
            raise ValueError(
                f"{path} is truncated or damaged, or is not a saved result ({error})"
            ) from error
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, but this sblkit reads up to version {VERSION}; "
            "upgrade sblkit"
        )
    raise ValueError(f"{path} is a .npz file, but not a result saved by sblkit")


def _build(kind: Any, archive: Mapping[str, Array], prefix: str) -> Any:
    values = {}
    for field in fields(kind):
        key = prefix + field.name
        if key not in archive:
            continue
        array = archive[key]
        if array.dtype.kind in "fc" and np.isnan(array).any():
            raise ValueError(f"{key} holds NaN")
        value: Any = array if array.ndim else array.item()
        if any(name.startswith(f"{key}.") for name in archive):
            if value not in RECORDS:
                raise ValueError(f"{key} is of the unknown kind {value!r}")
            value = _build(getattr(import_module(RECORDS[value]), value), archive, f"{key}.")
        values[field.name] = tuple(array.tolist()) if key == "names" else value
    return kind(**values)


def _checked(result: Result) -> Result:
    """Return ``result`` if its parts fit together."""
    n = len(result.mean)
    per_column: list[Any] = [result.variance, result.gamma, result.inclusion, result.names]
    per_column.append(result.centre and result.centre.columns)
    if any(values is not None and np.shape(values) != (n,) for values in per_column):
        raise ValueError("its arrays differ in length")
    for index in (result.support, result.active):
        if index.dtype.kind not in "iu" or not ((index >= 0) & (index < n)).all():
            raise ValueError("it selects columns that do not exist")
    if result.active_covariance.root_shape[1] != len(result.active):
        raise ValueError("its covariance does not match its columns")
    return result
