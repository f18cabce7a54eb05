"""Refuse work that cannot fit in memory, before any of it is allocated."""

# Requests below this many bytes are not worth a look at the machine.
MODEST = 2**28

MATRIX_FREE = "Pass solver='matrix-free', which needs only products with A."
SPLIT = "Split the problem into parts that can be solved alone."
IN_PIECES = "Pass A as a sparse matrix, a LinearOperator or, if it is tall, a Dask array."


def require_memory(size: float, what: str, way_out: str = MATRIX_FREE) -> None:
    """Raise MemoryError if ``what``, which needs ``size`` bytes, exceeds the machine's memory."""
    if size < MODEST:
        return
    from psutil import virtual_memory

    if size > (total := virtual_memory().total):
        raise MemoryError(
            f"{what} needs about {size / 1e9:,.1f} GB, but this machine has "
            f"{total / 1e9:,.1f} GB. {way_out}"
        )


def require_working_set(m: int, k: int, itemsize: int) -> None:
    """Require room for an exact posterior on ``k`` columns: they and their factors, in copies."""
    require_memory(itemsize * (3.0 * m * k + 6.0 * min(m, k) ** 2), f"an exact fit of {k} columns")
