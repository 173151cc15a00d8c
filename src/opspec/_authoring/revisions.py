"""A project as a git revision has it, and how its specs have changed since."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from opspec._authoring.drawn_calls import DrawnCalls
from opspec._authoring.git_files import Revision, git
from opspec._base.backends import DEFAULT
from opspec._base.diagnostics import FileErrors, UsageError, read_text
from opspec._base.settings import parse_toml
from opspec.codegen.diff.breaks import breaks
from opspec.codegen.project import Project
from opspec.codegen.reading.loader import SUFFIXES, Specs, load_specs

_RENUMBER = "raise the project's major version, or its minor one below 1.0; or name the coming version with --release"


def _setting(settings: Any, *keys: str) -> str | None:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, str) else None


def specs_at(old: Revision, folder: str, revision: str) -> Specs:
    """Return the specs that a revision has in `folder`. Raises UsageError."""
    if not (specs := old.files(folder, SUFFIXES)):
        raise UsageError(
            f"{revision} has no specs in {folder}, so there is nothing to compare with"
        )
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in specs.items():
            (path := Path(scratch, "specs", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        try:
            return load_specs(Path(scratch, "specs"))
        except FileErrors as errors:
            shown = str(errors).replace(f"{scratch}/", "")
            raise UsageError(f"the specs at {revision} cannot be read:\n{shown}") from None


def _declared_version(settings: dict[str, Any], read: Callable[[str], str]) -> str | None:
    """Return the version in the settings, or in the file where the build backend looks for a dynamic one."""
    if declared := _setting(settings, "project", "version") or _setting(
        settings, "tool", "poetry", "version"
    ):
        return declared
    dynamic = ("tool", "setuptools", "dynamic", "version")
    if file := _setting(settings, *dynamic, "file"):
        return read(file).strip()
    name = (_setting(settings, "project", "name") or "").replace("-", "_")
    module, _, variable = (
        _setting(settings, *dynamic, "attr") or f"{name}.__version__"
    ).rpartition(".")
    stem = module.replace(".", "/")
    files = [_setting(settings, "tool", tool, "version", "path") for tool in ("hatch", "pdm")]
    files += [
        f"{top}{stem}{end}" for top in ("", "src/") for end in ("/__init__.py", ".py") if stem
    ]
    assignment = re.compile(
        rf"""^(?:{re.escape(variable)}|VERSION)\b[^=\n]*=\s*["']([^"']+)""", re.MULTILINE
    )
    return next(
        (found[1] for file in files if file and (found := assignment.search(read(file)))), None
    )


def _series(root: Path, revision: str, declared: str | None) -> tuple[int, int] | None:
    """Return the part of a version that a breaking change raises. With none declared, the last tag tells."""
    try:
        version = Version(
            declared or git(root, "describe", "--tags", "--abbrev=0", "--", revision).decode()
        )
    except (InvalidVersion, UsageError):
        return None
    return version.major, 0 if version.major else version.minor


@dataclass
class Comparison:
    lines: list[str] = field(default_factory=list)
    #: How many ops and modules break without a new version.
    unannounced: int = 0

    def add(self, name: str, found: list[str], announced: bool, remedy: str) -> None:
        if found:
            self.unannounced += not announced
            outcome = (
                "breaks, with a new version" if announced else f"BREAKS; undo that, or {remedy}"
            )
            self.lines += [f"{name}: {outcome}", *(f"  {line}" for line in found)]


def compare(project: Project, revision: str, release: str | None = None) -> Comparison:
    """Compare the specs with a revision's. `release` takes the place of the project's own version."""
    root = project.require_own_specs("diff")
    ops, then = project.ops, Revision(root, revision)

    def read_then(path: str) -> str:
        return then.files(path).get(Path(), b"").decode("utf-8-sig", "replace")

    def read_now(path: str) -> str:
        return read_text(root / path, 1 << 20) if (root / path).is_file() else ""

    name = "pyproject.toml"
    old_settings = parse_toml(Path(f"{revision}:{name}"), read_then(name))
    folder = _setting(old_settings, "tool", "opspec", "specs") or "specs"
    old_ops = specs_at(then, folder, revision).ops
    was = _series(root, revision, _declared_version(old_settings, read_then))
    now = _series(
        root,
        "HEAD",
        release or _declared_version(parse_toml(root / name, read_now(name)), read_now),
    )
    if release and not now:
        raise UsageError(f"--release takes a version such as 2.0, not {release!r}")
    renumbered = bool(now and (now > was if was else release))
    result = Comparison([f"{name}: added" for name in ops if name not in old_ops])
    own = old_settings.get("tool", {}).get("opspec", {})
    package, backends = own.get("package", project.package), own.get("backends", DEFAULT)
    modules = {f"{project.package}.{backend.name}" for backend in project.backends}
    for module in [f"{package}.{backend}" for backend in backends] if own else ():
        if module not in modules:
            result.add(module, ["the bindings are removed"], renumbered, _RENUMBER)
    for name, old in old_ops.items():
        if new := ops.get(name):
            remedy = f"set 'version: {old.version + 1}' in its spec"
            found = breaks(old, new, calls := DrawnCalls(old, new))
            result.add(name, found, new.version > old.version, remedy)
            if calls.agreed and not found:
                result.lines.append(
                    f"{name}: its expressions differ, but agree on {calls.agreed} drawn calls, which is no proof"
                )
        elif name in project.loaded.drafts:
            result.add(name, ["the op is now a draft"], False, "fill in each TODO")
        else:
            result.add(name, ["the op is removed"], renumbered, _RENUMBER)
    return result
