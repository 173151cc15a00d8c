"""Located messages about users' files. A run collects them all and reports them together."""

from __future__ import annotations

import difflib
import os
import sys
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_SHOWN_WIDTH = 160


class UsageError(Exception):
    """The call itself was wrong: exit status 2."""


@dataclass(frozen=True, slots=True)
class Location:
    """A span of one line. `line` and `column` count from 1."""

    path: Path
    line: int = 1
    column: int = 1
    width: int = 1
    text: str = ""


@dataclass(frozen=True, slots=True)
class Diagnostic:
    location: Location
    message: str

    def __str__(self) -> str:
        at = self.location
        head = f"{display_path(at.path)}:{at.line}:{at.column}: error: {self.message}"
        if not at.text.strip():
            return head
        start = max(0, at.column - _SHOWN_WIDTH // 2)
        shown = "".join(c if c.isprintable() else " " for c in at.text[start:][:_SHOWN_WIDTH])
        indent = at.column - 1 - start
        carets = "^" * max(1, min(at.width, len(shown) - indent))
        return f"{head}\n  {shown}\n  {' ' * indent}{carets}"


class FileErrors(Exception):
    """Mistakes in users' files: exit status 1."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = sorted(
            dict.fromkeys(diagnostics),
            key=lambda d: (d.location.path, d.location.line, d.location.column),
        )
        super().__init__("\n".join(map(str, self.diagnostics)))

    def __reduce__(self) -> tuple[type[FileErrors], tuple[list[Diagnostic]]]:
        return FileErrors, (self.diagnostics,)

    @classmethod
    def at(cls, location: Location, message: str) -> FileErrors:
        return cls([Diagnostic(location, message)])


def warn(message: str) -> None:
    print(f"opspec: warning: {message}", file=sys.stderr)


def display_path(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown word: the nearest known one, or a short list."""
    options = list(known)
    folded = {option.casefold(): option for option in options}
    if near := difflib.get_close_matches(
        unicodedata.normalize("NFKC", word).casefold(), folded, n=1
    ):
        return f"; did you mean {folded[near[0]]!r}?"
    return f"; expected one of: {', '.join(options)}" if 0 < len(options) <= 24 else ""


def read_text(path: Path, max_bytes: int) -> str:
    """Return a user's file as text, or a message that says why it cannot be read."""
    try:
        if path.stat().st_size > max_bytes:
            raise FileErrors.at(Location(path), f"the file is larger than {max_bytes >> 10} KiB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileErrors.at(
            Location(path, line), "the file is not UTF-8; save it as UTF-8"
        ) from None
    except OSError as error:
        raise FileErrors.at(Location(path), f"cannot read the file: {error.strerror}") from None
