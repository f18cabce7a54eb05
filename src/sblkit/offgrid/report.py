"""What the results of the front ends share."""

from collections.abc import Mapping

from sblkit.linalg.dense import Array


def table(title: str, columns: Mapping[str, tuple[Array, str]]) -> str:
    """Return ``title`` over a table, given the values and the format of each column."""
    cells = [[name, *(format(v, spec) for v in values)] for name, (values, spec) in columns.items()]
    aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    return "\n".join([title, *map("  ".join, zip(*aligned, strict=True))])
