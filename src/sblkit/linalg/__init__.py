"""Linear algebra: the one layer that knows which BLAS and array library are in use."""
