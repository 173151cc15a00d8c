"""Checks all of a project's specs, and sets its drafts aside."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from opspec._base.diagnostics import Diagnostic, FileErrors, Location, display_path
from opspec.codegen.model import Op
from opspec.codegen.reading import spec_keys
from opspec.codegen.reading.checker import check_spec
from opspec.codegen.reading.documents import SUFFIXES as SUFFIXES
from opspec.codegen.reading.documents import Document, read_documents
from opspec.codegen.reading.yaml_nodes import Mapping, Node, Scalar

_ENTRY_KEYS = {"inputs": spec_keys.INPUT, "attrs": spec_keys.ATTR, "outputs": spec_keys.OUTPUT}


@dataclass
class Specs:
    """Each mapping is by an op's name."""

    #: In the order of family and name, whichever files they are in.
    ops: dict[str, Op] = field(default_factory=dict)
    #: What is left to fill in, for each op that has a TODO.
    drafts: dict[str, list[Diagnostic]] = field(default_factory=dict)
    documents: dict[str, Document] = field(default_factory=dict)


def load_specs(folder: Path, *, allow_drafts: bool = True) -> Specs:
    """Return what is under `folder`. Raises FileErrors with every mistake."""
    diagnostics: list[Diagnostic] = []
    specs, first = Specs(), dict[str, Document]()
    for documents in read_documents(folder, diagnostics):
        mistakes: dict[str, list[Diagnostic]] = {}
        for document in documents:
            name = document.name
            specs.documents[name] = document
            # The rest of a draft is checked once it is filled in, so that these stand out.
            if left := list(_left_to_do(document.root)):
                specs.drafts[name] = left
            elif op := check_spec(document, mistakes.setdefault(name, [])):
                specs.ops[name] = op
            else:
                continue
            if (other := first.setdefault(name.lower(), document)) is not document:
                clash = f"{display_path(other.path)} defines {name!r} too; rename one"
                diagnostics.append(Diagnostic(document.root.location(), clash))
        diagnostics += _once_each(mistakes, documents)
    specs.ops = dict(sorted(specs.ops.items(), key=lambda pair: (pair[1].family, pair[0])))
    diagnostics += _result_class_clashes(specs)
    if not (allow_drafts and (specs.ops or diagnostics)):
        diagnostics += (each for left in specs.drafts.values() for each in left)
    if not diagnostics and not specs.ops:
        diagnostics.append(
            Diagnostic(Location(folder), "no specs here; write one as <family>/<op>.yaml")
        )
    if diagnostics:
        raise FileErrors(diagnostics)
    return specs


def _once_each(
    mistakes: dict[str, list[Diagnostic]], documents: list[Document]
) -> Iterator[Diagnostic]:
    """Yield the mistakes of one file's ops, so that one in what they share is told once."""
    if len(mistakes) < 2:
        yield from (each for found in mistakes.values() for each in found)
        return
    places: dict[Location, dict[str, list[str]]] = {}
    for name, found in mistakes.items():
        for each in found:
            places.setdefault(each.location, {}).setdefault(name, []).append(each.message)
    is_shared_wrong = any(len(by_op) > 1 for by_op in places.values())
    counts = Counter(
        text
        for name, found in mistakes.items()
        for text in {each.message.replace(repr(name), "") for each in found}
    )
    entries = {document.root.location() for document in documents}
    told: set[str] = set()
    for place, by_op in places.items():
        name, messages = next(iter(by_op.items()))
        for message in messages:
            count = counts[message.replace(repr(name), "")]
            if len(by_op) > 1:
                some = f" (for {name} and {len(by_op) - 1} more)"
                yield Diagnostic(place, message if len(by_op) == len(mistakes) else message + some)
            elif is_shared_wrong and count > 1:
                continue  # It follows from the shared mistake, as in each op's examples.
            elif counts[message] == len(mistakes) and place in entries:
                if message not in told:
                    yield Diagnostic(place, f"{message} (for every op in this file)")
                told.add(message)
            else:
                yield Diagnostic(place, message)


def _result_class_clashes(specs: Specs) -> Iterator[Diagnostic]:
    """Yield a mistake for each result class whose name an op, a class or one of its op's names has."""
    owners = dict(specs.ops)
    for op in specs.ops.values():
        if name := op.result_class:
            other = op if name in op.symbols else owners.get(name)
            owners.setdefault(name, op)
            if other:
                yield Diagnostic(
                    specs.documents[op.name].root.location(),
                    f"the outputs' class is named {name!r}, a name that {display_path(other.path)} "
                    "already uses; rename one",
                )


def _left_to_do(node: Node | None, above: tuple[str, ...] = ()) -> Iterator[Diagnostic]:
    for name, (_, value) in node.entries.items() if isinstance(node, Mapping) else ():
        if isinstance(value, Mapping):
            yield from _left_to_do(value, (*above, name))
        elif isinstance(value, Scalar) and value.text == spec_keys.TODO and not value.quoted:
            table = _ENTRY_KEYS.get(above[0], spec_keys.SPEC) if len(above) == 2 else spec_keys.SPEC
            meaning = (table.required | table.optional).get(name)
            place = ".".join((*above, name))
            hint = f": {meaning}" if meaning else ""
            yield Diagnostic(value.location(), f"{place} is still TODO{hint}")
