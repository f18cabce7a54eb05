"""Fit batches on a Dask cluster."""

import uuid
from collections.abc import Iterator

from distributed import Client, KilledWorker, WorkerPlugin, get_worker

from sblkit.api.many.fitter import Fitter
from sblkit.api.many.results import Outcome
from sblkit.linalg.dense import Array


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
    client.register_plugin(Resident(fitter), name=name)
    try:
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
        client.unregister_worker_plugin(name)


def _fit_batch(name: str, batch: Array) -> list[Outcome]:
    return get_worker().plugins[name].fitter.fit(batch)  # type: ignore[attr-defined]
