"""Users' text as Markdown that shows it as written."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def text(value: object) -> str:
    """Return one line in which no character is markup."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", " ".join(_printable(str(value)).split()))


def breakable(name: str) -> str:
    """Return a long name, which may wrap after an underscore or a dot."""
    return re.sub("[_.]", r"\g<0><wbr>", text(name))


def anchor(heading: str) -> str:
    """Return the id that a section with this heading gets."""
    return re.sub("[^a-z0-9]+", "-", heading.lower()).lstrip("-0123456789").rstrip("-")


def listed(items: Iterable[str], conjunction: str = "and") -> str:
    *first, last = items
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def _fence(value: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", value))])


def code(value: object) -> str:
    line = _printable(str(value)).replace("\n", " ")
    return f"{_fence(line, 1)} {line} {_fence(line, 1)}" if line.strip() else ""


def _one_space(whitespace: str) -> str:
    return " " if whitespace else ""


def prose(value: str) -> str:
    """Return one line in which only `backticks` are markup."""
    parts = re.split(r"(\s*)`([^`\n]+)`(\s*)", value)
    forms = (text, _one_space, code, _one_space)
    return "".join(forms[n % 4](part) for n, part in enumerate(parts))


def block(source: str, info: str = "python") -> str:
    fence = _fence(source, 3)
    return f"{fence}{info}\n{_printable(source).strip()}\n{fence}"


def breakable_html(name: str) -> str:
    return re.sub("[_.]", r"\g<0><wbr>", html.escape(name))


def prose_html(value: str) -> str:
    """As `prose`, for the parts of a page that are written in HTML."""
    line = html.escape(" ".join(_printable(value).split()))
    return re.sub("`([^`]+)`", r'<code class="literal">\1</code>', line)
