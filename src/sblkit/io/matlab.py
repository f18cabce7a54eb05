"""MATLAB files: versions 4 to 7 through SciPy, and 7.3, which is HDF5, through h5py.

Variables are named as in MATLAB: ``data.avg``, ``trials{2}``, ``runs(3).y``.
"""

import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from sblkit.api.extras import require
from sblkit.api.text import describe
from sblkit.io.source import Source

KIND = "a MATLAB file"
_NUMERIC_CLASS = re.compile(r"double|single|logical|u?int\d+")


def read_matlab(source: Source) -> Any:
    """Return the numeric variable that ``source`` names, or the only one."""
    with source.parsed_as(KIND):
        is_hdf5 = scipy.io.matlab.matfile_version(str(source.path))[0] == 2
    return _read_hdf5(source) if is_hdf5 else _read_classic(source)


def _read_classic(source: Source) -> Any:
    # SciPy warns of MATLAB objects that it cannot read, which need not concern this variable.
    with source.parsed_as(KIND), warnings.catch_warnings(action="ignore"):
        names = [name for name, *_ in scipy.io.whosmat(str(source.path))]
        wanted = [source.part] if source.part in names else None
        held = scipy.io.loadmat(str(source.path), variable_names=wanted, spmatrix=False)
        tops = [name for name in held if not name.startswith("__")]
        variables = dict(leaf for name in tops for leaf in _leaves(name, held[name]))
    shapes = {name: describe(value.shape) for name, value in variables.items()}
    return variables[source.choose(shapes, "numeric array")]


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if scipy.sparse.issparse(value):
        yield name, value
    elif type(value) is not np.ndarray:
        return
    elif value.dtype.kind in "biufc" and value.size:
        yield name, value
    elif value.dtype.kind == "O":
        for i, item in enumerate(value.ravel("F"), 1):
            yield from _leaves(f"{name}{{{i}}}", item)
    elif value.dtype.names:
        for i, item in enumerate(value.ravel("F"), 1):
            owner = name if value.size == 1 else f"{name}({i})"
            for field in value.dtype.names:
                yield from _leaves(f"{owner}.{field}", item[field])


def _read_hdf5(source: Source) -> Any:
    h5py = require("h5py", "files", "Reading MATLAB 7.3 files")
    with source.parsed_as(KIND):
        file = h5py.File(source.path, "r")
    with file:
        with source.parsed_as(KIND):
            tops = [name for name in file if not name.startswith("#")]
            nodes = dict(leaf for name in tops for leaf in _nodes(name, file[name]))
            shapes = {name: describe(_shape(node)) for name, node in nodes.items()}
        node = nodes[source.choose(shapes, "numeric array")]
        with source.parsed_as(KIND):
            if "MATLAB_sparse" not in node.attrs:
                return _numbers(node).T
            entries, rows = (_numbers(node["data"]), node["ir"][()]) if "ir" in node else ([], [])
            matrix = scipy.sparse.csc_array((entries, rows, node["jc"][()]), _shape(node))
            matrix.check_format()
            return matrix


def _nodes(name: str, node: Any) -> Iterator[tuple[str, Any]]:
    kind = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()
    if "MATLAB_empty" in node.attrs:
        return
    if _NUMERIC_CLASS.fullmatch(kind):
        yield name, node
    elif kind == "cell":
        for i, reference in enumerate(node[()].ravel(), 1):
            yield from _nodes(f"{name}{{{i}}}", node.file[reference])
    elif kind == "struct":
        for field, member in node.items():
            if "MATLAB_class" in member.attrs:
                yield from _nodes(f"{name}.{field}", member)
                continue
            # An array of structs keeps each field as an array of references.
            for i, reference in enumerate(member[()].ravel(), 1):
                yield from _nodes(f"{name}({i}).{field}", node.file[reference])


def _shape(node: Any) -> tuple[int, ...]:
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    return tuple(reversed(node.shape))


def _numbers(dataset: Any) -> Any:
    values = dataset[()]
    return values["real"] + 1j * values["imag"] if values.dtype.names else values
