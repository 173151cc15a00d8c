"""Finds the files that importing a module may run, without importing anything.

Each module is looked up as Python would look it up, and its source is searched for imports, wherever
they stand. Installed libraries are not searched. The result also holds every place where a lookup
found nothing, since a file that appears there, or has just been deleted there, changes what runs.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.machinery as machinery
import importlib.util
import os
import site
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

_SUFFIXES = (*machinery.EXTENSION_SUFFIXES, *machinery.SOURCE_SUFFIXES)
_STANDARD_FINDERS = (machinery.BuiltinImporter, machinery.FrozenImporter, machinery.PathFinder)
_BY_NAME = {"import_module", "__import__", "resolve_name"}
# With these, code runs that no import statement names, or a statement finds another file.
_DYNAMIC = {
    *("runpy", "imp", "lazy_loader", "pydoc", "zipimport", "pyximport", "__path__", "addsitedir"),
    *("spec_from_file_location", "module_from_spec", "SourceFileLoader", "load_module"),
    *("entry_points", "meta_path", "path_hooks", "syspath_prepend", "builtins"),
}
_LONGEST_NAME = 200


@functools.cache
def _library_folders() -> tuple[str, ...]:
    own = (sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib"))
    folders = {*own, *site.getsitepackages(), site.getusersitepackages()}
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


def is_library(path: str | Path) -> bool:
    """Say whether a file or a folder belongs to Python or to an installed package."""
    real = os.path.join(os.path.realpath(path), "")
    return real.startswith(_library_folders()) or f"{os.sep}site-packages{os.sep}" in real


@functools.cache
def checker_sources() -> frozenset[Path]:
    """Return the source files of the running compiler and checker. Kernels and references are not."""
    top, *packages = (
        Path(importlib.import_module(f"opspec{name}").__path__[0])
        for name in ("", "._base", "._assertion", ".codegen", ".conformance")
    )
    files = [path.resolve() for path in top.glob("*.py")]
    for package in packages:
        for folder, below, names in os.walk(package.resolve()):
            below[:] = [name for name in below if name not in ("builtin", "__pycache__")]
            files += [Path(folder, name) for name in names if name.endswith(".py")]
    return frozenset(files)


@dataclass
class Reach:
    """What some modules may run and read."""

    #: The files that are found, and the places where none is. Links are resolved.
    files: set[Path] = field(default_factory=set)
    #: Those of `files` whose source was searched.
    sources: set[Path] = field(default_factory=set)
    #: The names and attributes in those sources.
    names: set[str] = field(default_factory=set)
    #: Their short strings, each with its file's folder.
    strings: set[tuple[Path, str]] = field(default_factory=set)
    #: Whether other code may run too, as after an import of a computed name or a syntax error.
    is_open: bool = False


@dataclass
class _Source:
    imports: set[str] = field(default_factory=set)
    #: Those under `if TYPE_CHECKING`. A package that loads its parts on first use lists them there.
    lazy_imports: set[str] = field(default_factory=set)
    #: The packages of `from package import *`.
    starred: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    is_open: bool = False


class _Scanner(ast.NodeVisitor):
    def __init__(self, module: str, package: str) -> None:
        self.source, self._own = _Source(), {"__name__": module, "__package__": package}
        self._into, self._package = self.source.imports, package
        self._names_of_sys = {"sys"}

    def _absolute(self, name: str, package: str) -> str:
        try:
            return importlib.util.resolve_name(name, package)
        except ImportError:
            self.source.is_open = True
            return ""

    def _add_with_parents(self, name: str) -> None:
        parts = name.split(".")
        self._into.update(".".join(parts[:end]) for end in range(1, len(parts) + 1))

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._add_with_parents(alias.name)
            self.source.names.update(alias.name.split("."))
            if alias.name == "sys" and alias.asname:
                self._names_of_sys.add(alias.asname)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        base = self._absolute("." * node.level + (node.module or ""), self._package)
        self.source.names.update(base.split("."))
        for alias in node.names:
            if alias.name == "*":
                self.source.starred.add(base)
                self._into.add(base)
                continue
            self._into.add(f"{base}.{alias.name}")
            self.source.names.add(alias.name)
            is_renamed = alias.name in _BY_NAME and alias.asname is not None
            self.source.is_open |= is_renamed or (base, alias.name) == ("sys", "path")

    def visit_If(self, node: ast.If) -> None:
        if _name_of(node.test) != "TYPE_CHECKING":
            self.generic_visit(node)
            return
        outer = self._into
        for into, statements in ((self.source.lazy_imports, node.body), (outer, node.orelse)):
            self._into = into
            for statement in statements:
                self.visit(statement)

    def _text(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        return self._own.get(node.id) if isinstance(node, ast.Name) else None

    def visit_Call(self, node: ast.Call) -> None:
        function = _name_of(node.func)
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        texts = [text for text in map(self._text, given) if text is not None]
        most = 2 if function == "import_module" else 1
        if function in _BY_NAME and node.args and len(texts) == len(given) <= most:
            self._add_with_parents(self._absolute(texts[0], texts[-1]).partition(":")[0])
        elif function == "_find_kernels":  # Bindings name the modules that may have their kernels.
            for text in texts:
                self._add_with_parents(text.partition(":")[0])
        else:
            self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> None:
        self.source.names.add(node.id)
        self.source.is_open |= node.id in _BY_NAME or node.id in ("exec", "eval")

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self.source.names.add(node.attr)
        is_of_sys = node.attr in ("path", "modules") and _name_of(node.value) in self._names_of_sys
        self.source.is_open |= is_of_sys or node.attr in _BY_NAME
        self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> None:
        text = node.value
        if isinstance(text, str) and len(text) <= _LONGEST_NAME and text.isprintable():
            self.source.strings.add(text)


def _name_of(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _scan(path: Path, module: str, is_package: bool) -> _Source:
    scanner = _Scanner(module, module if is_package else module.rpartition(".")[0])
    try:
        with warnings.catch_warnings(action="ignore"):
            scanner.visit(ast.parse(path.read_bytes()))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return _Source(is_open=True)
    scanner.source.is_open |= not _DYNAMIC.isdisjoint(scanner.source.names)
    return scanner.source


class _Place(NamedTuple):
    #: None for a module that is missing, and for a package without an `__init__`.
    file: Path | None
    #: Where a package's modules are.
    folders: Sequence[Path]
    #: The source files that would be found first, if they were there.
    missed: Sequence[Path]


class ImportGraph:
    """Keeps what it has found, so a file is read once."""

    def __init__(
        self, roots: Iterable[str], packages: Mapping[str, Sequence[Path]] | None = None
    ) -> None:
        """`roots` is like `sys.path`. `packages` has the folders of those that are not under a root."""
        self._roots = [Path(root).absolute() for root in dict.fromkeys(roots)]
        self._packages = packages or {}
        self._place = functools.cache(self._look_up)
        self._scan = functools.cache(_scan)

    def _look_up(self, module: str) -> _Place:
        if folders := self._packages.get(module):
            return _Place((folders[0] / "__init__.py").resolve(), folders, ())
        parent, _, name = module.rpartition(".")
        missed: list[Path] = []
        portions = []
        for folder in self._place(parent).folders if parent else self._roots:
            is_folder = (folder / name).is_dir()
            for stem in (f"{name}/__init__", name):
                places = (folder / f"{stem}{suffix}" for suffix in _SUFFIXES)
                if (is_folder or stem == name) and (
                    file := next(filter(os.path.isfile, places), None)
                ):
                    return _Place(file.resolve(), [] if stem == name else [folder / name], missed)
                missed.append((folder / f"{stem}.py").resolve())
            if is_folder:
                portions.append(folder / name)
        if portions or (parent and not self._place(parent).folders):
            return _Place(None, portions, missed)
        return _of_editable_install(module)._replace(missed=missed)

    def reach(self, modules: Iterable[str], packages: Iterable[str] = ()) -> Reach:
        """Return what importing `modules` may run. Those in `packages` are searched even if installed."""
        reach, searched = Reach(), {name.partition(".")[0] for name in packages}
        # Each with whether it is used, and not just loaded as the parent of another.
        left, seen = [(module, True) for module in modules], set()
        while left:
            module, is_used = each = left.pop()
            top = module.partition(".")[0]
            if each in seen or not top or top in sys.builtin_module_names:
                continue
            seen.add(each)
            if top != module and top not in searched and self._is_library(top):
                left.append((top, False))
                continue
            file, folders, missed = self._place(module)
            reach.files.update(missed, [file] if file else [])
            parent, _, last = module.rpartition(".")
            left.append((parent, False))
            if is_used and not file:
                left += [(n, True) for n in self._lazy_imports(parent) if n.endswith(f".{last}")]
            if not file or file.suffix != ".py" or file in checker_sources():
                continue
            if top not in searched and self._is_library(top):
                continue
            source = self._scan(file, module, bool(folders))
            reach.sources.add(file)
            if top != "opspec":  # Its own computed imports are of frameworks and lazy parts.
                reach.is_open |= source.is_open
                reach.names |= source.names
            reach.strings.update((file.parent, text) for text in source.strings)
            left += [(name, True) for name in source.imports]
            left += [(name, True) for name in source.lazy_imports if is_used]
            for package in source.starred:
                parts = (path for f in self._place(package).folders for path in f.glob("[!.]*"))
                left += [(f"{package}.{path.name.partition('.')[0]}", True) for path in parts]
        return reach

    def _lazy_imports(self, package: str) -> set[str]:
        file, folders, _ = self._place(package) if package else (None, (), ())
        is_source = file and file.suffix == ".py"
        return self._scan(file, package, True).lazy_imports if is_source and folders else set()

    def _is_library(self, top: str) -> bool:
        file, folders, _ = self._place(top)
        places = [file] if file else folders
        return top not in self._packages and bool(places) and all(map(is_library, places))


def _of_editable_install(module: str) -> _Place:
    """Ask the finders that installed packages have added."""
    for finder in sys.meta_path:
        with contextlib.suppress(Exception):  # They are not ours, and may expect a real import.
            if finder not in _STANDARD_FINDERS and (spec := finder.find_spec(module, None)):
                file = Path(spec.origin).resolve() if spec.has_location and spec.origin else None
                return _Place(file, list(map(Path, spec.submodule_search_locations or ())), ())
    return _Place(None, (), ())
