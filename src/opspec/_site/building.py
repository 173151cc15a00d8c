"""Writes the site's sources to a temporary folder, and has Sphinx build them."""

from __future__ import annotations

import importlib.util
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import jinja2

from opspec._base import installing
from opspec._base.backends import BUILT_IN
from opspec._base.diagnostics import UsageError, display_path, read_text
from opspec._site import examples, markdown, nearness, op_page, porting
from opspec._site.scoreboard import Scoreboard
from opspec.codegen.emit.rendering import templates_in
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.conformance.audit.findings import Audit

_TEMPLATES = Path(__file__).parent / "templates"
_MARKER = ".opspec-site"
_SETTINGS = {
    "extensions": [
        "myst_parser",
        "sphinx_copybutton",
        "sphinx_design",
        "sphinx.ext.autosectionlabel",
    ],
    "autosectionlabel_prefix_document": True,
    "html_favicon": "_static/icon.svg",
    "myst_enable_extensions": ["attrs_inline", "colon_fence", "deflist"],
    "myst_heading_anchors": 3,
    "html_theme": "furo",
    "html_static_path": ["_static"],
    "html_css_files": ["site.css"],
    "html_show_copyright": False,
    "html_copy_source": False,
    "smartquotes": False,
    "html_use_index": False,
    "toc_object_entries": False,
    "maximum_signature_line_length": 90,
    # A user's text may trip a lexer, which then shows it unhighlighted, or repeat a heading.
    "suppress_warnings": ["misc.highlighting_failure", "autosectionlabel.*"],
}


def _environment() -> jinja2.Environment:
    environment = templates_in(_TEMPLATES)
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
) -> dict[str, Any]:
    exprs = [expr for rule in op.rules for expr in rule.expressions] + [
        formula.expr for formula in op.lets.values()
    ]
    exprs += [output.shape for output in op.outputs if output.shape]
    asked = {node.value for expr in exprs for node in expr.walk() if node.form == "query"}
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


def _manual(project: Project) -> tuple[Path | None, str, list[str]]:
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


def pages(project: Project, board: Scoreboard, audit: Audit | None) -> dict[str, str]:
    """Return the Markdown of every generated page, by its path."""
    environment = _environment()

    def render(template: str, **context: Any) -> str:
        return environment.get_template(f"{template}.md.jinja").render(project=project, **context)

    _, front, manual = _manual(project)
    families = {
        family: list(ops)
        for family, ops in itertools.groupby(project.ops.values(), lambda op: op.family)
    }
    guide = porting.sections(project, audit)
    generated = {
        "index.md": render("index", front=front, manual=manual),
        "ops/all-ops.md": render("ops", families=families),
        "scoreboard.md": render(
            "scoreboard", board=board, audit=audit, picture=nearness.picture(board.nearness)
        ),
        "porting.md": render("porting", audit=audit, sections=guide),
        **{
            f"porting/{op}.md": render("porting_op", op=op, section=section)
            for op, section in guide.items()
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


def build(project: Project, generated: dict[str, str], out: Path) -> bool:
    """Replaces the site in `out`. False if Sphinx warned; `out` then stays as it was."""
    if not all(
        map(
            importlib.util.find_spec,
            ("sphinx", "furo", "myst_parser", "sphinx_copybutton", "sphinx_design"),
        )
    ):
        raise UsageError(f"building the site needs Sphinx; run: {installing.DOCS}")
    if out.exists() and not (out / _MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise UsageError(
            f"{out} holds files that opspec did not build; name an empty or new folder"
        )
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "html")
        folder, _, manual = _manual(project)
        if folder:
            shutil.copytree(
                folder,
                source,
                ignore=lambda at, names: [
                    n for n in names if Path(at, n).resolve() == out.resolve()
                ],
            )
        for name in ("_static", "ops", "porting"):
            (source / name).mkdir(parents=True, exist_ok=True)
        for name in ("site.css", "icon.svg"):
            shutil.copy(_TEMPLATES / name, source / "_static")
        settings = {
            **_SETTINGS,
            "project": project.name,
            "html_title": project.name,
            "include_patterns": [*manual, *generated],
        }
        (source / "conf.py").write_text(
            "".join(f"{key} = {value!r}\n" for key, value in settings.items()), encoding="utf-8"
        )
        for path, text in generated.items():
            (source / path).write_text(text, encoding="utf-8")
        command = [
            sys.executable,
            "-P",
            "-m",
            "sphinx",
            "-q",
            "-W",
            "--keep-going",
            "-d",
            str(Path(scratch, "trees")),
        ]
        done = subprocess.run(
            [*command, str(source), str(built)], capture_output=True, text=True, check=False
        )
        if done.returncode:
            said = done.stderr.replace(str(source), display_path(folder) if folder else "")
            print(*dict.fromkeys(said.splitlines()), sep="\n", file=sys.stderr)
            return False
        _install(built, out)
    return True


def _install(built: Path, out: Path) -> None:
    """Copy the site into place. A marker lists its files, so that the next build removes only those."""
    marker = out / _MARKER
    for name in marker.read_text(encoding="utf-8").splitlines() if marker.exists() else ():
        if (out / name).resolve().is_relative_to(out.resolve()) and (out / name).is_file():
            (out / name).unlink()
    out.mkdir(parents=True, exist_ok=True)
    marker.write_text(
        "\n".join(str(path.relative_to(built)) for path in built.rglob("*") if path.is_file()),
        encoding="utf-8",
    )
    shutil.copytree(built, out, dirs_exist_ok=True)
