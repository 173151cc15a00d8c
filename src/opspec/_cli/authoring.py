"""The commands that start and look after a project of one's own."""

from __future__ import annotations

import importlib.util
import os
import sys
from argparse import Namespace

from opspec._authoring.revisions import compare
from opspec._authoring.skeletons import write_skeletons
from opspec._authoring.starter import start_project
from opspec._base.backends import BUILT_IN, on_cpu
from opspec._base.diagnostics import UsageError, display_path
from opspec._base.files import write_file
from opspec.codegen.emit.generation import update
from opspec.codegen.project import find_project
from opspec.codegen.reading.documents import SUFFIXES, read_documents
from opspec.codegen.reading.formulas import name_problem
from opspec.codegen.reading.schema import schema_text


def init(arguments: Namespace) -> int:
    root = arguments.folder.resolve()
    print(*start_project(root, arguments.package, list(dict.fromkeys(arguments.backend))), sep="\n")
    project = find_project(root)
    update(project)
    print(
        f"generated the bindings in {display_path(project.generated)}; check them there with: opspec conform"
    )
    return 0


def scaffold(arguments: Namespace) -> int:
    project = find_project()
    project.require_root("scaffold")
    added = list(write_skeletons(project, project.select(arguments.op)))
    print("\n".join(added) or "every op has its reference and its kernels")
    return 0


def schema(_: Namespace) -> int:
    print(schema_text(), end="")
    return 0


def import_ops(arguments: Namespace) -> int:
    project = find_project()
    project.require_own_specs("import")
    if problem := name_problem(arguments.family):
        raise UsageError(f"--family: {problem}")
    if not importlib.util.find_spec("tensorflow"):
        raise UsageError(
            f"reading the registry needs TensorFlow; run: {BUILT_IN['tensorflow'].install}"
        )
    os.environ.update(on_cpu())
    from opspec._authoring.drafts import Draft, NoDraft

    refused = 0
    taken = {d.name: d.path for file in read_documents(project.specs, []) for d in file}
    for name in dict.fromkeys(arguments.names):
        try:
            draft = Draft(name)
            for path in project.specs.glob(f"*/{draft.name}.*"):
                if path.suffix.lower() in SUFFIXES:
                    raise NoDraft(f"{display_path(path)} is already there")
            if draft.name in taken:
                raise NoDraft(f"{display_path(taken[draft.name])} already defines it")
            write_file(
                path := project.specs / arguments.family / f"{draft.name}.yaml", draft.text()
            )
            print(f"wrote {display_path(path)}")
        except NoDraft as reason:
            print(f"{name}: not drafted: {reason}", file=sys.stderr)
            refused += 1
    if refused < len(set(arguments.names)):
        print("'opspec check' lists what is left to fill in")
    return 1 if refused else 0


def diff(arguments: Namespace) -> int:
    result = compare(find_project(), arguments.revision, arguments.release)
    count = result.unannounced
    ending = f"{count} with a break and no new version" if count else "ok"
    print("\n".join([*result.lines, f"{ending}, against {arguments.revision}"]))
    return 1 if count else 0
