"""Turns a project and a selection into a session. Nothing else in a run knows of projects."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from opspec._base import dtypes
from opspec._base.backends import BUILT_IN, DEFAULT, is_installed
from opspec._base.declarations import Declaration
from opspec._base.diagnostics import (
    Diagnostic,
    FileErrors,
    Location,
    UsageError,
    display_path,
    suggestion,
    warn,
)
from opspec._base.files import files_below
from opspec.backend import Backend
from opspec.codegen.model import Op
from opspec.codegen.project import Project
from opspec.codegen.reading.loader import SUFFIXES
from opspec.conformance.accuracy.arithmetic import Arithmetic
from opspec.conformance.cases.steering import parse_where
from opspec.conformance.columns import Column
from opspec.conformance.contract import Contract
from opspec.conformance.implementation import Implementation
from opspec.conformance.judging.limitations import Limitation, read_limitations
from opspec.conformance.running.session import declared
from opspec.conformance.running.session.covering import with_shared_modes
from opspec.conformance.running.session.discovery import Found, discover
from opspec.conformance.running.session.hardware import (
    arithmetic_on_tpu,
    missing_hardware,
    tpu_name,
)
from opspec.conformance.running.session.manifest import Sources
from opspec.conformance.running.session.parameters import within_parameters
from opspec.conformance.running.session.selection import Selection
from opspec.conformance.running.session.session import Session


def open_session(project: Project, selection: Selection) -> Session:
    """Return the session. Raises FileErrors, and UsageError for a selection that cannot be met."""
    backends, own = _chosen_backends(project, selection), selection.implementation
    if selection.device == "tpu":
        selection = replace(
            selection, arithmetic=arithmetic_on_tpu(tpu_name(), selection.arithmetic)
        )
    import_paths = (*([str(Path.cwd())] if own else []), *project.import_paths)
    ops = project.select(list(selection.ops))
    found = _discovered(project, selection, backends, import_paths) if own else Found([])
    declarations = (
        _chosen_declarations(project, selection, backends, found.declarations) if own else []
    )
    ops = [op for op in ops if not declarations or any(d.op == op.name for d in declarations)]
    ops, golden = _steerable(project, ops, selection), _golden_files(project, selection)
    implementations = {
        (op.name, Column(backend.name)): _implementation(project, op, backend, selection)
        for op in ops
        for backend in backends
    }
    limitations = of_bindings = _limitations(project)
    if declarations:
        implementations, limitations = declared.in_place_of(
            project.ops, selection, implementations, declarations
        )
    elif own:
        limitations = ()
    contracts = {op.name: _contract(project, op, golden[op.name]) for op in ops}
    implementations = {
        (op, column): within_parameters(each, contracts[op], found.parameters, selection.where)
        for (op, column), each in implementations.items()
    }
    pairs = {(op, each.backend.name) for (op, _), each in implementations.items() if own}
    return Session(
        selection,
        contracts=contracts,
        implementations=with_shared_modes(implementations, selection),
        limitations=limitations,
        import_paths=import_paths,
        all_modes=project.all_modes,
        set_aside=tuple(e for e in of_bindings if any((op, e.backend) in pairs for op in e.ops)),
    )


def sources_of(
    project: Project, folder: Path, implementation: str | None, backend_names: tuple[str, ...]
) -> Sources:
    """Return where the inputs are of a run that is started in `folder`."""
    backends = [b for b in project.all_backends if b.name in (backend_names or [b.name])]
    modules = [project.package, project.kernels, project.references]
    modules += [module for b in backends for module in (b.package, b.support, b.adapter) if module]
    frameworks = [
        name
        for backend in backends
        for name in (backend.requires, *(mode.requires for mode in backend.modes))
        if name
    ]
    data = {}
    if project.root:
        data = {path.name: path for path in _limitations_files(project)}
        data["pyproject.toml"] = project.root / "pyproject.toml"
        if project.owns_specs:
            data |= {"specs": project.specs, "golden": project.golden}
    if implementation:
        modules.append(module := implementation.partition(":")[0])
        if not project.root and (folder / f"{module}.py").exists():
            data |= {path.name: path for path in folder.glob("*.py")}
    return Sources(
        project.root if implementation or not project.is_built_in else None,
        data,
        modules,
        [*([str(folder)] if implementation else []), *project.import_paths],
        frameworks,
    )


def _discovered(
    project: Project, selection: Selection, backends: list[Backend], import_paths: tuple[str, ...]
) -> Found:
    target = selection.implementation or ""
    environment = {k: v for b in backends for k, v in b.environment[selection.device].items()}
    # A package that is named after a backend has its native ops, in a module for each family.
    has_families = any(target.rpartition(".")[2] == each.name for each in project.all_backends)
    return discover(target, import_paths, environment, has_families)


def _chosen_declarations(
    project: Project, selection: Selection, backends: list[Backend], found: list[Declaration]
) -> list[Declaration]:
    """Return those declarations of `--impl` that are selected. Only a function may have none."""
    target, names = selection.implementation or "", [backend.name for backend in backends]
    found = _with_backends(project, selection, found)
    if not found and ":" not in target:
        advice = "mark functions with opspec.testing.implements, or name one as MODULE:FUNCTION"
        raise UsageError(f"{target} declares no implementation; {advice}")
    declared.refuse_misfits(found, lambda each: declaration_problems(project, each))
    chosen = [
        each
        for each in found
        if each.op in (selection.ops or project.ops)
        and each.backend in (selection.backends or [each.backend])
    ]
    # A function may be tried as any op, whatever it declares.
    if not chosen and ":" in target and len(selection.ops) == len(backends) == 1:
        return []
    if not found:
        raise UsageError("--impl checks one function: name one --op and one --backend")
    if not chosen:
        listed = ", ".join(dict.fromkeys(f"{each.op} on {each.backend}" for each in found))
        raise UsageError(f"{target} declares nothing that is selected; it has {listed}")
    # This raises for a backend that is not installed, or lacks the device.
    needed = tuple(each.backend for each in chosen)
    _chosen_backends(project, replace(selection, backends=needed, modes=()))
    if not (able := [each for each in chosen if each.backend in names]):
        raise UsageError(f"{target} declares none of the chosen modes")
    return able


def _with_backends(
    project: Project, selection: Selection, found: list[Declaration]
) -> list[Declaration]:
    """Give each `native` a backend: the one its module is named after, or else the only one chosen."""
    target, known = selection.implementation or "", [each.name for each in project.all_backends]
    module, _, function = target.partition(":")
    explicit = [each for each in found if each.backend]
    named = [name for name in module.split(".")[-2:] if name in known][-1:]
    possible = named or selection.backends or known
    # With its op and backend named, a function runs in any mode, as if it declared nothing.
    if explicit == found or (
        function and len(selection.ops) == len(selection.backends or known) == 1
    ):
        return explicit
    if len(possible) == 1:
        return [replace(each, backend=each.backend or possible[0]) for each in found]
    problem = (
        f"{module} is not named after a backend, so name one --backend for its @native functions"
    )
    if not explicit:
        raise UsageError(problem)
    warn(f"{problem}; they are left out")
    return explicit


def declaration_problems(project: Project, declaration: Declaration) -> Iterable[str]:
    """Yield each thing that a declaration says and the project cannot meet."""
    backends = {backend.name: backend for backend in project.all_backends}
    op, backend = project.ops.get(declaration.op), backends.get(declaration.backend)
    if op is None:
        yield f"unknown op {declaration.op!r}{suggestion(declaration.op, project.ops)}"
    if backend is None:
        name = declaration.backend
        yield f"the project has no backend {name!r}{suggestion(name, backends)}"
    if declaration.intermediates not in dtypes.LEVELS:
        yield f"intermediates must be {' or '.join(map(repr, dtypes.LEVELS))}"
    try:
        Arithmetic.of(declaration.arithmetic)
    except ValueError as refusal:
        yield str(refusal)
    if op is None or backend is None:
        return
    modes = [mode.name for mode in backend.modes if project.has_mode(op, mode)]
    for name in (name for name in declaration.modes if name not in modes):
        yield f"{op.name} has no mode {name!r} on {backend.name}; it has {', '.join(modes)}"
    inputs = [tensor.name for tensor in op.inputs]
    for name in declaration.contiguous if isinstance(declaration.contiguous, tuple) else ():
        if name not in inputs:
            yield f"contiguous names {name!r}, but the inputs of {op.name} are {', '.join(inputs)}"
    if project.has_state(op) and (declaration.where or declaration.finite):
        yield f"where and finite cannot steer {op.name}, since its calls come from its family's scenario"
    for text in declaration.where:
        try:
            parse_where(op, text)
        except UsageError as refusal:
            yield str(refusal).removeprefix("--")


def _steerable(project: Project, ops: list[Op], selection: Selection) -> list[Op]:
    """Return the ops that `--where` and `--finite` fit. Unless ops are named, others are left out."""
    refusals: dict[str, UsageError] = {}
    for op in ops if selection.where or selection.finite else ():
        try:
            if project.has_state(op):
                cause = "its calls come from its family's scenario"
                raise UsageError(f"--where and --finite cannot steer {op.name}, since {cause}")
            for text in selection.where:
                parse_where(op, text)
        except UsageError as refusal:
            refusals[op.name] = refusal
    if refusals and (selection.ops or len(refusals) == len(ops)):
        raise next(iter(refusals.values()))
    if refusals:
        warn(f"left out, since --where or --finite does not fit them: {', '.join(refusals)}")
    return [op for op in ops if op.name not in refusals]


def _chosen_backends(project: Project, selection: Selection) -> list[Backend]:
    known = {backend.name: backend for backend in project.all_backends}
    for name in selection.backends:
        if name not in known:
            raise UsageError(f"unknown backend {name!r}{suggestion(name, known)}")
        if not is_installed(known[name]):
            raise UsageError(f"the {name} backend is not installed; run: {known[name].install}")
    backends = [b for b in known.values() if b.name in (selection.backends or known)]
    if project.has_built_in_ops:  # A large framework takes part only where it is installed.
        optional = BUILT_IN.keys() - DEFAULT.keys()
        backends = [b for b in backends if b.name not in optional or is_installed(b)]
    modes = list(dict.fromkeys(mode.name for backend in backends for mode in backend.modes))
    for name in selection.modes:
        if name not in modes:
            raise UsageError(f"no chosen backend has the mode {name!r}{suggestion(name, modes)}")
    able = [backend for backend in backends if selection.device in backend.environment]
    if not able or (selection.backends and able != backends):
        unable = ", ".join(backend.name for backend in backends if backend not in able)
        raise UsageError(f"the suite cannot run {unable} on the device {selection.device!r}")
    if problem := missing_hardware(selection.device):
        raise UsageError(problem)
    return [b for b in able if any(mode.name in (selection.modes or modes) for mode in b.modes)]


def _contract(project: Project, op: Op, golden: Path) -> Contract:
    has_state = project.has_state(op)
    return Contract(
        op, project.references, golden, has_state, project.ops if has_state else {op.name: op}
    )


def _implementation(
    project: Project, op: Op, backend: Backend, selection: Selection
) -> Implementation:
    """Return the op's binding on the backend, or the user's own function in its place."""
    own = selection.implementation
    implementation = Implementation(
        backend,
        own or "",
        tuple(mode for mode in backend.modes if project.has_mode(op, mode)),
        allowances=selection.allowances,
        bindings=f"{project.package_of(backend)}.{backend.name}",
        shapes=f"{project.spec_package}.shapes",
        kernels=project.kernels_of(backend),
    )
    if own or not project.implements(backend, op):
        return implementation
    return implementation.binding_of(op.name)


def _golden_files(project: Project, selection: Selection) -> dict[str, Path]:
    """Return each op's file, whatever the case of its suffix. Raises FileErrors if no op reads one."""
    places = {name: project.golden / op.family / f"{name}.json" for name, op in project.ops.items()}
    found = [path for path in files_below(project.golden) if ".json" in path.name.lower()]
    files = dict(places)
    for path in found:
        if (
            path.with_suffix(path.suffix.lower()) == (place := places.get(path.stem))
            and place not in found
        ):
            files[path.stem] = path
    read = set(files.values()).intersection(found)
    strays = []
    for path in sorted(set(found) - read) if selection.golden else ():
        place = files.get(name := path.name.partition(".")[0])
        if place in read and path.parent == place.parent and path.suffix.lower() != ".json":
            continue  # An editor's or a merge's backup of a file that is read.
        advice = (
            f"those of {name} are read from {display_path(place)}, so move them there"
            if place
            else f"no op is named {name!r}, so rename or remove the file{suggestion(name, places)}"
        )
        strays.append(Diagnostic(Location(path), f"no op reads these golden vectors: {advice}"))
    if strays:
        raise FileErrors(strays)
    return files


def _limitations_files(project: Project) -> list[Path]:
    """Return the file that the settings name, and those that differ from it in case or YAML's suffix."""
    wanted = project.limitations
    return [
        path
        for path in sorted(wanted.parent.glob("*"), key=lambda path: (path != wanted, path))
        if path == wanted
        or (path.stem.lower() == wanted.stem.lower() and path.suffix.lower() in SUFFIXES)
    ]


def _limitations(project: Project) -> tuple[Limitation, ...]:
    wanted, alike = project.limitations, _limitations_files(project)
    for other in alike[1:]:
        warn(f"{display_path(other)} is not read: the limitations are in {display_path(alike[0])}")
    if not alike and wanted.name != "limitations.yaml":
        warn(f"the settings name {display_path(wanted)} for limitations, but there is no such file")
    return tuple(read_limitations(alike[0], project.ops, project.all_backends)) if alike else ()
