"""The names by which the search and the filter box find each op."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

from opspec._site.porting import Section
from opspec._site.rules import rule_ids
from opspec._site.runtimes import Runtimes
from opspec.codegen.project import Project

_NAME = re.compile(r"[\w.\[\]]+")


def _functions(call: str) -> Iterator[str]:
    """Yield the functions that a call's title names. It may be prose, such as "indexing by a tuple"."""
    for code in re.findall("`([^`]+)`", call) or [call]:
        name = code.partition("(")[0]
        if _NAME.fullmatch(name) and not (name.isalpha() and name.islower()):
            yield name


def _in_guide(section: Section) -> Iterator[str]:
    for call in section.calls:
        yield from _functions(call.name)
    for score in section.libraries:
        # A library that is titled by its module names its functions without it.
        if re.fullmatch(r"[a-z.]+", score.library) and (own := re.match(r"`(\w+)`", score.call)):
            yield f"{score.library}.{own[1]}"
        else:
            yield from _functions(score.call)


def script(project: Project, guide: Mapping[str, Section], runtimes: Runtimes) -> str:
    """Return JavaScript that gives `site.js` and `search.js` the names of each op.

    `aliases` are the spec's, `ported` those on the op's porting page, and `scored` any others that
    a runtime has for it.
    """
    ops = []
    for name, op in project.ops.items():
        ported = list(dict.fromkeys(_in_guide(guide[name]))) if name in guide else []
        results = runtimes.results.get(name, {}).values()
        scored = {function for result in results for function in _functions(result.call)}
        ops.append(
            {
                "name": name,
                "family": op.family,
                "aliases": [*op.aliases, *op.mirrors.values()],
                "ported": ported,
                "scored": sorted(scored.difference(ported)),
                "rules": rule_ids(op),
            }
        )
    return f"const OPS = {json.dumps(ops, separators=(',', ':'))};\n"
