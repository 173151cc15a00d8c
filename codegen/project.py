"""The project that a command acts on: its settings under `[tool.opspec]`, or the built-in ops."""

from __future__ import annotations

import importlib
import importlib.util
import keyword
import re
import tomllib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from opspec._base.backends import BUILT_IN, find_backend, plug_ins
from opspec._base.diagnostics import (
    Diagnostic,
    FileErrors,
    Location,
    UsageError,
    read_text,
    suggestion,
)
from opspec.backend import Backend, Mode
from opspec.codegen.model import Op
from opspec.codegen.reading.loader import load_specs

FORMAT = 1
_FOLDERS = ("specs", "generated", "golden", "limitations", "manual")
_MODULES = ("package", "kernels", "references", "recorders", "natives")
_MODULE = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)


@dataclass(frozen=True)
class Project:
    """`root` is None for the built-in ops outside a checkout, where nothing may be written."""

    root: Path | None
    name: str
    specs: Path
    generated: Path
    golden: Path
    limitations: Path
    package: str
    kernels: str
    references: str
    recorders: str
    natives: str
    #: Those that the project generates bindings for.
    backends: tuple[Backend, ...]
    #: False for a plug-in's project, which generates its backend's bindings of the built-in ops.
    owns_specs: bool = True
    #: The folder of the pages that the site has besides the generated ones.
    manual: Path | None = None
    #: Whether the suite runs the optional modes too.
    all_modes: bool = False

    @property
    def spec_package(self) -> str:
        """The package of the project that the specs belong to. It has the shape functions."""
        return self.package if self.owns_specs else "opspec"

    @cached_property
    def all_backends(self) -> tuple[Backend, ...]:
        """With the installed plug-ins that bring bindings of their own for these ops."""
        others = [each for each in plug_ins() if each.package] if self.package == "opspec" else []
        return (*self.backends, *others)

    def package_of(self, backend: Backend) -> str:
        return (self.spec_package == "opspec" and backend.package) or self.package

    def kernels_of(self, backend: Backend) -> str:
        package = self.package_of(backend)
        return f"{self.kernels if package == self.package else f'{package}.kernels'}.{backend.name}"

    def implements(self, backend: Backend, op: Op) -> bool:
        return self.spec_package != "opspec" or not backend.package or op.name in backend.ops

    def module_place(self, module: str) -> tuple[Path, Path]:
        """The folder that a module of the project is imported from, and the file that it has or would have."""
        parts = module.split(".")
        # opspec's own folders are mapped one by one.
        own = importlib.util.find_spec(".".join(parts[:2])) if parts[0] == "opspec" else None
        if own and own.submodule_search_locations:
            folder = Path(next(iter(own.submodule_search_locations)))
            return folder, folder.joinpath(*parts[2:]).with_suffix(".py")
        roots = list(map(Path, self.import_paths))
        root = next((root for root in roots if (root / parts[0]).is_dir()), roots[0])
        path = root.joinpath(*parts)
        return root, path / "__init__.py" if (path / "__init__.py").is_file() else path.with_suffix(
            ".py"
        )

    @cached_property
    def ops(self) -> dict[str, Op]:
        return {op.name: op for op in load_specs(self.specs)}

    @property
    def import_paths(self) -> list[str]:
        return [
            str(path)
            for path in ((self.root, self.root / "src") if self.root else ())
            if path.is_dir()
        ]

    def select(self, names: list[str] | None) -> list[Op]:
        for name in names or ():
            if name not in self.ops:
                raise UsageError(f"unknown op {name!r}{suggestion(name, self.ops)}")
        return [op for op in self.ops.values() if not names or op.name in names]

    def has_state(self, op: Op) -> bool:
        """Whether the op's family has, so that the op is checked in sequences of calls."""
        return any(other.effects for other in self.ops.values() if other.family == op.family)

    def modes_of(self, backend: Backend) -> tuple[Mode, ...]:
        """Return the modes that a run takes unless it names some."""
        return tuple(mode for mode in backend.modes if self.all_modes or not mode.optional)

    def has_mode(self, op: Op, mode: Mode) -> bool:
        with_state = self.has_state(op)
        family = [other for other in self.ops.values() if other.family == op.family]
        shards = any(t.sharded for each in (family if with_state else [op]) for t in each.inputs)
        return (
            (bool(op.gradient) or not mode.gradient)
            and (mode.effects or not with_state)
            and (shards or not mode.sharded)
        )

    def require_root(self, action: str) -> Path:
        if self.root is None:
            raise UsageError(
                f"{action} needs a project: no pyproject.toml here or above has [tool.opspec]"
            )
        return self.root

    def require_own_specs(self, action: str) -> Path:
        if not self.owns_specs:
            raise UsageError(f"{action} needs a project with specs of its own")
        return self.require_root(action)


