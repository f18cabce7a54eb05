"""Run a fitter over batches: in this process, in others, or on a cluster. Order is kept."""

import time
from collections.abc import Generator
from typing import Any

from sblkit.api.extras import require
from sblkit.api.many.fitter import Fitter
from sblkit.api.many.results import Outcome
from sblkit.linalg.dense import Array

# A process takes about a second to start, so it pays only for this many seconds of work.
WORTH_STARTING = 3.0

# Until a batch has been timed, a problem is guessed to take this long for each entry of A.
SECONDS_PER_ENTRY = 1e-8


def on_this_machine(
    fitter: Fitter, batches: list[Array], n_jobs: int | None
) -> Generator[list[Outcome], None, None]:
    """Work here until what is left is worth starting ``n_jobs`` processes for."""
    seconds_each, spent = SECONDS_PER_ENTRY * batches[0].size * fitter.n_columns, 0.0
    for done, batch in enumerate(batches):
        left = len(batches) - done
        if n_jobs is not None and left > 1 and seconds_each * left > WORTH_STARTING:
            from joblib import Parallel, delayed

            parallel = Parallel(n_jobs, return_as="generator")
            yield from parallel(delayed(fitter.fit)(batch) for batch in batches[done:])
            return
        begun = time.perf_counter()
        yield fitter.fit(batch)
        spent += time.perf_counter() - begun
        seconds_each = spent / (done + 1)


def on_cluster(
    fitter: Fitter, batches: list[Array], client: Any
) -> Generator[list[Outcome], None, None]:
    """Work on the cluster of a ``dask.distributed`` client."""
    distributed = require("distributed", "dask", "fit_many on a cluster")
    if not isinstance(client, distributed.Client):
        raise ValueError(f"client must be a dask.distributed.Client, not {client!r}")
    from sblkit.api.many.cluster import fit_on

    yield from fit_on(client, fitter, batches)
