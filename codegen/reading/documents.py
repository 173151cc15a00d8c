"""Finds each op's YAML: a file of its own or an entry under `ops`, laid over the fragments it includes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from opspec._base.diagnostics import Diagnostic, FileErrors, Location, suggestion
from opspec._base.files import files_below
from opspec.codegen.reading.formulas import name_problem
from opspec.codegen.reading.records import Reader
from opspec.codegen.reading.yaml_nodes import Mapping, Node, Scalar, is_null, read_yaml

SUFFIXES = (".yaml", ".yml")
_MAX_LEVELS, _MAX_SIBLINGS = 3, 500


@dataclass(frozen=True)
class Document:
    """All the keys of one op, not yet checked."""

    name: str
    path: Path
    root: Node
    #: The fragments that it includes, directly or not.
    fragments: frozenset[Path]
    #: Whether it is an entry under `ops`.
    is_sibling: bool = False

    @property
    def family(self) -> str:
        return self.path.parent.name


def read_documents(folder: Path, diagnostics: list[Diagnostic]) -> Iterator[list[Document]]:
    """Yield the ops of each file under `folder`."""
    roots: dict[Path, Node | None] = {}
    for path in (path for path in files_below(folder) if path.suffix.lower() in SUFFIXES):
        try:
            roots[path] = read_yaml(path, diagnostics)
        except FileErrors as error:
            roots[path] = None
            diagnostics += error.diagnostics
    read = Reader(diagnostics)
    fragments = _Fragments(folder, roots, read)
    for path, root in roots.items():
        if root is None or path.name.startswith("_"):
            continue
        if path.parent.parent != folder:
            advice = f"a spec lives in a family's folder: move it to <family>/{path.name}"
            diagnostics.append(Diagnostic(Location(path), advice))
        elif problem := name_problem(path.parent.name):
            advice = f"the folder names the op's family, and {problem}"
            diagnostics.append(Diagnostic(Location(path), advice))
        used: set[Path] = set()
        if not (merged := fragments.under(root, used)):
            continue
        if isinstance(merged, Mapping) and "ops" in merged.entries:
            yield list(_siblings(Document("", path, merged, frozenset(used)), fragments, read))
        else:
            yield [Document(path.stem, path, merged, frozenset(used))]


def _siblings(file: Document, fragments: _Fragments, read: Reader) -> Iterator[Document]:
    assert isinstance(file.root, Mapping)
    shared = replace(file.root, entries=dict(file.root.entries))
    heading, listed = shared.entries.pop("ops")
    if not isinstance(listed, Mapping) or not 0 < len(listed.entries) <= _MAX_SIBLINGS:
        read.note(
            heading, f"'ops' maps the name of each op, {_MAX_SIBLINGS} at most, to its own keys"
        )
        return
    _refuse(shared, "op", "the keys under 'ops' name the ops; remove 'op'", read)
    for name, entry in listed.entries.values():
        if not (isinstance(entry, Mapping) or is_null(entry)):
            read.note(entry, "expected the keys in which this op differs, such as {summary: ...}")
            continue
        keys = dict(entry.entries) if isinstance(entry, Mapping) else {}
        own = Mapping(name.path, name.lines, name.line, name.column, keys)
        _refuse(own, "op", "the keys under 'ops' name the ops; remove 'op'", read)
        _refuse(own, "ops", "an entry is one op, and has no 'ops' of its own", read)
        own.entries["op"] = (replace(name, text="op"), name)
        used = set(file.fragments)
        if merged := fragments.under(own, used):
            yield Document(name.text, file.path, _overlay(shared, merged), frozenset(used), True)


def _refuse(mapping: Mapping, key: str, message: str, read: Reader) -> None:
    if found := mapping.entries.pop(key, None):
        read.note(found[0], message)


class _Fragments:
    def __init__(self, folder: Path, roots: dict[Path, Node | None], read: Reader) -> None:
        self._folder, self._roots, self._read = folder, roots, read
        self._paths = {path.with_suffix(""): path for path in roots if path.name.startswith("_")}
        for root in map(roots.get, self._paths.values()):
            if isinstance(root, Mapping):
                _refuse(root, "ops", "a fragment has no 'ops'; remove the '_' from its name", read)

    def _find(self, word: Scalar) -> Path | None:
        """Look beside the file that names the fragment, and then from the top of the specs."""
        name = word.text.removesuffix(".yaml").removesuffix(".yml")
        folders = (word.path.parent, self._folder)
        found = [path for folder in folders if (path := self._paths.get(folder / name))]
        if found:  # A family's fragment may build on the top one of the same name.
            return next((path for path in found if path != word.path), found[0])
        known = [
            path.name if path.parent in folders else path.relative_to(self._folder).as_posix()
            for path in self._paths
        ]
        elsewhere = [each for each in known if each.endswith(f"/{name}")]
        hint = suggestion(name, elsewhere or known) or "; a fragment's file name starts with '_'"
        self._read.note(word, f"no fragment {name!r} in this folder or at the top{hint}")
        return None

    def under(self, root: Node, used: set[Path], open_: tuple[Path, ...] = ()) -> Node | None:
        """Return `root` laid over what it includes, which is added to `used`. None after a mistake."""
        if not isinstance(root, Mapping) or "include" not in root.entries:
            return root
        merged: Node = replace(root, entries={})
        for word in self._read.scalars(root.entries["include"][1]):
            if not (path := self._find(word)):
                return None
            used.add(path)
            if path in open_ or len(open_) == _MAX_LEVELS:
                self._read.note(
                    word, f"fragments include each other, or more than {_MAX_LEVELS} levels deep"
                )
            elif (fragment := self._roots[path]) and not isinstance(fragment, Mapping):
                self._read.note(fragment, "a fragment is a mapping with some of a spec's keys")
            elif fragment and (expanded := self.under(fragment, used, (*open_, path))):
                merged = _overlay(merged, expanded)
                continue
            return None
        return _overlay(merged, root)


def _overlay(base: Node, top: Node) -> Node:
    if not (isinstance(base, Mapping) and isinstance(top, Mapping)):
        return top
    entries = dict(base.entries)
    for name, (key, value) in top.entries.items():
        entries[name] = (key, _overlay(entries[name][1], value) if name in entries else value)
    return replace(top, entries=entries)
