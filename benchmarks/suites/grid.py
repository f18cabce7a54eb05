"""`fit` and `predict` on awkward shapes, and how near large fits come to the machine's peak."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg.blas import dgemm
from sklearn.linear_model import ARDRegression

import sblkit as sbl
from benchmarks import peers
from benchmarks.harness import Row, peak_memory, timed
from benchmarks.problems import Simulated, error_db, observe, power_law, sparse_problem
from benchmarks.suites.default import against_the_faster

DRAWS = 3


def _single(seed: int) -> Simulated:
    A, x, y, noise = sparse_problem(250, 1000, 20, seed=seed)
    return Simulated(A.astype(np.float32), x, y.astype(np.float32), noise)


SHAPES = {
    "tiny, 30 x 20": partial(sparse_problem, 30, 20, 3),
    "square, 100 x 100, a third active": partial(sparse_problem, 100, 100, 33),
    "square, 400 x 400, a third active": partial(sparse_problem, 400, 400, 133),
    "very wide, 50 x 10,000": partial(sparse_problem, 50, 10_000, 4),
    "very tall, 50,000 x 50": partial(sparse_problem, 50_000, 50, 10),
    "tall, 5000 x 400": partial(sparse_problem, 5000, 400, 30),
    "loaded, 100 x 256, 30 non-zeros": partial(sparse_problem, 100, 256, 30),
    "neighbours at 0.99, 100 x 256": partial(sparse_problem, 100, 256, 10, rho=0.99),
    "neighbours at 0.99, 500 x 100": partial(sparse_problem, 500, 100, 10, rho=0.99),
    "0 dB, 100 x 256": partial(sparse_problem, 100, 256, 10, 0),
    "0 dB, 300 x 1000": partial(sparse_problem, 300, 1000, 30, 0),
    "80 dB, 300 x 1000": partial(sparse_problem, 300, 1000, 30, 80),
    "power law, 100 x 256": partial(power_law, 100, 256),
    "power law, 400 x 1500": partial(power_law, 400, 1500),
    "float32, 250 x 1000": _single,
}


def _against(case: str, problem: Simulated, name: str, peer: partial, **options: int) -> Row:
    (ours, fit), (theirs, other) = timed(sbl.fit, problem.A, problem.y, **options), timed(peer)
    errors = error_db(fit.mean, problem.x), error_db(other.mean, problem.x)
    return Row(case, ours, name, theirs, "error {:.1f} against {:.1f} dB".format(*errors))


def _complex(A: np.ndarray, y: np.ndarray) -> peers.Estimate:
    """Give fastrvm the real problem of twice the size."""
    found = peers.fastrvm(np.block([[A.real, -A.imag], [A.imag, A.real]]), np.r_[y.real, y.imag])
    real, imaginary = np.split(found.mean, 2)
    return found._replace(mean=real + 1j * imaginary)


def _structured() -> Iterator[Row]:
    problem = sparse_problem(100, 256, 10, is_complex=True)
    yield _against("complex, 100 x 256", problem, "fastrvm", partial(_complex, *problem[::2]))
    problem, told = sparse_problem(100, 500, 15, 10, vectors=200), "gamma-MAP, told the noise"
    peer = partial(peers.gamma_map, problem.A, problem.y, problem.noise)
    yield _against("200 vectors, 100 x 500", problem, told, peer)
    rng = np.random.default_rng(0)
    x = np.r_[rng.standard_normal(100), np.zeros(900)]
    problem = observe(rng, rng.standard_normal((300, 1000)), x, 20)
    peer = partial(peers.gamma_map, problem.A, problem.y, problem.noise, 50)
    yield _against("groups of 50, 300 x 1000", problem, told, peer, groups=50)


def _predictions() -> Iterator[Row]:
    new = np.random.default_rng(1).standard_normal((20_000, 256))
    for kind, problem in ("sparse", sparse_problem(100, 256, 10)), ("dense", power_law(100, 256)):
        models = sbl.fit(problem.A, problem.y), ARDRegression().fit(problem.A, problem.y)
        for std in False, True:
            ours, theirs = (timed(model.predict, new, return_std=std)[0] for model in models)
            case = f"predict 20,000 rows, {kind} mean" + std * ", with std"
            yield Row(case, ours, "ARDRegression", theirs)


def _growth() -> Iterator[Row]:
    """Time ten times the rows, and ten times the columns."""
    for m, n in (500, 2000), (5000, 2000), (500, 20_000):
        A, _, y, _ = sparse_problem(m, n, 30)
        memory = (
            f"peak {peak_memory(sbl.fit, A, y) / 1e6:.3g} MB beside A's {A.nbytes / 1e6:.3g} MB"
        )
        yield Row(f"growth, {m} x {n}", timed(sbl.fit, A, y)[0], quality=memory)


def _share_of_peak() -> Iterator[Row]:
    """Count only the products that a fit cannot avoid, so each share is a lower bound."""
    square = np.ones((2000, 2000), order="F")
    peak = 2 * 2000**3 / timed(dgemm, 1.0, square, square)[0]
    A, _, y, noise = sparse_problem(1000, 4000, 100)
    flat, (m, n) = partial(sbl.fit, A, y, noise_variance=noise, prior="flat"), A.shape
    # Certifying k columns takes one product of k rows with A. EM forms and whitens by C.
    for case, call, flops in [
        ("default", partial(sbl.fit, A, y), lambda fit: 2 * len(fit.active) * m * n),
        ("flat prior", flat, lambda fit: 2 * len(fit.active) * m * n),
        ("five steps of EM", partial(flat, solver="em", max_iter=5), lambda _: 6 * 2 * m * m * n),
    ]:
        seconds, fit = timed(call)
        share = f"at least {flops(fit) / seconds / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"
        yield Row(f"1000 x 4000, {case}", seconds, quality=share)


def run(data: Path | None) -> Iterator[Row]:
    """Yield the comparisons."""
    for case, draw in SHAPES.items():
        problems = [draw(seed=seed) for seed in range(DRAWS)]
        # ARDRegression takes minutes on so many columns.
        names = ["fastrvm"] if problems[0].A.shape[1] > 5000 else None
        yield against_the_faster(case, problems, names)
    for part in _structured, _predictions, _growth, _share_of_peak:
        yield from part()
