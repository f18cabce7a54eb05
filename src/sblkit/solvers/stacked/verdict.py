"""Weigh each support of a stack against its averages, by the rules of `sparse.verdict`."""

import numpy as np

from sblkit.linalg import dense
from sblkit.linalg.dense import Array
from sblkit.solvers.averaging.ridge import Ridge
from sblkit.solvers.averaging.shared_site import Averages
from sblkit.solvers.sparse.doubts import blend
from sblkit.solvers.sparse.verdict import (
    PRICES,
    RIDGE,
    SLAB,
    SUPPORT,
    TAIL,
    gives_way,
    judge,
    support_evidence,
)
from sblkit.solvers.stacked.answers import Answers


def weigh(
    answers: Answers,
    rows: Array,
    objective: Array,
    doubted: Array,
    rivals: tuple[Averages, Averages | None, Ridge],
) -> Array:
    """Complete some ``rows`` of the answers, and return their winners.

    The ``rivals`` are a slab, a heavy tail and a ridge. Only the ``doubted`` rows have a tail.
    """
    sparse, (slab, tail, plain) = answers.sparse, rivals
    spare, n_rows = sparse.spare[rows], sparse.problems.n_rows
    evidence = np.full((len(rows), len(PRICES)), -np.inf)
    surprise = np.zeros_like(evidence)
    evidence[:, SUPPORT] = support_evidence(objective, sparse.size[rows], spare, n_rows)
    surprise[:, SUPPORT] = sparse.noise[rows] * n_rows / spare
    evidence[:, RIDGE], surprise[:, RIDGE] = plain.log_evidence, plain.surprise
    runs = {SLAB: (np.arange(len(rows)), slab)}
    if tail is not None:
        runs[TAIL] = np.flatnonzero(doubted), tail
    for kind, (part, run) in runs.items():
        evidence[part, kind] = np.where(run.converged, run.log_evidence, -np.inf)
        surprise[part, kind] = run.surprise * run.converged
    winner, believed = judge(evidence, surprise, spare, sparse.problems.weight, n_rows)
    answers.inflation[rows] = np.maximum(1.0, believed / surprise[:, SUPPORT])

    lead = evidence[:, SLAB] - PRICES[SLAB] - evidence[:, SUPPORT]
    led = doubted & (lead > 0)
    inclusion = answers.inclusion[rows[led]]
    answers.inclusion[rows[led]] = blend(inclusion, slab.probability[led], lead[led, None])

    loss = dense.row_energy(slab.mean - sparse.spread(sparse.mean)[rows])
    replaced = gives_way(winner, spare, n_rows, loss, slab.spread, doubted)
    for kind, (part, run) in runs.items():
        for i in np.flatnonzero((replaced & (winner == kind))[part]):
            answers.averaged[rows[part[i]]] = run.gamma[i], run.noise[i], believed[part[i]]
    for i in np.flatnonzero(winner == RIDGE):
        gamma = np.full(slab.gamma.shape[1], plain.gamma[i])
        answers.averaged[rows[i]] = gamma, plain.noise[i], believed[i]
    return winner
