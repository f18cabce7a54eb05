"""Where data comes from: a file, perhaps one part of it, and how its text is spelt."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sblkit.api.text import listing

# Text is parsed in memory, which takes about five times its size.
LARGEST_TEXT = 10**9


@dataclass(frozen=True)
class Dialect:
    """What the user says about a table. None means "work it out".

    Attributes
    ----------
    separator, decimal, encoding : str or None
    header : int or None
        The line that holds the names, or 0 if none does.
    missing : tuple of str
        Codes that stand for a missing value.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    missing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """A file, and the variable, sheet or column wanted from it."""

    path: Path
    part: str | None = None

    @classmethod
    def parse(cls, argument: str) -> "Source":
        """Split ``file`` or ``file:part``. Either may itself hold colons."""
        cuts = [i for i, letter in enumerate(argument) if letter == ":"]
        for cut in (len(argument), *reversed(cuts)):
            path = Path(argument[:cut])
            if cut and os.path.exists(path):
                if path.is_dir():
                    raise ValueError(f"{path} is a folder, not a file")
                return cls(path, argument[cut + 1 :] or None)
        raise ValueError(f"there is no file {argument}")

    @property
    def suffix(self) -> str:
        """The file's extension, in lower case."""
        return self.path.suffix.lower()

    def __str__(self) -> str:
        return f"{self.path}:{self.part}" if self.part else str(self.path)

    def choose(self, parts: Mapping[str, str], noun: str) -> str:
        """Return the name of the part that is wanted, given a description of each."""
        if self.part and self.part in parts:
            return self.part
        if not parts:
            named = f" named {self.part!r}" if self.part else ""
            raise ValueError(f"{self.path} holds no {noun}{named}")
        alike = [name for name in parts if not self.part or name.lower() == self.part.lower()]
        if len(alike) == 1:
            return alike[0]
        held = listing([f"{name} ({description})" for name, description in parts.items()])
        if self.part:
            raise ValueError(f"{self.path} has no {noun} named {self.part!r}; it holds {held}")
        raise ValueError(f"{self.path} holds {held}; choose one, as in {self.path}:NAME")

    def limit_text(self, size: int) -> None:
        """Refuse more text than `LARGEST_TEXT`."""
        if size > LARGEST_TEXT:
            raise ValueError(
                f"{self.path} holds {size / 1e9:.1f} GB of text, above the limit of "
                f"{LARGEST_TEXT / 1e9:g} GB; save it as Parquet or .npy"
            )

    @contextmanager
    def parsed_as(self, kind: str) -> Iterator[None]:
        """Blame the file for whatever a library raises: a damaged one can cause any exception."""
        try:
            yield
        except (MemoryError, PermissionError):
            raise
        except Exception as error:
            raise ValueError(f"{self.path} is damaged, or is not {kind} ({error})") from error
