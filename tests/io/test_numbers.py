import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sblkit.io.numbers import Spelling, is_number, readings


def read(cells, mark=None, separator=","):
    return Spelling.of(cells, mark, separator, ()).read(cells)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("2,5", 2.5),
        (" -2.5 ", -2.5),
        ("\u22122.5", -2.5),
        ("(2.5)", -2.5),
        ("2.5-", -2.5),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("1,234,567", 1234567),
        ("0,125", 0.125),
        ("1,5E-03", 0.0015),
        ("1.5D+02", 150),
        ("12.5%", 0.125),
        ("-$12.50", -12.5),
        ("12,50 €", 12.5),
        ("TRUE", 1),
        ("1.5-2i", 1.5 - 2j),
        (" (8.5e-01-2.0e-01j)", 0.85 - 0.2j),
        (" (1.5e+00+-2.0e+00j)", 1.5 - 2j),
    ],
)
def test_spellings(cell, value):
    values, texts = read([cell])
    assert values.tolist() == [value] and not texts


@pytest.mark.parametrize(
    "cell", ["10.03.2004", "18.00.00", "2024-01-05", "1/2", "1_000", "1,2,3", "e5", "i", "12 kg"]
)
def test_text_is_not_a_number(cell):
    values, texts = read(["1", cell])
    assert not is_number(cell)
    assert np.isnan(values[1]) and texts == {1: cell}


@pytest.mark.parametrize(
    ("cells", "mark", "separator", "first"),
    [
        (["1.234", "7"], None, ",", 1.234),
        (["1.234", "0.5"], None, ";", 1.234),
        (["1.234", "0,5"], None, ";", 1234),
        (["1,234", "0,5"], None, "\t", 1.234),
        (["1,234", "0.5"], None, ",", 1234),
        (["1,234", "7"], ",", ";", 1.234),
        (["1,234", "7"], ".", ";", 1234),
        (["1.234", "7"], ",", ",", 1234),
        (["1,234", "7"], None, ";", np.nan),
        (["1.234", "7"], None, ";", np.nan),
        (["1.234", "0.5", "0,5"], None, ";", np.nan),
    ],
)
def test_other_cells_decide_a_doubtful_mark_or_nothing_does(cells, mark, separator, first):
    values, texts = read(cells, mark, separator)
    np.testing.assert_equal(values[0], first)
    assert (0 in texts) == np.isnan(first)


@settings(derandomize=True, database=None, deadline=None)
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_every_float_is_read_exactly(value):
    assert readings(repr(value))["."] == value
    assert readings(repr(value).replace(".", ","))[","] == value
    assert readings(f"{value:,.2f}")["."] == float(f"{value:.2f}")
