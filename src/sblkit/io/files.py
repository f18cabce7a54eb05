"""Open a file by its extension, as an array or as a table.

Each format's module is imported when it is needed, which keeps the command quick to start.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sblkit.api.text import describe
from sblkit.io.source import Dialect, Source
from sblkit.io.table import Table

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".mtx")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

REFUSED = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "save it as .xlsx or .csv"),
    **dict.fromkeys((".pkl", ".pickle"), "a pickle can run code; save it as .npz or .csv"),
    **dict.fromkeys((".gz", ".zip", ".bz2", ".xz"), "unpack it first"),
    **dict.fromkeys((".json", ".h5", ".hdf5"), "save it as .npz, .mat, .parquet or .csv"),
}


def holds_arrays(source: Source) -> bool:
    """Return whether the file holds arrays, and not a table."""
    return source.suffix in ARRAY_SUFFIXES or source.path.name.lower().endswith(".mtx.gz")


def read_table(source: Source, dialect: Dialect, expected: Sequence[str] = ()) -> Table:
    """Read a text, Parquet or Excel table, whose header may hold the ``expected`` names."""
    if source.suffix in REFUSED:
        raise ValueError(f"{source.path} cannot be read: {REFUSED[source.suffix]}")
    if source.suffix in WORKBOOK_SUFFIXES:
        from sblkit.io.spreadsheet import read_spreadsheet

        return read_spreadsheet(source, dialect, expected)
    if source.suffix in (".parquet", ".pq"):
        from sblkit.io.parquet import read_parquet

        return read_parquet(source, dialect)
    from sblkit.io.delimited import read_delimited

    return read_delimited(source, dialect, expected)


def read_array(source: Source) -> Any:
    """Return a dense or sparse array from a NumPy, MATLAB or Matrix Market file."""
    if source.suffix == ".mat":
        from sblkit.io.matlab import read_matlab

        return read_matlab(source)
    if source.suffix == ".npz":
        return _read_npz(source)
    if source.part:
        raise ValueError(f"{source.path} holds one array; leave out ':{source.part}'")
    if source.suffix == ".npy":
        with source.parsed_as("a .npy file of numbers"), source.path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    import scipy.io

    with source.parsed_as("a Matrix Market file"):
        return scipy.io.mmread(source.path, spmatrix=False)


def _read_npz(source: Source) -> Any:
    kind = "a .npz file of numbers"
    with source.path.open("rb") as file:
        with source.parsed_as(kind):
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            if source.part is None and {"format", "shape", "data"} <= set(archive):
                return _read_sparse(source)
            shapes = {name: _shape(archive, name) for name in archive}
        name = source.choose(shapes, "array")
        with source.parsed_as(kind):
            return archive[name]


def _read_sparse(source: Source) -> Any:
    import scipy.sparse

    matrix = scipy.sparse.load_npz(source.path)
    if hasattr(matrix, "check_format"):
        # SciPy trusts the stored indices, and wrong ones would corrupt memory.
        matrix.check_format()
    return matrix


def _shape(archive: Any, name: str) -> str:
    """Describe an array from its header, without loading it."""
    formats = np.lib.format
    with archive.zip.open(f"{name}.npy") as member:
        is_first = formats.read_magic(member) == (1, 0)
        read_header = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        return describe(read_header(member)[0])
