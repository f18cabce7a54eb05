import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from scipy.io import wavfile

from sblkit.io.audio import read_channels
from sblkit.io.files import read_array
from sblkit.io.source import Source

REAL = np.array([[1.0, 0, 2], [0, 3, 0]])
COMPLEX = REAL * (1 + 2j)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(argument):
    value = read_array(Source.parse(argument))
    return (value.toarray() if scipy.sparse.issparse(value) else value).tolist()


def save_hdf5(path, variables):
    """Write what MATLAB writes with -v7.3: transposed datasets behind a 512-byte header."""

    def numbers(values):
        if values.dtype.kind != "c":
            return values
        return np.rec.fromarrays([values.real, values.imag], names="real,imag")

    def put(group, name, value):
        kind = "double"
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, member in value.items():
                put(node, field, member)
        elif isinstance(value, str):
            node, kind = group.create_dataset(name, data=list(value.encode())), "char"
        elif scipy.sparse.issparse(value):
            node = group.create_group(name)
            node.attrs["MATLAB_sparse"] = value.shape[0]
            node["data"] = numbers(value.data)
            node["ir"], node["jc"] = value.indices.astype("u8"), value.indptr.astype("u8")
        elif value.dtype == object:
            store = group.file.require_group("#refs#")
            items = [[put(store, f"{name}{i}", item).ref] for i, item in enumerate(value)]
            node, kind = group.create_dataset(name, data=items, dtype=h5py.ref_dtype), "cell"
        else:
            node = group.create_dataset(name, data=numbers(value.T))
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "4": lambda path, variables: scipy.io.savemat(path, variables, format="4"),
    "5": scipy.io.savemat,
    "7": lambda path, variables: scipy.io.savemat(path, variables, do_compression=True),
    "7.3": save_hdf5,
}


@pytest.mark.parametrize("version", WRITERS)
@pytest.mark.parametrize("value", [REAL, COMPLEX, REAL.astype("u1"), REAL[:1]])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csc_matrix])
def test_matlab_versions(version, value, form):
    WRITERS[version]("data.mat", {"Phi": form(value), "title": "text"})
    assert read("data.mat:Phi") == read("data.mat") == value.tolist()
    with pytest.raises(ValueError, match="no numeric array named 'title'"):
        read("data.mat:title")


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_matlab_structs_and_cells(version):
    trials = np.empty(2, object)
    trials[:] = [REAL, COMPLEX]
    WRITERS[version]("data.mat", {"s": {"inner": {"A": REAL}, "trials": trials, "name": "x"}})
    assert read("data.mat:s.inner.A") == REAL.tolist()
    assert read("data.mat:s.trials{2}") == COMPLEX.tolist()
    with pytest.raises(ValueError, match=r"s.inner.A \(2 x 3\), s.trials\{1\}.*choose one"):
        read("data.mat")
    with pytest.raises(ValueError, match=r"no numeric array named 's.name'; it holds s.inner.A"):
        read("data.mat:s.name")


def test_matlab_arrays_of_structs():
    runs = np.array([(REAL,), (COMPLEX,)], dtype=[("y", object)])
    scipy.io.savemat("data.mat", {"runs": runs})
    assert read("data.mat:runs(2).y") == COMPLEX.tolist()


def test_numpy_and_matrix_market():
    np.save("a.npy", COMPLEX)
    np.savez("several.npz", A=REAL, y=COMPLEX[0])
    scipy.sparse.save_npz("sparse.npz", scipy.sparse.csr_array(COMPLEX))
    scipy.io.mmwrite("dense.mtx", COMPLEX)
    scipy.io.mmwrite("sparse.mtx", scipy.sparse.coo_array(COMPLEX))
    for name in ("a.npy", "sparse.npz", "dense.mtx", "sparse.mtx"):
        assert read(name) == COMPLEX.tolist()
    assert read("several.npz:A") == REAL.tolist()
    with pytest.raises(ValueError, match=r"A \(2 x 3\), y \(3\)"):
        read("several.npz")


def test_pickles_are_never_loaded():
    np.save("a.npy", np.array([{}]))
    np.savez("a.npz", A=np.array([{}]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(ValueError, match="file of numbers"):
            read(name)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda name: np.save(name, REAL)),
        ("a.npz", lambda name: np.savez(name, A=REAL)),
        ("a.mtx", lambda name: scipy.io.mmwrite(name, REAL)),
        ("a.mat", lambda name: scipy.io.savemat(name, {"A": REAL})),
        ("b.mat", lambda name: save_hdf5(name, {"A": REAL})),
    ],
)
def test_truncated_files(tmp_path, name, write):
    write(name)
    whole = (tmp_path / name).read_bytes()
    for kept in (0, 20, len(whole) - 8):
        (tmp_path / name).write_bytes(whole[:kept])
        with pytest.raises(ValueError, match=f"{name} is damaged"):
            read(name)


def test_wav_encodings_share_a_scale():
    wave = np.array([0.5, -0.25, 0.0])
    stored = wave * 2**15, wave * 2**31, wave * 128 + 128, np.column_stack([wave, wave])
    for i, (samples, kind) in enumerate(zip(stored, ("i2", "i4", "u1", "f4"), strict=True)):
        wavfile.write(f"{i}.wav", 8000, samples.astype(kind))
    signals, rate = read_channels([Source.parse(f"{i}.wav") for i in range(4)])
    assert rate == 8000 and signals.tolist() == [wave.tolist()] * 5


def test_wav_files_that_do_not_belong_together():
    for name, rate in (("ch1.wav", 8000), ("ch2.wav", 8000), ("ch10.wav", 4000)):
        wavfile.write(name, rate, np.zeros(9, "i2"))
    with pytest.raises(ValueError, match="synchronous"):
        read_channels([Source.parse(name) for name in ("ch2.wav", "ch10.wav")])
    with pytest.raises(ValueError, match="sorted by a wildcard"):
        read_channels([Source.parse(name) for name in ("ch1.wav", "ch10.wav", "ch2.wav")])
