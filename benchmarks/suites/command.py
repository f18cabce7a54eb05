"""The command as a whole process, against the script that one would otherwise write."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io

from benchmarks.harness import Row, timed
from benchmarks.problems import error_db, sparse_problem

SCRIPT = """
from sklearn.linear_model import ARDRegression
{read}
print(ARDRegression(fit_intercept={intercept}).fit(A, y).coef_.tolist())
"""
FRAME = "import pandas as pd; A = pd.{}; y = A.pop('y')"

# For each kind of file: the command's arguments, and the script's way to read it.
READERS = {
    ".npy": ("A.npy y.npy", "import numpy as np; A, y = np.load('A.npy'), np.load('y.npy')"),
    ".mat": (
        "t.mat:A t.mat:y",
        "import scipy.io; d = scipy.io.loadmat('t.mat'); A, y = d['A'], d['y'][0]",
    ),
    ".csv": ("t.csv -t y", FRAME.format("read_csv('t.csv')")),
    ".csv with dates and decimal commas": (
        "t.csv -t y",
        FRAME.format("read_csv('t.csv', sep=';', decimal=',', index_col=0)"),
    ),
    ".parquet": ("t.parquet -t y", FRAME.format("read_parquet('t.parquet')")),
    ".xlsx": ("t.xlsx -t y", FRAME.format("read_excel('t.xlsx')")),
}

CASES = [
    (".npy", 100, 256, 10),
    (".npy", 500, 1000, 25),
    (".mat", 100, 256, 10),
    (".csv", 200, 20, 4),
    (".csv", 50_000, 100, 10),
    (".csv", 500_000, 5, 2),
    (".csv with dates and decimal commas", 10_000, 15, 4),
    (".csv with dates and decimal commas", 200_000, 15, 4),
    (".parquet", 50_000, 100, 10),
    (".xlsx", 2000, 20, 4),
]


def write(kind: str, folder: Path, A: np.ndarray, y: np.ndarray) -> None:
    """Save a problem as a file of that kind."""
    frame = pd.DataFrame(A).add_prefix("x").assign(y=y)
    if kind == ".npy":
        np.save(folder / "A.npy", A)
        np.save(folder / "y.npy", y)
    elif kind == ".mat":
        scipy.io.savemat(folder / "t.mat", {"A": A, "y": y})
    elif kind == ".parquet":
        frame.to_parquet(folder / "t.parquet")
    elif kind == ".xlsx":
        frame.to_excel(folder / "t.xlsx", index=False)
    elif kind == ".csv":
        np.savetxt(folder / "t.csv", frame, "%.7g", ",", header=",".join(frame), comments="")
    else:
        dates = pd.date_range("2020", periods=len(y), freq="min", name="date")
        frame.round(5).set_axis(dates).to_csv(folder / "t.csv", sep=";", decimal=",")


def python(folder: Path, *arguments: str) -> str:
    """Return what a new Python process prints."""
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def run(data: Path | None) -> Iterator[Row]:
    """Time each process from start to exit, with its imports and its reading of the file."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        python(folder, "-m", "sblkit", "demo")  # The first run also compiles the modules.
        yield Row("sblkit demo", timed(python, folder, "-m", "sblkit", "demo")[0])
        for kind, m, n, k in CASES:
            A, x, y, _ = sparse_problem(m, n, k)
            write(kind, folder, A * m**0.5, y * m**0.5)
            arguments, read = READERS[kind]
            line = f"-m sblkit fit {arguments} --format json"
            ours, printed = timed(python, folder, *line.split())
            mean = np.array([term["mean"] for term in json.loads(printed)["coefficients"][:n]])
            script = SCRIPT.format(read=read, intercept="-t" in arguments)
            theirs, printed = timed(python, folder, "-c", script)
            errors = error_db(mean, x), error_db(np.array(json.loads(printed)), x)
            quality = "error {:.1f} dB against {:.1f} dB".format(*errors)
            yield Row(
                f"sblkit fit, {m} x {n} {kind}", ours, "ARDRegression script", theirs, quality
            )