def built_in_project() -> Project:
    specs, conformance = (
        Path(importlib.import_module(f"opspec.{name}").__path__[0])
        for name in ("specs", "conformance")
    )
    return Project(
        root=None,
        name="opspec",
        specs=specs,
        generated=specs.parent,
        golden=conformance / "golden",
        limitations=conformance / "limitations.yaml",
        package="opspec",
        kernels="opspec.runtimes",
        references="opspec.conformance.references",
        recorders="opspec.conformance.recorders",
        natives="opspec.conformance.natives",
        backends=tuple(BUILT_IN.values()),
        all_modes=True,
    )


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"line (\d+), column (\d+)", str(error))
        place = Location(path, int(at[1]), int(at[2])) if at else Location(path)
        raise FileErrors.at(place, f"invalid TOML: {error}") from None


def find_project(start: Path | None = None) -> Project:
    start = start or Path.cwd()
    for folder in (start, *start.parents):
        path = folder / "pyproject.toml"
        if not path.is_file() or "opspec" not in (text := read_text(path, 1 << 20)):
            continue
        tools = parse_toml(path, text).get("tool")
        if isinstance(tools, dict) and isinstance(tools.get("opspec"), dict):
            return _read_settings(path, text, tools["opspec"])
    return built_in_project()


def _is_module(value: Any) -> bool:
    return (
        isinstance(value, str)
        and bool(_MODULE.fullmatch(value))
        and not any(map(keyword.iskeyword, value.split(".")))
    )


def _read_settings(path: Path, text: str, settings: dict[str, Any]) -> Project:
    problems = []

    def note(key: str, message: str) -> None:
        lines = text.split("\n")
        start = next((n for n, line in enumerate(lines) if "tool.opspec" in line), 0)
        number = next(
            (n for n in range(start, len(lines)) if lines[n].split("=")[0].strip() == key), start
        )
        problems.append(
            Diagnostic(Location(path, number + 1, 1, len(lines[number]), lines[number]), message)
        )

    known = ("format", "backends", "implements", "modes", *_FOLDERS, *_MODULES)
    for key, value in settings.items():
        if key not in known:
            note(key, f"unknown key {key!r} in [tool.opspec]{suggestion(key, known)}")
        elif key in _MODULES and not _is_module(value):
            note(key, f"{key} must be an import name, such as 'mylib.ops'")
        elif key in _FOLDERS and not (isinstance(value, str) and value.isprintable()):
            note(key, f"{key} must be a path")
    if type(settings.get("format")) is not int or settings["format"] != FORMAT:
        note("format", f"this opspec reads settings with 'format = {FORMAT}'")
    if settings.get("implements", "opspec") != "opspec":
        note("implements", "implements can only be 'opspec', for the built-in ops")
    if settings.get("modes", "basic") not in ("basic", "all"):
        note("modes", "modes must be 'basic' or 'all'")
    if "package" not in settings:
        note("package", "[tool.opspec] needs 'package', the import name of the generated code")
    names = settings.get("backends", list(BUILT_IN))
    backends = []
    for name in names if isinstance(names, list) and names else [None]:
        if backend := isinstance(name, str) and find_backend(name):
            backends.append(backend)
        elif isinstance(name, str):
            note(
                "backends",
                f"no installed package provides the backend {name!r}{suggestion(name, BUILT_IN)}",
            )
        else:
            note("backends", "backends must be a list of names, such as ['numpy', 'jax']")
    if problems:
        raise FileErrors(problems)
    root, package = path.parent, settings["package"]
    project = Project(
        root=root,
        name=package.split(".")[0],
        specs=root / settings.get("specs", "specs"),
        generated=root / settings.get("generated", package.replace(".", "/")),
        golden=root / settings.get("golden", "golden"),
        limitations=root / settings.get("limitations", "limitations.yaml"),
        manual=root / settings.get("manual", "docs"),
        all_modes=settings.get("modes") == "all",
        package=package,
        kernels=settings.get("kernels", f"{package}.kernels"),
        references=settings.get("references", f"{package}.references"),
        recorders=settings.get("recorders", f"{package}.recorders"),
        natives=settings.get("natives", f"{package}.natives"),
        backends=tuple({backend.name: backend for backend in backends}.values()),
    )
    if "implements" not in settings:
        return project
    borrowed = {key: getattr(built_in_project(), key) for key in ("specs", "golden", "references")}
    return replace(project, owns_specs=False, **borrowed)
