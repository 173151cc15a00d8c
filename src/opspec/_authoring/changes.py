"""Finds the ops that the changes since a git revision can affect, for `conform --changed`.

Each changed file is sorted by what it is. Where that leaves doubt, the op is affected.

| A changed | Affects |
|---|---|
| spec, fragment, golden vector or limitation | its ops; with state, their whole family |
| file of sibling ops, or module of bindings | the ops whose own part of it, or the shared part, differs |
| Python module | the ops whose reference, binding or function may import it |
| module of the compiler, the checker or a backend's support | every op |
| page of documentation, or picture | the ops whose code names it |
| other file of the project: settings, data, C source, requirements | every op |
| other file among tests, or outside the project | the ops whose code names it, lies beside it, or reads files |
"""

from __future__ import annotations

import functools
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterable
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

from opspec._authoring.definitions import unchanged_functions
from opspec._authoring.git_files import Revision, changed_files
from opspec._authoring.revisions import specs_at
from opspec._base.backends import ENTRY_POINT_GROUP
from opspec._base.diagnostics import FileErrors, UsageError
from opspec._base.imports import ImportGraph, Reach, checker_sources
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.codegen.reading.loader import SUFFIXES, Specs
from opspec.conformance.judging.limitations import Limitation, read_limitations
from opspec.conformance.running.session.session import Session

_DOCUMENTS = re.compile(
    r".*\.(md|rst|adoc|html|css|ipynb|pdf|svg|png|jpe?g|gif|pyi)"
    r"|(readme|licen[cs]e|copying|notice|authors|changelog|changes|codeowners)(\.txt)?|\.gitignore",
    re.IGNORECASE,
)
_TESTS = ("tests", "test", "benchmarks", "examples", ".github")
# They run without being imported by the project's code.
_SET_UP = ("setup.py", "sitecustomize.py", "usercustomize.py", "hatch_build.py")
_READERS = re.compile(
    r"open|load\w*|read(_\w+)?|\w*from(file|txt)|memmap|File|CDLL|cdll|cffi|subprocess|system|__file__"
)
_OWN_MACHINERY = re.compile(
    r"(src/opspec|codegen|conformance(?!/builtin/))/.*\.py"
    r"|runtimes/(\w+/)?(support\.py|_description\.py|_suite/.*\.py)"
)


def _is_below(path: Path, folder: Path | None) -> bool:
    return folder is not None and path.is_relative_to(folder.resolve())


