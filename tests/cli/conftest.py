from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from sblkit.cli import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder, and require the exit ``code``."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        outcome = Outcome(stop.value.code, *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run


@pytest.fixture
def problem(run):
    """A.npy and y.npy, in which columns 3 and 7 matter."""
    rng = np.random.default_rng(0)
    A = rng.standard_normal((40, 12))
    y = 3 * A[:, 3] - 2 * A[:, 7] + 0.1 * rng.standard_normal(40)
    np.save("A.npy", A)
    np.save("y.npy", y)
    return A, y


@pytest.fixture
def frame(problem):
    """table.csv, whose price depends on d and h, and has an offset."""
    A, y = problem
    frame = pd.DataFrame(A + 5, columns=list("abcdefghijkl")).assign(price=y + 100)
    frame.to_csv("table.csv", index=False)
    return frame
