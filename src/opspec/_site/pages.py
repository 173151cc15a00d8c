"""The Markdown of the site's pages."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from opspec._base.backends import BUILT_IN
from opspec._base.diagnostics import UsageError, read_text
from opspec._site import examples, markdown, nearness, op_page, porting
from opspec._site.runtimes import Runtimes
from opspec._site.scoreboard import Scoreboard
from opspec.codegen.emit.rendering import templates_in
from opspec.codegen.language.expressions import Form
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.conformance.audit.findings import Audit
from opspec.conformance.external.results import Result

TEMPLATES = Path(__file__).parent / "templates"


def _environment() -> jinja2.Environment:
    environment = templates_in(TEMPLATES)
    environment.filters.update(
        text=markdown.text,
        code=markdown.code,
        prose=markdown.prose,
        block=markdown.block,
        breakable=markdown.breakable,
        unbroken=markdown.unbroken,
    )
    return environment


def _op_context(
    project: Project, op: Op, board: Scoreboard, guide: porting.Section | None
) -> dict[str, object]:
    asked = {
        node.value for expr in op.expressions for node in expr.walk() if node.form is Form.QUERY
    }
    return {
        "op": op,
        "modules": [
            f"{project.package_of(b)}.{b.name}"
            for b in project.all_backends
            if project.implements(b, op)
        ],
        "signature": op_page.signature(op),
        "arguments": [op_page.argument_entry(argument) for argument in op.arguments.values()],
        "outputs": [op_page.output_entry(output) for output in op.outputs],
        "examples": examples.example_entries(project, op),
        "rules": op_page.rule_entries(op),
        "queries": [query for query in op.queries.values() if query.name in asked],
        "accuracy": op_page.accuracy,
        "definition": op_page.definition(project, op),
        "titles": {name: backend.title for name, backend in BUILT_IN.items()},
        "support": board.support(op),
        "is_in_guide": guide is not None,
        "conversion_rules": op_page.conversion_rules(op),
        "search_names": op_page.search_names(
            op, [call.name for call in guide.calls] if guide else []
        ),
    }


def manual_of(project: Project) -> tuple[Path | None, str, list[str]]:
    """Return the project's `docs` folder, the front page, and the other pages in the order that it links to them."""
    folder = project.manual if project.manual and project.manual.is_dir() else None
    front = f"# {markdown.text(project.name)}\n\n- [Ops](ops/all-ops.md)\n- [Scoreboard](scoreboard.md)\n- [Porting guide](porting.md)"
    if folder and (folder / "index.md").is_file():
        front = read_text(folder / "index.md", 1 << 20)
    names = (
        {path.relative_to(folder).as_posix() for path in folder.rglob("*.md")} - {"index.md"}
        if folder
        else set()
    )
    names = {name for name in names if not any(part[0] in "._" for part in name.split("/"))}
    linked = [name for name in re.findall(r"\]\(([^)#]+)", front) if name in names]
    return folder, front, list(dict.fromkeys([*linked, *sorted(names)]))


def pages(
    project: Project, board: Scoreboard, audit: Audit | None, results: Sequence[Result] = ()
) -> dict[str, str]:
    """Return the Markdown of every generated page, by its path."""
    environment = _environment()

    def render(template: str, **context: object) -> str:
        return environment.get_template(f"{template}.md.jinja").render(project=project, **context)

    _, front, manual = manual_of(project)
    families = {
        family: list(ops)
        for family, ops in itertools.groupby(project.ops.values(), lambda op: op.family)
    }
    runtimes = Runtimes(project, list(results))
    guide = porting.sections(project, audit, runtimes)
    generated = {
        "index.md": render("index", front=front, manual=manual),
        "ops/all-ops.md": render("ops", families=families),
        "scoreboard.md": render(
            "scoreboard",
            runtimes=runtimes,
            board=board,
            audit=audit,
            picture=nearness.picture(board.nearness),
        ),
        "porting.md": render("porting", audit=audit, sections=guide),
        **{
            f"porting/{op}.md": render("porting_op", op=op, section=section)
            for op, section in guide.items()
        },
        **{
            f"runtimes/{op}.md": render("runtimes_op", op=op, results=own, titles=runtimes.titles)
            for op, own in runtimes.results.items()
        },
        **{
            f"ops/{name}.md": render("op", **_op_context(project, op, board, guide.get(name)))
            for name, op in project.ops.items()
        },
    }
    for taken in sorted(generated.keys() & manual):
        raise UsageError(
            f"the site has a generated page {taken}; rename the one in {project.manual}"
        )
    return generated
