"""A table as people save it gives the clean table's numbers, or an error that names the cause."""

import warnings

import numpy as np
import openpyxl
import pandas as pd
import pytest

from sblkit.cli import inputs
from sblkit.io import source as sources
from sblkit.io.source import Dialect, Source

NAMES = ["Größe", "temp °C", "load", "price"]
VALUES = np.random.default_rng(0).normal(0, 900, (14, 4)).round(2)
FRAME = pd.DataFrame(VALUES, columns=NAMES)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def csv(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n", **options})


def lines(*parts):
    return "\n".join(parts) + "\n"


def changed(row, column, text):
    frame = FRAME.astype(object)
    frame.iloc[row, column] = text
    return csv(frame)


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", target="PRICE", only=(), exclude=(), drop=False, **dialect):
        path = tmp_path / name.partition(":")[0]
        if callable(content):
            content(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings(record=True) as notes:
            warnings.simplefilter("always")
            source = Source.parse(str(tmp_path / name))
            data = inputs.from_table(source, target, Dialect(**dialect), only, exclude, drop)
        return data, " ".join(str(note.message) for note in notes)

    return read


def assert_clean(data, rows=slice(None)):
    assert data.names == tuple(NAMES[:3])
    np.testing.assert_array_equal(np.column_stack([data.A, data.y]), VALUES[rows])


SILENT = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "quoted decimal commas": csv(FRAME, decimal=","),
    "tabs": csv(FRAME, sep="\t", decimal=","),
    "bars": csv(FRAME, sep="|"),
    "spaces": csv(FRAME, sep=" ").replace(" -", "   -"),
    "padding": CLEAN.replace(",", " , "),
    "thousands": csv(FRAME, float_format="{:,.2f}".format),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": csv(FRAME, sep="\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": lines("", HEADER, ",,,", *LINES[:3], " ", *LINES[3:], ",,,"),
    "empty columns": lines(*(f";{line};;" for line in GERMAN.splitlines())),
    "trailing separator": lines(HEADER, *(line + "," for line in LINES)),
    "numpy header": "# " + CLEAN,
}


@pytest.mark.parametrize("name", SILENT)
def test_spelling_does_not_matter(read, name):
    data, notes = read(SILENT[name])
    assert_clean(data)
    assert not notes


NOTED = {
    "windows": (GERMAN.encode("cp1252"), "Windows-1252"),
    "title": (lines("Survey, 2024", "", "Rows:,14,,", CLEAN), "skipped line 1"),
    "year as title": (lines("2024", CLEAN), "skipped line 1"),
    "sep line": ("sep=;\n" + GERMAN, "skipped line 1"),
    "signs for units": (lines(HEADER, "-,-,-,$", *LINES), "skipped line 2"),
    "units": (lines(HEADER, "m,K,kg,EUR", *LINES), "skipped line 2"),
    "group header": (lines("a,b,c,d", CLEAN), "skipped line 1"),
    "comment": (lines(HEADER, *LINES[:5], "# recalibrated, 3", *LINES[5:]), "skipped line 7"),
    "repeated header": (lines(HEADER, *LINES[:5], HEADER, *LINES[5:]), "skipped line 7"),
    "footer": (CLEAN + "Source: a survey\n", "skipped line 16"),
    "total": (CLEAN + "Total,1,2,3\n", "skipped line 16"),
    "labelled mean": (csv(FRAME.assign(who="Item 12")) + "1,2,3,4,Mean\n", "skipped line 16"),
    "category": (csv(FRAME.assign(grade=["good", "average"] * 7)), "'grade' (text"),
    "pandas index": (csv(FRAME, index=True), "'column_1' (row labels)"),
    "saved twice": (csv(FRAME.reset_index(names="Unnamed: 0")), "(row numbers)"),
    "R row names": (csv(FRAME, index=True, index_label=False, sep=" "), "(row labels)"),
    "dates": (csv(FRAME.assign(day="10.03.2004"), sep=";"), "'day' (text or dates"),
    "serial dates": (csv(FRAME.assign(Date=range(45000, 45014))), "dates stored as numbers"),
    "labels in tabs": (csv(FRAME.assign(label="Item 123456"), sep="\t"), "'label' (text"),
    "line breaks": (csv(FRAME.assign(remark="one,\ntwo")), "'remark' (text"),
    "named but empty": (csv(FRAME.assign(spare=None)), "'spare' (empty)"),
}


@pytest.mark.parametrize("name", NOTED)
def test_what_is_left_out_is_reported(read, name):
    content, note = NOTED[name]
    data, notes = read(content)
    assert_clean(data)
    assert note in notes


REFUSED = {
    "empty": ("", "no rows of numbers"),
    "header only": (HEADER, "no rows of numbers"),
    "binary": (b"\x00\x01\xfe" * 50, "is not text"),
    "gap": (changed(4, 1, ""), "line 6, column 'temp °C' has no value.*--drop-missing"),
    "gap at the top": (lines(HEADER, "1,,,", *LINES), "line 2.*has no value"),
    "NA": (changed(0, 3, "#N/A"), "line 2, column 'price' has no value"),
    "typo": (changed(0, 2, "1O.5"), "line 2, column 'load' holds '1O.5'"),
    "infinity": (changed(2, 0, "inf"), "line 4.*is infinite"),
    "code": (changed(3, 0, 99999), "line 5.*--missing=99999"),
    "units in cells": (csv(FRAME.assign(mass="12 kg")), "'12 kg', which is not a number"),
    "text target": (csv(FRAME.assign(price="high")), "'high', which is not a number"),
    "long row": (lines(HEADER, *LINES, "1,2,3,4,5"), "line 16 has 5 cells"),
    "short row": (csv(FRAME, sep=" ") + "1 2 3\n", "line 16 has 3 cells"),
    "open quote": (lines(HEADER, *LINES[:8], '"' + LINES[8], *LINES[9:]), "line 10.*quotation"),
    "unnamed": (CLEAN.replace("load", ""), "no name.*--exclude column_3"),
    "same names": (CLEAN.replace("load", "Größe"), "2 columns named 'Größe'"),
    "no target": (CLEAN.replace("price", "prices"), "did you mean 'prices'"),
    "unclear mark": ("a;price\n1,234;5\n2,345;6\n", "'1,234'.*--decimal"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_errors_name_the_cause(read, name):
    content, message = REFUSED[name]
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("text", "options"),
    [("", {"drop": True}), ("-200", {"missing": ("-200",)}), ("lost", {"missing": ("lost",)})],
)
def test_incomplete_rows_are_left_out_on_request(read, text, options):
    data, notes = read(changed(0, 1, text), **options)
    assert_clean(data, slice(1, None))
    assert "left out 1 of 14 rows" in notes


def test_a_suspect_value_can_be_declared_real(read):
    assert read(changed(3, 0, 99999), missing=("none",))[0].A[3, 0] == 99999


def test_choosing_columns(read):
    extra = csv(FRAME.assign(x_1="?", x_2=1.0, **{"a,b": 2.0}))
    assert_clean(read(extra, exclude=["X_*", "a,b"])[0])
    assert_clean(read(extra, only=["load,größe", "temp °c"])[0])
    with pytest.raises(ValueError, match="no column 'lode'"):
        read(extra, exclude=["lode"])


def test_a_counter_with_a_name_of_its_own_is_data(read):
    data, notes = read(csv(FRAME.assign(x=range(14))))
    assert data.names[-1] == "x" and "counts the rows" in notes
    data, notes = read(csv(FRAME.assign(sold=range(45000, 45014))))
    assert data.names[-1] == "sold" and "looks like dates" in notes


def test_without_a_header_columns_are_numbered_from_one(read):
    data, notes = read(lines("# made by a script today", *LINES).replace(",", " "), target="4")
    np.testing.assert_array_equal(data.y, VALUES[:, 3])
    assert data.names == ("column_1", "column_2", "column_3") and "no header" in notes


@pytest.mark.parametrize(
    ("header", "options"), [("900,902,904,y", {}), ("0,1,2,3", {}), ("5,7,9,11", {"header": 1})]
)
def test_numbers_as_names(read, header, options):
    *names, target = header.split(",")
    data, _ = read(lines(header, *LINES), target=target, **options)
    assert data.names == tuple(names)
    np.testing.assert_array_equal(data.A, VALUES[:, :3])


def test_another_code_page(read):
    text = CLEAN.replace("Größe", "Длина")
    assert read(text.encode("cp1251"), encoding="cp1251")[0].names[0] == "Длина"


def test_a_long_table_keeps_its_line_numbers(read):
    body = LINES * 1500
    for text in (lines(HEADER, *body), GERMAN + GERMAN.partition("\n")[2] * 1499):
        assert_clean(read(text)[0], np.arange(21000) % 14)
    for blank in ([], [""]):
        with pytest.raises(ValueError, match=f"line {21002 + len(blank)}, column 'load' has no"):
            read(lines(HEADER, *body, *blank, "1,2,nan,4"))
    with pytest.raises(ValueError, match="line 21002, column 'load' holds 'x'"):
        read(lines(HEADER, *body, "1,2,x,4"))


def test_a_long_table_is_read_like_a_short_one(read):
    long = pd.concat([FRAME] * 100).assign(day="10.03.2004", late=[None] * 1399 + [1.234])
    text = csv(long, sep=";", decimal=",")
    for ending in ("", "1;2;3;4;Total;\n"):
        assert_clean(read(text + ending, exclude=["late"])[0], np.arange(1400) % 14)
    assert read(text, drop=True)[0].A[:, -1].tolist() == [1.234]
    assert read(text + "1.234;2;3;4;x;5\n", drop=True)[0].A[-1, 0] == 1234


def test_too_much_text_is_refused(read, monkeypatch):
    monkeypatch.setattr(sources, "LARGEST_TEXT", 100)
    with pytest.raises(ValueError, match="above the limit"):
        read(CLEAN)


def workbook(*sheets):
    def write(path):
        book = openpyxl.Workbook()
        book.active.append(["Read me first"])
        for title in sheets:
            sheet = book.create_sheet(title)
            for row in (["A title"], [], [None, *NAMES], *([None, *row] for row in VALUES)):
                sheet.append(row)
        book.save(path)

    return write


def test_workbooks(read):
    assert_clean(read(workbook("Data"), "t.xlsx")[0])
    assert_clean(read(workbook("Data", "More"), "t.xlsx:more")[0])
    with pytest.raises(ValueError, match=r"Data \(16 rows\), More.*choose one"):
        read(workbook("Data", "More"), "t.xlsx")


def test_true_numbers_in_a_workbook_are_never_thousands(read):
    frame = pd.DataFrame({"a": [1.234, 2.345], "price": ["0,5", "2,5"]})
    data, _ = read(lambda path: frame.to_excel(path, index=False), "t.xlsx")
    assert data.A[:, 0].tolist() == [1.234, 2.345] and data.y.tolist() == [0.5, 2.5]


def test_parquet(read):
    frame = FRAME.assign(day=pd.Timestamp("2024-01-05"), kind=pd.Categorical(["a", "b"] * 7))
    data, notes = read(frame.set_axis(VALUES[:, 0]).to_parquet, "t.parquet")
    assert_clean(data)
    assert all(word in notes for word in ("'day'", "'kind'", "row labels"))
    with pytest.raises(ValueError, match="row 2, column 'n' has no value"):
        read(FRAME.assign(n=pd.array([1, None] * 7)).to_parquet, "t.parquet")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1.5\n2.5\n", {}, [1.5, 2.5]),
        ("1.5,2.5,3\n", {}, [1.5, 2.5, 3]),
        ("my values\n1,5\n2,25\n", {}, [1.5, 2.25]),
        ("1,5\n2\n3,5\n", {}, [1.5, 2, 3.5]),
        ("1,5\n2,5\n", {"decimal": ","}, [1.5, 2.5]),
        ("1,5\n2,5\n", {"decimal": "."}, [[1, 5], [2, 5]]),
        ("1 2 3\n4 5 6\n", {}, [[1, 2, 3], [4, 5, 6]]),
        ("0,1,2\n4,5,6\n", {}, [[0, 1, 2], [4, 5, 6]]),
        ("1+2i,3\n4,-1i\n", {}, [[1 + 2j, 3], [4, -1j]]),
    ],
)
def test_bare_numbers(tmp_path, text, options, expected):
    (tmp_path / "y.txt").write_text(text)
    assert inputs.dense_array(Source(tmp_path / "y.txt"), Dialect(**options)).tolist() == expected


def test_one_number_or_two(tmp_path):
    (tmp_path / "y.txt").write_text("1,5\n2,5\n")
    with pytest.raises(ValueError, match="one number or two"):
        inputs.dense_array(Source(tmp_path / "y.txt"), Dialect())


def test_an_empty_column_between_unnamed_ones_is_noted(read):
    data, notes = read(csv(FRAME.assign(load=np.nan), header=False), target="3")
    assert data.A.shape == (14, 2) and "left out 1 empty column" in notes
