"""``sblkit demo``: recover a simulated signal, whose truth is known."""

import time

import click
import numpy as np

import sblkit
from sblkit.cli import console

ROWS, COLUMNS, NON_ZEROS, NOISE_STD = 80, 400, 8, 0.25


@click.command()
@click.option("--seed", type=click.IntRange(0), default=0, help="Seeds the simulation.")
def demo(seed: int) -> None:
    """Recover a simulated sparse signal, and compare it with the truth."""
    rng = np.random.default_rng(seed)
    A, x = rng.standard_normal((ROWS, COLUMNS)), np.zeros(COLUMNS)
    true = rng.choice(COLUMNS, NON_ZEROS, replace=False)
    x[true] = rng.choice([-1, 1], NON_ZEROS) * rng.uniform(0.5, 3.0, NON_ZEROS)
    y = A @ x + NOISE_STD * rng.standard_normal(ROWS)
    print(
        f"Simulated y = A x + noise: {ROWS} measurements, {COLUMNS} unknowns, {NON_ZEROS} of them "
        "not zero.\nsblkit.fit(A, y) is told neither that number nor the noise level.\n"
    )
    with console.working("Fitting"):
        begun = time.perf_counter()
        result = sblkit.fit(A, y)
        seconds = time.perf_counter() - begun

    mean, half = result.mean, result.margin
    console.print_table(
        ("index", "truth", "estimate", "95% interval", "inclusion"),
        (
            (
                str(i),
                f"{x[i]:.3f}",
                f"{mean[i]:.3f}",
                f"{mean[i] - half[i]:.3f} to {mean[i] + half[i]:.3f}" if half[i] else "",
                f"{result.inclusion[i]:.2f}",
            )
            for i in np.union1d(true, result.support)
        ),
    )
    found = int(np.isin(true, result.support).sum())
    covered = int((np.abs(mean - x) <= half)[true].sum())
    state = "Converged" if result.converged else "Did not converge"
    print(
        f"\nFound {found} of the {NON_ZEROS} true terms and {len(result.support) - found} false "
        f"ones; {covered} of the intervals hold the truth.\n"
        f"Noise std {np.sqrt(result.noise_variance):.3f} (truth {NOISE_STD}). "
        f"{state} after {result.n_iter} iterations, in {1e3 * seconds:.0f} ms."
    )
