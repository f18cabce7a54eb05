"""Send a fit down the path that its input and options call for.

The rarer paths are imported when they are taken, which keeps ``import sblkit`` quick.
"""

from typing import Any

import numpy as np

from sblkit.api.direct import fit_direct
from sblkit.api.options import Options
from sblkit.api.result import Result
from sblkit.model.dictionary import Dictionary


def route(A: Any, y: Any, options: Options) -> Result:
    """Fit by the right path."""
    if hasattr(A, "__dask_graph__"):
        from sblkit.api.tall import fit_tall

        return fit_tall(A, y, options)
    if options.correlation is not None:
        from sblkit.api.correlated import fit_correlated

        return fit_correlated(A, y, options)
    if isinstance(options.noise_variance, str):
        from sblkit.api.per_row import fit_per_row

        return fit_per_row(A, y, options)
    in_memory = isinstance(A, np.ndarray | list | tuple | Dictionary) or hasattr(A, "iloc")
    if in_memory and options.solver != "matrix-free":
        return fit_direct(A, y, options)
    from sblkit.api.large import fit_large

    return fit_large(A, y, options)
