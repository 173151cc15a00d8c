"""A new project with one working op. No file that is already there loses a byte."""

from __future__ import annotations

import keyword
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from opspec._authoring.files import Additions
from opspec._base.backends import BUILT_IN, DEFAULT, find_backend
from opspec._base.diagnostics import UsageError, display_path, read_text, suggestion
from opspec._base.installing import own_source
from opspec._base.settings import parse_toml
from opspec.codegen.emit.rendering import templates_in
from opspec.codegen.reading.schema import schema_text

_TEMPLATES = templates_in(Path(__file__).parent / "templates")
_FOLDERS = ("build", "docs", "golden", "specs", "src", "test", "tests")
# A package of one of these names would hide, or be hidden by, what its bindings import.
_TAKEN = {*sys.stdlib_module_names, *BUILT_IN, "opspec", "scipy", "yaml", *_FOLDERS}


def _is_usable(package: str) -> bool:
    parts = package.split(".")
    return parts[0] not in _TAKEN and all(
        re.fullmatch(r"[A-Za-z]\w*", part, re.ASCII) and not keyword.iskeyword(part)
        for part in parts
    )


def _import_root(root: Path, package: str) -> Path:
    return root / "src" if (root / "src" / package.split(".")[0]).is_dir() else root


def _in_the_way(root: Path, package: str, backends: Iterable[str]) -> Path | None:
    """Return a module that the package's folders would hide, or a folder that is someone else's."""
    base = _import_root(root, package)
    folder = Path(*package.split("."))
    own = [folder / name for name in (*backends, "shapes", "kernels", "references")]
    modules = [(base / each).with_suffix(".py") for each in (*folder.parents[:-1], folder, *own)]
    return next(
        (path for path in (*modules, *(base / each for each in own)) if path.exists()), None
    )


def _default_package(root: Path, settings: dict[str, Any], backends: Iterable[str]) -> str:
    project = settings.get("project")
    name = str(project.get("name", root.name) if isinstance(project, dict) else root.name)
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    word = re.sub(r"[^a-z0-9]+", "_", plain.lower()).strip("_")
    # In a package that is there, the generated modules stay apart from its own.
    first = f"{word}.ops" if word and (_import_root(root, word) / word).is_dir() else word
    options = (first, f"{word}_ops")
    return next(
        (p for p in options if _is_usable(p) and not _in_the_way(root, p, backends)), "my_ops"
    )


def start_project(root: Path, package: str | None, names: list[str]) -> Iterator[str]:
    """Writes the project, and says what it did with each file."""
    path = root / "pyproject.toml"
    text = read_text(path, 1 << 20) if path.exists() else ""
    settings = parse_toml(path, text)
    if isinstance(settings.get("tool"), dict) and "opspec" in settings["tool"]:
        raise UsageError(f"{display_path(path)} already has [tool.opspec]")
    if package is not None and not _is_usable(package):
        raise UsageError(
            f"{package!r} cannot be the package; give a free import name, such as mylib.ops"
        )
    backends = {}
    for name in names or DEFAULT:
        if not (backend := find_backend(name)):
            raise UsageError(f"unknown backend {name!r}{suggestion(name, BUILT_IN)}")
        backends[name] = backend
    package = package or _default_package(root, settings, backends)
    if taken := _in_the_way(root, package, backends):
        raise UsageError(f"{display_path(taken)} is in the way; choose another --package")
    source = _import_root(root, package).relative_to(root)
    generated = source.joinpath(*package.split("."))
    specs = "op_specs" if (root / "specs").exists() else "specs"

    def render(template: str, **context: object) -> str:
        return _TEMPLATES.get_template(f"{template}.jinja").render(
            package=package,
            generated=generated.as_posix(),
            specs=specs,
            backends=list(backends),
            has_docs=(root / "docs").exists(),
            **context,
        )

    parse_toml(path, text + render("settings.toml"))
    # A backend without an Array API namespace needs a kernel of its own.
    homes = {"portable" if each.namespace else name for name, each in backends.items()}
    kernels = {
        generated / f"kernels/{home}/basic.py": render("kernel.py", backend=backends.get(home))
        for home in sorted(homes)
    }
    needed = {
        Path(specs, "basic/scale_rows.yaml"): render("spec.yaml"),
        Path(specs, "schema.json"): schema_text(),
        generated / "references/basic.py": render("reference.py"),
        **kernels,
    }
    for taken in (name for name in needed if (root / name).exists()):
        raise UsageError(f"{display_path(root / taken)} is in the way; nothing was written")
    extras = [*(name for name in backends if name in BUILT_IN and BUILT_IN[name].install), "docs"]
    tooling = {
        Path("tox.ini"): render("tox.ini", source=own_source(), extras=extras),
        Path(".pre-commit-config.yaml"): render("pre-commit.yaml"),
        Path(".github/workflows/opspec.yml"): render("workflow.yml"),
    }
    files = Additions()
    for place, content in (needed | tooling).items():
        if files.create(root / place, content, root / source):
            yield f"wrote {display_path(root / place)}"
        else:
            yield f"kept {display_path(root / place)}; add to it what you need of:\n\n{content}"
    files.create(root / ".gitignore", render("gitignore"))
    # A [project] table would override what setup.py or setup.cfg says.
    packaged = path.exists() or any((root / name).exists() for name in ("setup.py", "setup.cfg"))
    files.create(path, "" if packaged else render("pyproject.toml", source=own_source()))
    files.append(path, render("settings.toml"))
    files.write()
    if packaged:
        yield f"added [tool.opspec] to {display_path(path)}; the bindings import opspec, so add 'opspec {own_source()}' to your dependencies"
    else:
        yield f"wrote {display_path(path)}"
    if own_source().startswith("@ file:"):
        holders = "tox.ini" if packaged else "pyproject.toml and tox.ini"
        yield f"note: in {holders}, opspec comes from a local path on this machine ({own_source()[2:]}); before you share the project, give the URL of its repository or of a wheel"
