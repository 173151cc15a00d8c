"""The Markdown of the site's pages, and the names that its search finds."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from opspec._base.backends import BUILT_IN
from opspec._base.diagnostics import UsageError, read_text
from opspec._site import examples, markdown, names, nearness, op_page, porting, rules, tables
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
        count_text="{:,}".format,
        anchor=markdown.anchor,
        listed=markdown.listed,
        parts_html=tables.parts_html,
        breakable_html=markdown.breakable_html,
        prose_html=markdown.prose_html,
    )
    return environment


def _op_context(project: Project, op: Op, board: Scoreboard) -> dict[str, object]:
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
        "rules": rules.rule_entries(op),
        "common_errors": rules.common_errors(op),
        "queries": [query for query in op.queries.values() if query.name in asked],
        "accuracy": op_page.accuracy,
        "definition": op_page.definition(project, op),
        "titles": {name: backend.title for name, backend in BUILT_IN.items()},
        "support": board.support(op),
    }


def manual_of(project: Project) -> tuple[Path | None, str, list[str]]:
    """Return the project's `docs` folder, the front page, and the other pages in the order that it links to them."""
    folder = project.manual if project.manual and project.manual.is_dir() else None
    front = f"# {markdown.text(project.name)}\n\n- [Ops](ops/all-ops.md)\n- [Scoreboard](scoreboard.md)\n- [Porting guide](porting.md)"
    if folder and (folder / "index.md").is_file():
        front = read_text(folder / "index.md", 1 << 20)
    found = (
        {path.relative_to(folder).as_posix() for path in folder.rglob("*.md")} - {"index.md"}
        if folder
        else set()
    )
    found = {name for name in found if not any(part[0] in "._" for part in name.split("/"))}
    linked = [name for name in re.findall(r"\]\(([^)#]+)", front) if name in found]
    return folder, front, list(dict.fromkeys([*linked, *sorted(found)]))


def pages(
    project: Project, board: Scoreboard, audit: Audit | None, results: Sequence[Result] = ()
) -> dict[str, str]:
    """Return the text of every generated file, by its path."""
    environment = _environment()
    environment.globals.update(
        project=project, op_table=functools.partial(tables.op_table, project)
    )

    def render(template: str, **context: object) -> str:
        return environment.get_template(f"{template}.md.jinja").render(**context)

    _, front, manual = manual_of(project)
    families = {
        family: list(ops)
        for family, ops in itertools.groupby(project.ops.values(), lambda op: op.family)
    }
    runtimes = Runtimes(project, list(results))
    modules = [f"{project.package_of(b)}.{b.name}" for b in project.backends]
    audit = audit or Audit(seed=0)
    guide = porting.sections(project, audit, runtimes)
    with_modes = [backend for backend in project.all_backends if len(backend.modes) > 1]
    generated = {
        "_static/ops.js": names.script(project, guide, runtimes),
        "index.md": render("index", front=front, manual=manual),
        "ops/all-ops.md": render("ops", families=families, modules=modules),
        "scoreboard.md": render(
            "scoreboard",
            runtimes=runtimes,
            board=board,
            audit=audit,
            libraries=porting.library_table(guide, audit),
            picture=nearness.picture(board.nearness),
            with_modes=with_modes,
        ),
        **{
            f"modes/{backend.name}.md": render(
                "modes", backend=backend, grid=board.by_mode(backend)
            )
            for backend in with_modes
        },
        "porting.md": render("porting", audit=audit, rows={op: s.cells for op, s in guide.items()}),
        **{
            f"porting/{op}.md": render("porting_op", op=op, section=section)
            for op, section in guide.items()
        },
        **{
            f"runtimes/{op}.md": render("runtimes_op", op=op, results=own, titles=runtimes.titles)
            for op, own in runtimes.results.items()
        },
        **{
            f"ops/{name}.md": render(
                "op",
                is_in_guide=name in guide,
                is_scored=name in runtimes.results,
                **_op_context(project, op, board),
            )
            for name, op in project.ops.items()
        },
    }
    for taken in sorted(generated.keys() & manual):
        raise UsageError(
            f"the site has a generated page {taken}; rename the one in {project.manual}"
        )
    return generated
