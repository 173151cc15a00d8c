"""Writes the site's sources to a temporary folder, and has Sphinx build them."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from opspec._base import installing
from opspec._base.diagnostics import UsageError, display_path
from opspec._site.pages import TEMPLATES, manual_of
from opspec.codegen.project import Project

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
    "html_js_files": ["ops.js", "site.js", "search.js"],
    "html_show_copyright": False,
    "html_copy_source": False,
    "smartquotes": False,
    "html_use_index": False,
    "toc_object_entries": False,
    "maximum_signature_line_length": 90,
    # A user's text may trip a lexer, which then shows it unhighlighted, or repeat a heading.
    "suppress_warnings": ["misc.highlighting_failure", "autosectionlabel.*"],
}


def build(project: Project, generated: dict[str, str], out: Path) -> bool:
    """Replaces the site in `out`. False if Sphinx warned; `out` then stays as it was."""
    if not all(importlib.util.find_spec(name.replace("-", "_")) for name in installing.SPHINX):
        raise UsageError(f"building the site needs Sphinx; run: {installing.DOCS}")
    if out.exists() and not (out / _MARKER).exists() and (out.is_file() or any(out.iterdir())):
        raise UsageError(
            f"{out} holds files that opspec did not build; name an empty or new folder"
        )
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(scratch, "source"), Path(scratch, "html")
        folder, _, manual = manual_of(project)
        if folder:
            shutil.copytree(
                folder,
                source,
                ignore=lambda at, names: [
                    n for n in names if Path(at, n).resolve() == out.resolve()
                ],
            )
        for name in ("_static", "modes", "ops", "porting", "runtimes"):
            (source / name).mkdir(parents=True, exist_ok=True)
        for name in ("site.css", "site.js", "search.js", "icon.svg"):
            shutil.copy(TEMPLATES / name, source / "_static")
        settings = {
            **_SETTINGS,
            "project": project.name,
            "html_title": project.name,
            "include_patterns": [*manual, *(path for path in generated if path.endswith(".md"))],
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
