"""Tables with a row for each op, by family, which the filter box can narrow."""

from __future__ import annotations

import html
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opspec._site.markdown import breakable_html
from opspec.codegen.project import Project

NO_SUCH = "\N{EN DASH}"
NOT_RUN = "not run"
# On a phone so many columns fit if the op's name has a line of its own. Fewer fit beside it.
_STACKED = range(6, 9)


@dataclass(frozen=True)
class Cell:
    text: str
    link: str = ""
    #: What follows, in smaller print.
    detail: str = ""


def parts_html(text: str) -> str:
    """Return a cell's text so that it wraps only between its parts, such as "✓ 5" and "✗ 2"."""

    def span(part: str) -> str:
        is_bad = re.search("✗|fault|FAIL", part)
        is_minor = part in (NO_SUCH, NOT_RUN, "0") or part.startswith(("?", "∅"))
        style = ' class="failed"' if is_bad else ' class="minor"' if is_minor else ""
        return f"<span{style}>{html.escape(part)}</span>"

    return " ".join(map(span, re.split(r", | (?=\W)", text)))


def _cell(cell: Cell) -> str:
    text = parts_html(cell.text)
    if cell.link:
        text = f'<a href="{html.escape(cell.link)}">{text}</a>'
    if cell.detail:
        text += f" <small>{html.escape(cell.detail)}</small>"
    return f"<td>{text}</td>"


def op_table(
    project: Project,
    columns: Sequence[str],
    rows: Mapping[str, Sequence[Cell]],
    folder: str,
    is_main: bool = False,
) -> str:
    """Return HTML in which each op links to its page in `folder`.

    Each family repeats the columns' titles, so that they are never far off. The page's main table
    starts with a link to each family.
    """
    titles = "".join(f'<th scope="col">{breakable_html(title)}</th>' for title in columns)
    shown = (op for op in project.ops.values() if op.name in rows)
    lines, links = [], []
    for family, ops in itertools.groupby(shown, lambda op: op.family):
        links.append(f'<a href="#family-{family}">{family}</a>')
        lines.append(f'<tbody id="family-{family}">' if is_main else "<tbody>")
        lines.append(
            f'<tr class="family"><th scope="col">{breakable_html(family)}</th>{titles}</tr>'
        )
        lines += [
            f'<tr data-op="{op.name}"><th scope="row"><a href="{folder}/{op.name}.html">'
            f"{breakable_html(op.name)}</a></th>{''.join(map(_cell, rows[op.name]))}</tr>"
            for op in ops
        ]
        lines.append("</tbody>")
    style = "op-table stacked" if len(columns) in _STACKED else "op-table"
    return "\n".join(
        [
            f'<p class="families">{" ".join(links)}</p>' if is_main and links[1:] else "",
            f'<div class="table-wrapper"><table class="{style}" style="--columns:{len(columns)}">',
            *lines,
            "</table></div>",
        ]
    )
