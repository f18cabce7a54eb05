import csv
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose

import sblkit as sbl


def test_demo_finds_the_truth(run):
    out = run("demo").out
    assert "Found 8 of the 8 true terms and 0 false ones" in out and "Converged" in out


def test_the_printed_table_is_the_librarys_answer(run, frame):
    _, out, err = run("fit table.csv --target PRICE")
    expected = sbl.fit(frame.drop(columns="price"), frame.price, intercept=True)
    rows = {line.split()[0]: line.split()[1:] for line in out.splitlines() if " to " in line}
    assert list(rows) == ["Fitted", "d", "h", "(intercept)"] and not err
    mean, std, lower, _, upper, inclusion = rows["h"]
    centre, half = expected.mean[7], expected.margin[7]
    assert_allclose(np.array([lower, mean, upper], float), centre + half * np.r_[-1:2], atol=1e-3)
    assert_allclose(float(std), expected.variance[7] ** 0.5, rtol=0.05)
    assert inclusion == "1.00" and float(rows["(intercept)"][0]) == pytest.approx(95, abs=0.5)
    assert f"Noise variance {expected.noise_variance:.4g}" in out and "Converged" in out


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        ("--prior flat --noise-variance 0.01", {"prior": "flat", "noise_variance": 0.01}),
        ("--solver mackay --tol 0.01", {"solver": "mackay", "tol": 0.01}),
        ("--groups 4 --intercept", {"groups": 4, "intercept": True}),
        ("--groups labels.txt", {"groups": np.arange(12) % 6}),
        ("--noise-variance noise.npy", {"noise_variance": np.linspace(0.01, 0.02, 40)}),
    ],
)
def test_options_reach_fit(run, problem, flags, keywords):
    np.savetxt("labels.txt", np.arange(12) % 6)
    np.save("noise.npy", np.linspace(0.01, 0.02, 40))
    run(f"fit A.npy y.npy -o r.npz {flags}")
    assert_allclose(sbl.load("r.npz").mean, sbl.fit(*problem, **keywords).mean, rtol=1e-9)


def test_every_way_to_name_the_data(run, problem):
    A, y = problem
    scipy.io.savemat("d.mat", {"Phi": scipy.sparse.csc_matrix(A), "s": {"t": y[None]}, "At": A.T})
    np.savetxt("A.txt", A)
    pd.DataFrame({"other": 0.5, "y": y}).to_csv("y.csv")
    expected = run("fit A.npy y.npy").out
    for files in ("d.mat:Phi d.mat:s.t", "A.txt y.csv:y", "d.mat:At y.npy --transpose-a"):
        assert run(f"fit {files}").out == expected


def test_swapped_files_get_a_note(run, problem):
    assert "swapped" in run("fit y.npy A.npy").err


def test_an_unfinished_fit_says_so_and_can_be_continued(run, problem):
    _, out, err = run("fit A.npy y.npy --solver em --max-iter 2 -o r.npz")
    assert "NOT converged" in out and "did not converge" in err
    stopped_at = sbl.load("r.npz").history[-1]
    run("fit A.npy y.npy --solver em --init r.npz -o r.npz")
    assert sbl.load("r.npz").history[0] == pytest.approx(stopped_at)


def test_exports_agree_with_the_saved_result(run, frame):
    printed = run("fit table.csv -t price -o r.npz -o c.csv -o c.json --plot p.png").out
    result, table = sbl.load("r.npz"), pd.read_csv("c.csv")
    assert table.term.tolist() == [*result.names, "(intercept)"]
    assert_allclose(table["mean"], [*result.mean, result.intercept])
    assert_allclose((table.upper - table["mean"])[result.support], result.margin[result.support])
    assert table.selected.to_numpy().nonzero()[0].tolist() == [3, 7, 12]
    assert table["std"][:12].isna().tolist() == (result.gamma == 0).tolist()
    document = json.loads(Path("c.json").read_text())
    assert document["noise_variance"] == result.noise_variance and document["converged"] is True
    assert document["coefficients"][3]["mean"] == result.mean[3]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert printed.endswith(run("show r.npz").out)
    assert run("show r.npz --format csv").out == Path("c.csv").read_text()


