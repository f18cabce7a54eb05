"""The files and rows that CONTRIBUTING.md shows do what it says, in a copy of the package."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import sblkit

GUIDE = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text("utf-8")

TRIAL = """
import numpy as np, sblkit as sbl
from sblkit.model.steps import StepDictionary

rng = np.random.default_rng(0)
A, noise = rng.standard_normal((60, 10)), 0.1 * rng.standard_normal(60)
y = 2 * A[:, 3] + noise
for keywords in {}, {"groups": 2}:
    ours, known = (sbl.fit(A, y * 1j, solver=name, **keywords) for name in ("damped", "mackay"))
    assert ours.converged and np.allclose(ours.mean, known.mean, atol=1e-3)
assert sbl.fit_many(A, np.tile(y, (20, 1)).T, solver="damped")[0].solver == "damped"

flat, shrunk = (sbl.fit(A, y, prior=name, solver="convex") for name in ("flat", "exponential"))
assert shrunk.converged and shrunk.gamma[3] < flat.gamma[3] / 2 and abs(shrunk.mean[3] - 2) < 0.1

assert sbl.fit(StepDictionary(60), 3.0 * (np.arange(60) >= 25) + noise).support.tolist() == [25]
"""


def test_a_solver_a_prior_and_a_dictionary_take_one_file_each(tmp_path):
    package = shutil.copytree(Path(sblkit.__file__).parent, tmp_path / "sblkit")
    for name, code in re.findall(r"```python\n# src/sblkit/(\S+)\n(.*?)```", GUIDE, re.DOTALL):
        (package / name).write_text(code, "utf-8")
    with (package / "solvers/select.py").open("a") as table:
        for row, name in re.findall(r"^(\(.*: Solver\((\w+),.*)$", GUIDE, re.MULTILINE):
            table.write(f"from sblkit.solvers.{name} import {name}\nSOLVERS |= {{{row}}}\n")
    subprocess.run([sys.executable, "-W", "error", "-c", TRIAL], cwd=tmp_path, check=True)
