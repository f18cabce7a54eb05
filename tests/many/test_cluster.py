"""A real cluster: worker processes that talk over loopback."""

import os

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from reference import assert_close, case, separate_problems

import sblkit as sbl

A = case((30, 60)).A
Y = separate_problems(A, 24)[1]

# With max_iter, columns are fitted one at a time, which makes many small tasks.
FLAT = {"prior": "flat", "noise_variance": 0.01, "max_iter": 500}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path_factory.mktemp("workers"),
    )
    # A LocalCluster drops a worker for good if it is absent 15 seconds after a death.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patient, cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def spy(client):
    """A plugin on every worker that notes the fitters it holds, and can end its process."""

    # Defined here so that it travels by value: the workers cannot import this file.
    class Spy(WorkerPlugin):
        fuse = None

        def setup(self, worker):
            self.worker, self.fitters, self.tasks = worker, [], 0

        def transition(self, key, start, finish, **details):
            if finish == "executing":
                self.tasks += 1
                plugins = self.worker.plugins.values()
                self.fitters += [plugin.fitter for plugin in plugins if hasattr(plugin, "fitter")]
                if self.tasks == self.fuse:
                    os._exit(1)

    client.wait_for_workers(2, timeout=30)
    client.register_plugin(Spy(), name="spy")
    yield
    client.wait_for_workers(2, timeout=30)


def light_fuse(client):
    """Make one worker die as it starts its third task, and return its address."""
    victim = min(client.nthreads())
    client.run(lambda dask_worker: setattr(dask_worker.plugins["spy"], "fuse", 3), workers=[victim])
    return victim


def test_each_worker_receives_the_dictionary_once_and_keeps_nothing(client, spy):
    results = sbl.fit_many(A, Y, client=client, **FLAT)
    assert_close(results.mean, sbl.fit_many(A, Y, **FLAT).mean)

    def report(dask_worker):
        spy = dask_worker.plugins["spy"]
        return spy.tasks, len(set(map(id, spy.fitters))), " ".join(dask_worker.plugins)

    tasks, copies, plugins = zip(*client.run(report).values(), strict=True)
    assert sum(tasks) == 24
    assert copies == (1, 1)
    assert not any("sblkit" in names for names in plugins)


def test_errors_and_warnings_come_back(client):
    spoilt = Y.copy()
    spoilt[0, 5] = np.nan
    with pytest.warns(UserWarning, match="Column 5 of Y could not be fitted"):
        results = sbl.fit_many(A, spoilt, client=client)
    assert_close(results.mean[:, 6:], sbl.fit_many(A, Y).mean[:, 6:])
    with pytest.warns(sbl.ConvergenceWarning, match="Columns 0, 1 of Y"):
        sbl.fit_many(A, Y[:, :2], client=client, solver="em", max_iter=1)


def test_many_problems_survive_a_worker_that_dies(client, spy):
    victim = light_fuse(client)
    results = sbl.fit_many(A, Y, client=client, **FLAT)
    assert victim not in client.nthreads()
    assert not results.errors
    assert_close(results.mean, sbl.fit_many(A, Y, **FLAT).mean)


@pytest.mark.parametrize("moment", ["plugin-add", "plugin-remove"])
def test_a_worker_may_die_as_the_dictionary_comes_or_goes(client, spy, moment):
    victim = min(client.nthreads())

    def doom(dask_worker):
        dask_worker.handlers[moment] = lambda **message: os._exit(1)

    client.run(doom, workers=[victim])
    results = sbl.fit_many(A, Y, client=client, **FLAT)
    assert_close(results.mean, sbl.fit_many(A, Y, **FLAT).mean)


def test_a_tall_array_survives_a_worker_that_dies(client, spy):
    table = da.random.default_rng(0).standard_normal((20_000, 7), chunks=(1000, 7)) + 1e6
    A, y = table[:, :6], 2 * table[:, 4] + table[:, 6]
    victim = light_fuse(client)
    with client.as_current():
        result = sbl.fit(A, y, intercept=True)
    assert victim not in client.nthreads()
    assert_close(result.mean, sbl.fit(A.compute(), y.compute(), intercept=True).mean, 1e-6)
