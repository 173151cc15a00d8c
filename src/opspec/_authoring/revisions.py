"""A project as a git revision has it, and how its specs have changed since."""

from __future__ import annotations

import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from opspec._base.backends import BUILT_IN
from opspec._base.diagnostics import FileErrors, UsageError, display_path, read_text
from opspec.codegen.diff.breaks import breaks
from opspec.codegen.model import Op
from opspec.codegen.project import Project, parse_toml
from opspec.codegen.reading.loader import SUFFIXES, load_specs

_RENUMBER = "raise the project's major version, or its minor one below 1.0"


def _git(root: Path, *arguments: str) -> bytes:
    done = subprocess.run(
        ["git", "--literal-pathspecs", *arguments], cwd=root, capture_output=True, check=False
    )
    if done.returncode:
        raise UsageError(f"git: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _blobs(root: Path, tree: str, path: str) -> dict[Path, str]:
    """The files at or below `path`, by their paths from `root`."""
    entries = _git(root, "ls-tree", "-r", "-z", tree, "--", path).decode(errors="surrogateescape")
    pairs = (entry.split("\t", 1) for entry in entries.split("\0") if entry)
    return {Path(name): about.split()[2] for about, name in pairs if about.split()[1] == "blob"}


def _setting(settings: Any, *keys: str) -> str | None:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings if isinstance(settings, str) else None


def _at_revision(root: Path, revision: str) -> tuple[dict[str, Op], dict[str, Any]]:
    """The ops and the settings."""
    _git(root, "rev-parse", "--git-dir")
    try:
        tree = (
            _git(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
            .decode()
            .strip()
        )
    except UsageError:
        raise UsageError(f"git has no revision {revision!r}") from None
    with tempfile.TemporaryDirectory() as scratch:

        def copy(path: Path, blob: str) -> Path:
            (target := Path(scratch, path)).parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(_git(root, "cat-file", "blob", blob))
            return target

        try:
            settings: dict[str, Any] = {}
            for path, blob in _blobs(root, tree, "pyproject.toml").items():
                settings = parse_toml(path, read_text(copy(path, blob), 1 << 20))
            folder = _setting(settings, "tool", "opspec", "specs") or "specs"
            specs = [
                copy("specs" / path.relative_to(folder), blob)
                for path, blob in _blobs(root, tree, folder).items()
                if path.suffix.lower() in SUFFIXES
                and path.is_relative_to(folder)
                and ".." not in path.relative_to(folder).parts
            ]
            if not specs:
                raise UsageError(
                    f"{revision} has no specs in {display_path(root / folder)}, so there is nothing to compare with"
                )
            ops = load_specs(Path(scratch, "specs"))
        except FileErrors as errors:
            shown = str(errors).replace(f"{scratch}/", "")
            raise UsageError(f"the specs at {revision} cannot be read:\n{shown}") from None
    return {op.name: op for op in ops}, settings


def _series(settings: dict[str, Any]) -> tuple[int, int] | None:
    """The part of the project's version that a breaking change raises."""
    try:
        version = Version(_setting(settings, "project", "version") or "")
    except InvalidVersion:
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
            verdict = (
                "breaks, with a new version" if announced else f"BREAKS; undo that, or {remedy}"
            )
            self.lines += [f"{name}: {verdict}", *(f"  {line}" for line in found)]


def compare(project: Project, revision: str) -> Comparison:
    root = project.require_own_specs("diff")
    ops, (old_ops, old_settings) = project.ops, _at_revision(root, revision)
    path = root / "pyproject.toml"
    was, now = _series(old_settings), _series(parse_toml(path, read_text(path, 1 << 20)))
    renumbered = bool(was and now and now > was)
    result = Comparison([f"{name}: added" for name in ops if name not in old_ops])
    own = old_settings.get("tool", {}).get("opspec", {})
    package, backends = own.get("package", project.package), own.get("backends", BUILT_IN)
    modules = {f"{project.package}.{backend.name}" for backend in project.backends}
    for module in [f"{package}.{backend}" for backend in backends] if own else ():
        if module not in modules:
            result.add(module, ["the bindings are removed"], renumbered, _RENUMBER)
    for name, old in old_ops.items():
        if new := ops.get(name):
            remedy = f"set 'version: {old.version + 1}' in its spec"
            result.add(name, breaks(old, new), new.version > old.version, remedy)
        else:
            result.add(name, ["the op is removed"], renumbered, _RENUMBER)
    return result
