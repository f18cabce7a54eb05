import os
import pkgutil
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sblkit as sbl
from sblkit import inference
from sblkit.api import saving
from sblkit.api.atomic import replacing
from sblkit.inference.covariance import Covariance

rng = np.random.default_rng(0)
A = rng.standard_normal((20, 30))
Y = A[:, 4:6] @ rng.uniform(1, 2, (2, 3)) + 0.1 * rng.standard_normal((20, 3))
FRAME = pd.DataFrame(A, columns=[f"größe {j}" for j in range(30)])

FITS = {
    "named": lambda: sbl.fit(FRAME, Y[:, 0] + 5, intercept=True),
    "complex": lambda: sbl.fit(A * 1j, Y + 1, intercept=True),
    "empty": lambda: sbl.fit(A, np.zeros(20)),
    "row noise": lambda: sbl.fit(A, Y, noise_variance=np.full(20, 0.01), intercept=True),
    "dense": lambda: sbl.posterior(A, Y[:, 0], np.ones(30), np.eye(20)),
    "block": lambda: sbl.fit(A, Y[:, 0], groups=2, correlation="block"),
    "time": lambda: sbl.fit(A, Y, correlation="time"),
    "matrix-free": lambda: sbl.fit(A, Y[:, 0], solver="matrix-free", noise_variance=0.01),
}


def assert_same(loaded, original):
    assert type(loaded) is type(original)
    for field in fields(original):
        ours, theirs = getattr(loaded, field.name), getattr(original, field.name)
        (assert_same if is_dataclass(theirs) else assert_array_equal)(ours, theirs)


@pytest.fixture
def path(tmp_path):
    FITS["named"]().save(tmp_path / "result.npz")
    return tmp_path / "result.npz"


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = {**archive, **changes}
    np.savez(path, **{key: value for key, value in arrays.items() if value is not None})


@pytest.mark.parametrize("name", FITS)
def test_everything_survives(tmp_path, name):
    result = FITS[name]()
    result.save(tmp_path / "exact name")
    loaded = sbl.load(tmp_path / "exact name")
    assert_same(loaded, result)
    assert_allclose(loaded.predict(A, return_std=True)[1], result.predict(A, return_std=True)[1])
    assert_allclose(loaded.sample(2), result.sample(2))
    assert loaded.summary() == result.summary() and loaded.names == result.names


def test_a_file_of_version_1_is_still_read():
    """Never write this file again: it stands for those that users already have.

    It is ``fit(frame, 5 + 2 x + e, intercept=True)``, for x = 0, ..., 7 beside a useless column.
    """
    result = sbl.load(Path(__file__).with_name("version1.npz"))
    assert result.names == ("größe", "x") and result.support.tolist() == [1] and result.converged
    mean, std = result.predict(pd.DataFrame({"x": [3.5, 10.0], "größe": 0.0}), return_std=True)
    assert_allclose(mean, [12, 25], rtol=1e-4)
    # The intervals of least squares, whose noise variance is 0.08 / 6 here.
    assert_allclose(std**2, 0.08 / 6 * (1 + 1 / 8 + np.array([0, 6.5**2]) / 42), rtol=0.05)


def test_every_covariance_can_be_loaded():
    for module in pkgutil.walk_packages(inference.__path__, "sblkit.inference."):
        import_module(module.name)
    for kind in Covariance.__subclasses__():
        assert saving.RECORDS[kind.__name__] == kind.__module__


def test_a_damaged_file_is_refused_or_unharmed(path):
    whole, original = path.read_bytes(), sbl.load(path)
    for length in range(0, len(whole), 211):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated or damaged"):
            sbl.load(path)
    for place in range(0, len(whole), 37):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            loaded = sbl.load(path)
        except ValueError:
            continue
        assert_same(loaded, original)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sblkit_format": 2}, "version 2.*upgrade sblkit"),
        ({"sblkit_format": None}, "not a result"),
        ({"gamma": None}, "gamma"),
        ({"names": None}, "names"),
        ({"variance": np.ones(3)}, "differ in length"),
        ({"support": [30]}, "do not exist"),
        ({"active_covariance": "Other"}, "unknown kind"),
        ({"names": np.array([{}])}, "damaged"),
    ],
)
def test_a_foreign_file_is_refused(path, changes, message):
    rewrite(path, **changes)
    with pytest.raises(ValueError, match=message):
        sbl.load(path)


def test_an_interrupted_write_leaves_the_old_file(path):
    before = path.read_bytes()
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs links and file modes")
def test_saving_keeps_links_and_permissions(path):
    path.chmod(0o600)
    link = path.with_name("link.npz")
    link.symlink_to(path)
    FITS["empty"]().save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert sbl.load(path).names is None


def test_frames_are_matched_by_name(path):
    result = sbl.load(path)
    assert_allclose(result.predict(FRAME.iloc[:, ::-1].assign(other="x")), result.predict(A))
    assert_allclose(result.predict(FRAME.iloc[0, ::-1]), result.predict(A[0]))
    with pytest.raises(ValueError, match=r"lacks.*'größe 0'"):
        result.predict(FRAME.iloc[:, 1:])


def test_the_intercepts_variance_is_that_of_a_flat_column():
    result = sbl.fit(A + 3, Y[:, 0], intercept=True)
    columns = np.column_stack([A[:, result.active] + 3, np.ones(20)])
    prior = np.diag([*(1 / result.gamma[result.active]), 0])
    expected = np.linalg.inv(columns.T @ columns / result.noise_variance + prior)[-1, -1]
    assert result.intercept_variance == pytest.approx(expected)
