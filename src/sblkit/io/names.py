"""Match the names that users type with those in a file."""

import difflib
import fnmatch
import unicodedata
from collections.abc import Iterable, Sequence

from sblkit.api.text import listing

_INVISIBLE = str.maketrans("", "", "\u200b\u200e\u200f\ufeff")


def tidy(name: str) -> str:
    """Return ``name`` without invisible marks, line breaks or stray spaces."""
    return " ".join(name.translate(_INVISIBLE).split())


def fold(name: str) -> str:
    """Return what is left of ``name`` when case, spacing and Unicode form do not matter."""
    folded = unicodedata.normalize("NFKC", tidy(name)).casefold().removeprefix("#")
    return "_".join(folded.replace("-", " ").split())


class Finder:
    """Looks up the positions of columns by name: exactly if it can, or else loosely."""

    def __init__(self, names: Sequence[str], file: str) -> None:
        self._names, self._file = names, file
        self._exact: dict[str, list[int]] = {}
        self._loose: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            self._exact.setdefault(name, []).append(position)
            self._loose.setdefault(fold(name), []).append(position)

    def _matches(self, name: str) -> list[int]:
        numbered = self._exact.get(f"column_{name}", [])
        return self._exact.get(name) or self._loose.get(fold(name), numbered)

    def one(self, name: str) -> int:
        """Return the position of the one column called ``name``."""
        matches = self._matches(name)
        if len(matches) > 1:
            raise ValueError(f"{self._file} has {len(matches)} columns named {name!r}; rename them")
        if matches:
            return matches[0]
        close = difflib.get_close_matches(fold(name), self._loose, 1, cutoff=0.75)
        guess = f" (did you mean {self._names[self._loose[close[0]][0]]!r}?)" if close else ""
        raise ValueError(
            f"{self._file} has no column {name!r}{guess}; its columns are {listing(self._names)}"
        )

    def every(self, requests: Iterable[str]) -> set[int]:
        """Return the positions for names, lists of names with commas, and patterns like x_*."""
        found: set[int] = set()
        for request in requests:
            for name in [request] if self._matches(request) else filter(None, request.split(",")):
                alike = fnmatch.filter(self._loose, fold(name))
                patterned = [position for key in alike for position in self._loose[key]]
                found.update(self._matches(name) or patterned or [self.one(name)])
        return found