class _Impact:
    def __init__(self, project: Project, session: Session, revision: str) -> None:
        self._project, self._session, self._revision = project, session, revision
        self._root = root = (project.root or Path.cwd()).resolve()
        self._is_own_checkout = project.is_built_in and project.root is not None
        # The opspec that runs may be an installed copy of the checkout.
        own = {"opspec": [root / "src/opspec", root / "generated", root]}
        self._graph = ImportGraph(
            [*session.import_paths, *sys.path], own if self._is_own_checkout else {}
        )
        self._plug_ins = {each.name: each.module for each in entry_points(group=ENTRY_POINT_GROUP)}
        self._reach = functools.cache(self._find_reach)
        self._ops = set(session.contracts)

    @functools.cached_property
    def _then(self) -> Revision:
        return Revision(self._root, self._revision)

    @functools.cached_property
    def _old_specs(self) -> Specs:
        folder = os.path.relpath(self._project.specs, self._project.root)
        try:
            return specs_at(self._then, folder, self._revision)
        except UsageError:  # Every op then counts as new.
            return Specs()

    def _called_by(self, name: str) -> list[Op]:
        """Return the ops that checking one may call. A scenario names those of other families."""
        contract = self._session.contracts[name]
        if not contract.has_state:
            return [contract.op]
        named = {text for _, text in self._graph.reach([contract.reference_module]).strings}
        others = contract.others.values()
        return [op for op in others if op.family == contract.op.family or op.name in named]

    def _find_reach(self, name: str, with_bindings: bool = True) -> Reach:
        session, contract = self._session, self._session.contracts[name]
        families = {op.family for op in self._called_by(name)}
        modules = {f"{contract.references}.{family}" for family in families}
        modules |= set(contract.reference_modules)
        for own in (session.implementations[name, column] for column in session.columns(name)):
            backend, packages = own.backend, [own.shapes]
            modules |= {backend.adapter, backend.support, self._plug_ins.get(backend.name, "")}
            if not own.is_binding:
                modules |= {own.target, session.selection.implementation or ""}
            if own.is_binding or contract.has_state:
                packages.append(own.bindings)
                homes = (own.kernels, self._project.portable_kernels)
                modules |= {f"{home}.{family}" for home in homes for family in families}
                modules |= {backend.namespace or "", backend.portable_wrapper or ""}
            if with_bindings:
                modules |= {f"{package}._{family}" for package in packages for family in families}
            elif own.is_binding:
                modules.add(contract.op.kernels.get(backend.name, ""))
        return self._graph.reach(module.partition(":")[0] for module in modules)

    def of(self, path: Path) -> set[str]:
        """Return the ops that a changed file can affect."""
        real = path.resolve()
        if "__pycache__" in path.parts:
            return set()
        using = {name for name in self._ops if self._uses(name, path, real)}
        if real.parent.parent == self._project.generated.resolve() and real.is_file():
            using -= self._with_same_binding(using, real)
        for each in dict.fromkeys((path, real)):
            if (described := self._described_by(each)) is not None:
                return using | described
        inside = path.relative_to(self._root) if _is_below(path, self._root) else None
        if real in checker_sources() or (
            self._is_own_checkout and inside and _OWN_MACHINERY.fullmatch(inside.as_posix())
        ):
            return self._ops
        # What lies in a folder above the project may set up its environment.
        is_central = (
            inside.parts[0] not in _TESTS and not _is_below(path, self._project.manual)
            if inside and inside.parts
            else _is_below(self._root, path.parent)
        )
        if path.suffix == ".py" and not (path.name in _SET_UP and is_central):
            return using | {name for name in self._ops if self._reach(name).is_open}
        if _DOCUMENTS.fullmatch(path.name):
            return using
        if is_central:
            return self._ops
        return using | {name for name in self._ops if self._may_read(name, path)}

    def _with_same_binding(self, names: set[str], path: Path) -> set[str]:
        """Return the ops that use a family's module of bindings only for a function that is unchanged."""
        old = self._then.files(os.path.relpath(path, self._root)).get(Path(), b"")
        return {
            name
            for name in unchanged_functions(old, path.read_bytes(), names)
            if not self._session.contracts[name].has_state
            and path not in self._reach(name, False).files
        }

    def _uses(self, name: str, path: Path, real: Path) -> bool:
        """Say whether the op's code imports a file or something below it, or has its name."""
        reach = self._reach(name)
        if real in reach.files or (
            real.is_dir() and any(file.is_relative_to(real) for file in reach.sources)
        ):
            return True
        return any(text.rpartition("/")[2] == path.name for _, text in reach.strings)

    def _may_read(self, name: str, path: Path) -> bool:
        reach = self._reach(name)
        # An extension module may be built from any source in its package.
        folders = {
            file.parent for file in reach.files if file.suffix != ".py" or file in reach.sources
        }
        packages = {
            above
            for folder in folders
            for above in (folder, *folder.parents)
            if above == folder or (above / "__init__.py").is_file()
        }
        is_beside = not packages.isdisjoint(path.parents)
        return is_beside or reach.is_open or any(map(_READERS.fullmatch, reach.names))

    def _described_by(self, path: Path) -> set[str] | None:
        """Return the ops of a spec, a fragment, golden vectors or limitations. None for another file."""
        project, is_yaml = self._project, path.suffix.lower() in SUFFIXES
        limitations = project.limitations.resolve()
        if path == limitations or (
            is_yaml
            and (path.parent, path.stem.lower()) == (limitations.parent, limitations.stem.lower())
        ):
            return self._with_other_limitations(path)
        if _is_below(path, project.golden) and path.suffix.lower() == ".json":
            return self._ops & {path.stem}
        if not (is_yaml and _is_below(path, project.specs)):
            return None
        ops = {op.name for op in project.ops.values() if self._is_respecified(op, path)}
        return {name for name in self._ops if any(op.name in ops for op in self._called_by(name))}

    def _is_respecified(self, op: Op, path: Path) -> bool:
        """Say whether a changed file among the specs can change an op."""
        document, real = self._project.loaded.documents[op.name], path.resolve()
        if real in map(Path.resolve, document.fragments):
            return True
        if not path.exists():
            # It may have given its family state, or hidden a fragment at the top.
            return op.family == path.parent.name
        if real != document.path.resolve():
            return False
        if not document.is_sibling or not (old := self._old_specs.ops.get(op.name)):
            return True
        had_state = any(o.effects for o in self._old_specs.ops.values() if o.family == old.family)
        # As text, since the order of keys counts.
        was = old.family, had_state, repr(self._old_specs.documents[op.name].root.plain())
        return was != (op.family, self._project.has_state(op), repr(document.root.plain()))

    def _with_other_limitations(self, path: Path) -> set[str]:
        before = self._then.files(os.path.relpath(path, self._root))
        try:
            old = self._limitations(before.values())
            new = self._limitations([path.read_bytes()] if path.is_file() else [])
        except FileErrors:  # An old record may name an op or a rule that is gone.
            return self._ops
        return self._ops & {name for each in old ^ new for name in each.ops}

    def _limitations(self, texts: Iterable[bytes]) -> set[Limitation]:
        found = []
        with tempfile.TemporaryDirectory() as folder:
            for text in texts:
                (path := Path(folder, "limitations.yaml")).write_bytes(text)
                found += read_limitations(path, self._project.ops, self._project.all_backends)
        return {replace(each, place="") for each in found}


def affected_only(
    project: Project, session: Session, revision: str, ignored: Collection[Path] = ()
) -> Session:
    """Return the session with the ops that a change since `revision` can affect. Raises UsageError.

    Changes to the files in `ignored`, such as the run's own reports, do not count.
    """
    impact, ops = _Impact(project, session, revision), set[str]()
    skipped = {path.resolve() for path in ignored}
    for path in changed_files(project.root or Path.cwd(), revision):
        if path not in skipped and len(ops) < len(session.contracts):
            ops |= impact.of(path)
    return replace(
        session,
        contracts={name: each for name, each in session.contracts.items() if name in ops},
        implementations={
            key: each for key, each in session.implementations.items() if key[0] in ops
        },
        set_aside=tuple(each for each in session.set_aside if not ops.isdisjoint(each.ops)),
    )
