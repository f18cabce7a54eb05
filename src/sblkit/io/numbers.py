"""Numbers as people and spreadsheets spell them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from sblkit.linalg.dense import Array

MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "<na>", "nan", "null", "none", "missing", "?", "-", "--", "."]
) | frozenset(["#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"])
TRUTH = {"true": 1.0, "false": 0.0}
CURRENCIES = "$€£¥"

# Typographic minus signs become the plain one, and currency signs and invisible marks go.
_PLAIN = str.maketrans("\u2212\u2013\u2014\u2019", "---'", CURRENCIES + "\u200b\u200e\u200f\ufeff")
# A quick way to reject the commonest text, which is often different in every row.
_DATE_OR_TIME = re.compile(r"[:/]|\d-\d\d-\d")
_SPELLINGS = {
    mark: re.compile(
        rf"(?P<sign>[-+]?) ?(?P<whole>\d*|[1-9]\d{{0,2}}(?P<gap>[{other}' ])\d{{3}}"
        rf"(?:(?P=gap)\d{{3}})*)(?:[{mark}](?P<fraction>\d*))?(?:[ed](?P<power>[-+]?\d+))?"
        r"(?P<minus>-?) ?(?P<percent>%?)",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def _plain(cell: str) -> str:
    if "$" in cell or not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_PLAIN)
    return cell.strip().lstrip("'").lower()


def is_missing(cell: str) -> bool:
    """Return whether ``cell`` is empty or a usual way to say "no value"."""
    # A currency sign alone is a unit.
    return _plain(cell) in MISSING and cell.strip() not in tuple(CURRENCIES)


def _real(text: str, mark: str) -> float | None:
    """Return the value of ``text`` if ``mark`` is the decimal mark."""
    in_brackets = text.startswith("(") and text.endswith(")")
    match = _SPELLINGS[mark].fullmatch(text[1:-1].strip() if in_brackets else text)
    if not match or not (match["whole"] or match["fraction"]):
        return None
    whole = match["whole"].replace(match["gap"] or " ", "")
    power = float(match["power"] or 0) - 2 * bool(match["percent"])
    value = float(f"0{whole}.{match['fraction'] or 0}e{max(-999, min(power, 999)):.0f}")
    return -value if in_brackets or match["sign"] == "-" or match["minus"] else value


def readings(cell: str) -> dict[str, complex]:
    """Return the value of ``cell`` under each decimal mark that makes it a number."""
    text = _plain(cell)
    if text in TRUTH or text.lstrip("+-") in ("inf", "infinity"):
        return dict.fromkeys(".,", TRUTH[text] if text in TRUTH else float(text))
    if text.endswith(("i", "j", "i)", "j)")) and re.search(r"[\d.][ij]", text) and "_" not in text:
        try:
            value = complex(text.replace(" ", "").replace("i", "j").replace("+-", "-"))
        except ValueError:
            return {}
        return {".": value}
    return {mark: real for mark in ".," if (real := _real(text, mark)) is not None}


def is_number(cell: str) -> bool:
    """Return whether ``cell`` spells a number in any way."""
    try:
        return not math.isnan(float(cell)) and "_" not in cell
    except ValueError:
        return bool(readings(cell))


def is_text(cell: str) -> bool:
    """Return whether ``cell`` is neither a number nor missing."""
    return bool(cell) and not is_number(cell) and not is_missing(cell)


@dataclass(frozen=True)
class Spelling:
    """How a table spells its numbers.

    Attributes
    ----------
    mark : {".", ",", None}
        The decimal mark, which decides cells like 1,234. None if the table does not show it.
    trust_points : bool
        Whether 1.234 has a decimal point even so.
    missing : frozenset of str
        The words for a missing value.
    """

    mark: str | None
    trust_points: bool
    missing: frozenset[str]

    @classmethod
    def of(
        cls, cells: Sequence[str], mark: str | None, separator: str, missing: Sequence[str]
    ) -> "Spelling":
        """Take the decimal ``mark`` as given, or from ``cells`` that read only one way."""
        sample = [] if mark else cells
        # Semicolons separate cells where commas are the decimal mark.
        suspect = separator == ";" or any("," in cell and is_number(cell) for cell in sample)
        shown = {mark} if mark else set()
        if suspect:
            shown.update(*(marks for marks in map(readings, set(sample)) if len(marks) == 1))
        mark = next(iter(shown)) if len(shown) == 1 else None
        trust_points = mark == "." or not (mark or suspect)
        return cls(mark, trust_points, MISSING.union(map(_plain, missing)))

    def read(self, cells: Sequence[str]) -> tuple[Array, dict[int, str]]:
        """Return the values of ``cells``, and the text of those that are not clearly numbers.

        Those have the value NaN, and so do missing values.
        """
        joined = "".join(cells)
        # Python's own parser is fastest, but would accept 1_000, and 1.000 as one.
        if "_" not in joined and (self.trust_points or "." not in joined):
            plain = [cell.replace(",", ".") for cell in cells] if self.mark == "," else cells
            with suppress(ValueError):
                return np.array([cell or "nan" for cell in plain], float), {}
        known = {cell: self._value(cell) for cell in set(cells)}
        values = [known[cell] for cell in cells]
        texts = {i: cells[i].strip() for i, value in enumerate(values) if value is None}
        return np.array([math.nan if value is None else value for value in values]), texts

    def _value(self, cell: str) -> complex | None:
        if _plain(cell) in self.missing:
            return math.nan
        if _DATE_OR_TIME.search(cell):
            return None
        values = readings(cell)
        if len(set(values.values())) == 1:
            return values.popitem()[1]
        return values.get(self.mark or ("." if self.trust_points and "." in cell else ""))
