import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sblkit as sbl


@pytest.fixture
def expected(run, frame):
    run("fit table.csv -t price -o r.npz")
    result = sbl.fit(frame.drop(columns="price"), frame.price, intercept=True)
    return np.column_stack(result.predict(frame.to_numpy()[:, :12], return_std=True))


def predicted(run, arguments):
    return pd.read_csv(io.StringIO(run(f"predict r.npz {arguments}").out)).to_numpy()


@pytest.mark.parametrize("rows", [1, 40])
def test_columns_are_matched_by_name(run, frame, expected, rows):
    shuffled = frame.iloc[:rows, ::-1].rename(columns=str.upper).assign(remark="x", PRICE=None)
    shuffled.to_csv("new.csv", sep=";", decimal=",")
    assert_allclose(predicted(run, "new.csv"), expected[:rows])


def test_columns_without_names_are_matched_by_position(run, frame, expected):
    np.savetxt("new.txt", frame.to_numpy()[:, :12])
    np.save("row.npy", frame.to_numpy()[0, :12])
    assert_allclose(predicted(run, "new.txt"), expected)
    assert "by position" in run("predict r.npz new.txt").err
    assert_allclose(predicted(run, "row.npy"), expected[:1])


def test_a_fit_without_a_header_predicts_with_or_without_its_target(run, frame, expected):
    np.savetxt("all.txt", np.roll(frame.to_numpy(), 1, axis=1))
    np.savetxt("new.txt", frame.to_numpy()[:, :12])
    run("fit all.txt -t 1 -o r.npz")
    assert_allclose(predicted(run, "all.txt"), expected)
    assert_allclose(predicted(run, "new.txt"), expected)


def test_columns_that_do_not_match(run, frame, expected):
    frame.drop(columns="d").to_csv("new.csv", index=False)
    np.savetxt("new.txt", frame.to_numpy())
    assert "has no column 'd'" in run("predict r.npz new.csv", 1).err
    assert "13 columns of numbers, but the fit had 12" in run("predict r.npz new.txt", 1).err


def test_incomplete_rows_keep_their_place(run, frame, expected):
    frame.loc[[0, 5], "d"] = expected[[0, 5]] = np.nan
    frame.to_csv("new.csv", index=False)
    assert "line 2, column 'd' has no value" in run("predict r.npz new.csv", 1).err
    assert_allclose(predicted(run, "new.csv --drop-missing"), expected)


def test_other_formats(run, expected):
    assert not run("predict r.npz table.csv -o p.json").out
    records = json.loads(Path("p.json").read_text())["predictions"]
    assert_allclose([[record["mean"], record["std"]] for record in records], expected)
    assert f"{expected[-1, 0]:.6g}" in run("predict r.npz table.csv --format table").out
    assert "one of the inputs" in run("predict r.npz table.csv -o table.csv", 1).err
