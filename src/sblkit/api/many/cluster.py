"""Fit batches on a Dask cluster."""

import uuid
from collections.abc import Iterator
from contextlib import suppress

from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from sblkit.api.many.fitter import Fitter
from sblkit.api.many.results import Outcome
from sblkit.linalg.dense import Array

# The fitter is sent again after this many failures at most, as Dask does with a task.
MOST_DEATHS = 3


class Resident(WorkerPlugin):
    """Keeps a fitter on every worker.

    The scheduler sends a plugin to each worker once, even to one that starts later. Scattered data
    would be thinned to one copy by Dask's memory manager, and be lost with the worker that had it.
    """

    def __init__(self, fitter: Fitter) -> None:
        self.fitter = fitter


def fit_on(client: Client, fitter: Fitter, batches: list[Array]) -> Iterator[list[Outcome]]:
    """Yield the outcomes of each batch. Dask repeats the work of a worker that dies."""
    name, futures = f"sblkit-{uuid.uuid4().hex}", []
    try:
        _install(client, Resident(fitter), name)
        futures += [client.submit(_fit_batch, name, batch, pure=False) for batch in batches]
        for batch, future in zip(batches, futures, strict=True):
            try:
                yield future.result()
            except KilledWorker as error:
                # The batch has brought down several workers in a row, so Dask gave up on it.
                yield [Outcome(error, [])] * batch.shape[1]
            future.release()
    finally:
        client.cancel(futures)
        # A worker that dies at this moment fails the call, but the others are told all the same.
        # The name is unknown if the fitter never reached the scheduler.
        with suppress(OSError, ValueError):
            client.unregister_worker_plugin(name)


def _install(client: Client, resident: Resident, name: str) -> None:
    """Return once every living worker has the fitter. Dask's call fails if one dies meanwhile."""
    for _ in range(MOST_DEATHS):
        with suppress(OSError):
            client.register_plugin(resident, name=name)
            return
    client.register_plugin(resident, name=name)


def _fit_batch(name: str, batch: Array) -> list[Outcome]:
    return get_worker().plugins[name].fitter.fit(batch)  # type: ignore[attr-defined]
