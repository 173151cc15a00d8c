"""The project that a command acts on: its settings, with the specs and modules that they name."""

from __future__ import annotations

import importlib.util
import re
from functools import cached_property
from pathlib import Path

from opspec._base.backends import plug_ins
from opspec._base.diagnostics import (
    Diagnostic,
    FileErrors,
    UsageError,
    display_path,
    suggestion,
    warn,
)
from opspec._base.files import files_below
from opspec._base.settings import Settings, built_in_settings, find_settings
from opspec.backend import Backend, Mode
from opspec.codegen.model import Op
from opspec.codegen.reading.loader import Specs, load_specs


def may_be_portable(op: Op) -> bool:
    return not (op.effects or op.kernel_is_foreign)


class Project(Settings):
    @property
    def has_built_in_ops(self) -> bool:
        """Whether its specs are opspec's: it is opspec's own project, or a plug-in's."""
        return self.is_built_in or not self.owns_specs

    @property
    def spec_package(self) -> str:
        """The package of the project that the specs belong to. It has the shape functions."""
        return self.package if self.owns_specs else "opspec"

    @cached_property
    def all_backends(self) -> tuple[Backend, ...]:
        """The project's backends, and the installed plug-ins that bring their own bindings of its ops."""
        others = [each for each in plug_ins() if each.package] if self.is_built_in else []
        return tuple({backend.name: backend for backend in (*self.backends, *others)}.values())

    def package_of(self, backend: Backend) -> str:
        return (self.has_built_in_ops and backend.package) or self.package

    def kernels_of(self, backend: Backend) -> str:
        package = self.package_of(backend)
        return f"{self.kernels if package == self.package else f'{package}.kernels'}.{backend.name}"

    @property
    def portable_kernels(self) -> str:
        """The package of the portable kernels, which belong to the project that has the specs."""
        return f"{self.kernels if self.owns_specs else 'opspec.runtimes'}.portable"

    def implements(self, backend: Backend, op: Op) -> bool:
        if not self.has_built_in_ops:
            return True
        if backend.package:
            return op.name in backend.ops
        return backend.has_engine or not op.effects

    def module_place(self, module: str) -> tuple[Path, Path]:
        """Return the folder that a module of the project is imported from, and the file that it has or would have."""
        parts = module.split(".")
        # opspec's own folders are mapped one by one. A plug-in's references are among them.
        borrowed = () if self.owns_specs else (self.references, self.portable_kernels)
        is_mapped = self.is_built_in or module.startswith(borrowed)
        own = importlib.util.find_spec(".".join(parts[:2])) if is_mapped else None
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
    def loaded(self) -> Specs:
        """Its specs. A draft is left out, unless that would drop an op that is already in use."""
        specs = load_specs(self.specs)
        unfinished = [
            Diagnostic(each.location, f"{each.message}; {name} cannot be a draft, since {use}")
            for name, use in self._uses(list(specs.drafts)).items()
            for each in specs.drafts[name]
        ]
        if unfinished:
            raise FileErrors(unfinished)
        if names := list(specs.drafts):
            listed = ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")
            warn(f"drafts are left out: {listed}; 'opspec check' lists what is left to fill in")
        return specs

    def _uses(self, names: list[str]) -> dict[str, str]:
        """Say of each of these ops that has bindings or golden vectors where they are."""
        uses = {}
        for path in sorted(self.generated.glob("*/_*.py")) if names else ():
            text = path.read_text(encoding="utf-8", errors="replace")
            for name in re.findall(r"^def (\w+)\(", text, re.MULTILINE):
                uses[name] = f"it has a binding in {display_path(path)}"
        for path in files_below(self.golden) if names else ():
            uses[path.stem] = f"it has golden vectors in {display_path(path)}"
        return {name: uses[name] for name in names if name in uses}

    @cached_property
    def ops(self) -> dict[str, Op]:
        return self.loaded.ops

    def refuse_draft(self, name: str) -> None:
        if name in self.loaded.drafts:
            place = display_path(self.loaded.documents[name].path)
            raise UsageError(f"{name} is a draft; fill in each TODO in {place}")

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
                self.refuse_draft(name)
                raise UsageError(f"unknown op {name!r}{suggestion(name, self.ops)}")
        return [op for op in self.ops.values() if not names or op.name in names]

    def has_state(self, op: Op) -> bool:
        """Say whether the op's family has state, so that the op is checked in sequences of calls."""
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
            and (not mode.only_for or (self.is_built_in and op.name in mode.only_for))
            and (not mode.requires or importlib.util.find_spec(mode.requires) is not None)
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
    return Project(**vars(built_in_settings()))


def find_project(start: Path | None = None) -> Project:
    """Return the nearest project at or above `start` or the current folder, or else the built-in ops."""
    return Project(**vars(find_settings(start or Path.cwd())))