def test_complex_data_and_many_vectors(run, problem):
    np.save("Y.npy", np.outer(problem[1], [1j, 2]))
    np.save("z.npy", 1j * problem[1])
    assert "rms of means" in run("fit A.npy Y.npy --intercept -o r.npz -o c.csv --plot p.svg").out
    table, result = pd.read_csv("c.csv"), sbl.load("r.npz")
    assert table.vector.tolist() == [0, 1] * 13
    assert_allclose((table.mean_real + 1j * table.mean_imag)[:24], result.mean.ravel())
    assert re.search(r"\n3 +-?0\.\d+\+\d\.\d{3}j +0\.\d+ +within", run("fit A.npy z.npy").out)


@pytest.mark.parametrize(
    "name", ["=1+1", "@SUM(A1)", "-2+3", "+x", "[bold]x[/red]", r"$\frac$", ":smile:", "a;=1"]
)
def test_names_stay_text(run, frame, name):
    frame.rename(columns={"d": name}).to_csv("table.csv", index=False)
    assert f"\n{name} " in run("fit table.csv -t price -o c.csv --plot p.png").out
    written = Path("c.csv").read_text()
    assert list(csv.reader(io.StringIO(written)))[4][0] == "'" * (name[0] in "=@-+") + name
    assert list(csv.reader(io.StringIO(written), delimiter=";"))[4][1:] == []


def test_names_cannot_steer_the_terminal(run, frame):
    frame.rename(columns={"d": "\x1b[2Jd"}).assign(**{"\x1b[1m": "x"}).to_csv("table.csv")
    for outcome in (run("fit table.csv -t price"), run("fit table.csv -t nothing", 1)):
        assert "\x1b" not in outcome.out + outcome.err
        assert r"\x1b[2Jd" in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere.npy y.npy", "there is no file nowhere.npy"),
        ("fit . y.npy", "is a folder"),
        ("fit table.csv", "--target"),
        ("fit both.npz", r"holds A \(40 x 12\), y \(40\)"),
        ("fit A.npy --target y", "needs a table"),
        ("fit table.csv table.csv:price -x a", "A would include y"),
        ("fit A.npy short.npy", "is 40 x 12, but y .* has 12 rows.*--transpose-a"),
        ("fit A.npy nan.npy", r"y\[0\] is nan"),
        ("fit A.npy words.npy", "must hold numbers"),
        ("fit old.xls -t y", "save it as .xlsx"),
        ("fit A.npy y.npy --solver em --prior sparse", "cannot use prior"),
        ("fit A.npy y.npy --noise-variance -1", "non-negative"),
        ("fit A.npy y.npy --noise-variance low", "a number or a file"),
        ("fit A.npy y.npy --encoding klingon", "not a known encoding"),
        ("fit A.npy y.npy -o r.npz -o r.txt", "must end in"),
        ("fit A.npy y.npy -o r.npz --plot no/p.png", "folder does not exist"),
        ("fit both.npz:A both.npz:y -o both.npz", "one of the inputs"),
        ("show both.npz", "not a result"),
        ("show nowhere.npz", "nowhere.npz: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, problem, frame, line, message):
    A, y = problem
    np.savez("both.npz", A=A, y=y)
    for name, values in (("short", A[0]), ("nan", y * np.nan), ("words", y.astype(str))):
        np.save(name, values)
    Path("old.xls").touch()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    _, out, err = run(line, 1)
    assert not out and re.fullmatch(f"error: .*{message}.*\n", err)
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("line", ["fit", "fit a b --solver fast", "fit a --taget y", "fly"])
def test_a_bad_command_line_gets_one_line(run, line):
    assert re.fullmatch("error: .+\n", run(line, 2).err)


def test_help_and_version(run):
    assert "predict" in run("").out and "--separator" in run("fit -h").out
    assert run("--version").out == f"sblkit {sbl.__version__}\n"


def test_a_missing_package_names_its_extra(run, frame, monkeypatch):
    Path("table.xlsx").touch()
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    assert "pip install 'sblkit[files]'" in run("fit table.xlsx -t price", 1).err


def test_a_table_needs_no_slow_import_and_no_unicode_terminal(frame):
    frame.rename(columns={"d": "größe"}).to_csv("table.csv", index=False)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "sblkit",
        "fit",
        "table.csv",
        "-t",
        "price",
    ]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"pandas", "matplotlib", "sklearn", "scipy.io"}
    assert r"gr\xf6\xdfe" in done.stdout
