import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from opspec._authoring import changes
from opspec._authoring.changes import affected_only
from opspec.codegen.project import find_project
from opspec.conformance.running.session.projects import open_session
from opspec.conformance.running.session.selection import Selection

BOTH = ["pick", "take"]
KERNEL, REFERENCE = "PACKAGE/kernels/numpy/demo.py", "PACKAGE/references/demo.py"


def git(project, *arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.invalid", *arguments]
    subprocess.run(command, cwd=project.root.parent, check=True, capture_output=True)


def commit(project):
    git(project, "add", "-A")
    git(project, "commit", "-m", "Change", "--allow-empty")


def affected(revision="HEAD", **options):
    project = find_project()
    session = open_session(project, Selection(**options))
    return list(affected_only(project, session, revision).contracts)


def append(project, path, text):
    file = project.root / path.replace("PACKAGE", project.package)
    project.write(path, file.read_text() + text.replace("PACKAGE", project.package))


@pytest.fixture
def repository(scratch, opspec):
    """A project in a subfolder of its repository, with `pick` and in another family `take`."""
    for path in ("specs/demo/pick.yaml", KERNEL, REFERENCE):
        text = (scratch.root / path.replace("PACKAGE", scratch.package)).read_text()
        other = path.replace("demo", "other").replace("pick", "take")
        scratch.write(other, text.replace("op: pick", "op: take").replace("def pick", "def take"))
    scratch.write("PACKAGE/first.py", "from . import second\n")
    scratch.write("PACKAGE/second.py", "FACTOR = 1\n")
    assert opspec("generate").status == 0
    git(scratch, "init")
    commit(scratch)
    return scratch


@pytest.mark.parametrize(
    ("module", "statement"),
    [
        (KERNEL, "import PACKAGE.first"),
        (KERNEL, "def later():\n    from ... import first"),
        (REFERENCE, "from ..first import second"),
        (REFERENCE, "import importlib\nimportlib.import_module('..first', __package__)"),
    ],
)
def test_an_edit_to_an_imported_module_is_noticed(repository, module, statement):
    append(repository, module, f"{statement}\n")
    commit(repository)
    assert affected() == []
    repository.write("PACKAGE/second.py", "FACTOR = 2\n")
    assert affected() == ["pick"]
    git(repository, "add", "-A")
    assert affected() == ["pick"]
    commit(repository)
    assert (affected(), affected("HEAD~"), affected("HEAD~", ops=("take",))) == ([], ["pick"], [])
    second = repository.root / repository.package / "second.py"
    git(repository, "mv", second, second.with_name("third.py"))
    assert affected() == ["pick"]


@pytest.mark.parametrize(
    "statement", ["__import__(input())", "def broken(:", "import sys\nsys.path.append('x')"]
)
def test_an_op_whose_imports_cannot_be_told_runs_after_any_edit_to_code(repository, statement):
    append(repository, KERNEL, f"{statement}\n")
    commit(repository)
    repository.write("unrelated.py", "")
    assert affected() == ["pick"]


@pytest.mark.parametrize(
    ("path", "ops"),
    [
        *[(path, []) for path in ("README.md", "docs/a.txt", "tests/test_a.py", "../b/data.csv")],
        *[(path, BOTH) for path in ("table.npy", "csrc/a.c", "setup.py", "../requirements.txt")],
        ("PACKAGE/references/__init__.py", BOTH),
        ("PACKAGE/numpy/_other.py", ["take"]),
        ("numpy.py", BOTH),
    ],
)
def test_other_files_count_by_what_they_are(repository, path, ops):
    repository.write(path, "# changed\n")
    assert affected() == ops


def test_a_kernel_that_calls_another_binding_follows_its_kernel(repository):
    append(repository, KERNEL, "from PACKAGE import numpy as ops\n")
    commit(repository)
    append(repository, "PACKAGE/kernels/numpy/other.py", "# changed\n")
    assert affected() == BOTH


def test_specs_fragments_golden_vectors_and_limitations_affect_their_own_ops(repository):
    repository.write("specs/demo/_inner.yaml", "version: 1\n")
    repository.write("specs/demo/_outer.yaml", "include: _inner\n")
    commit(repository)
    record = "  - {op: %s, backend: numpy, reason: Not yet.}\n"
    for path, text, ops in [
        ("specs/demo/pick.yaml", "include: _outer\n", ["pick"]),
        ("specs/demo/_inner.yaml", "# changed\n", ["pick"]),
        ("golden/other/take.json", '{"format": 1, "op": "take", "vectors": []}', ["take"]),
        ("limitations.yaml", "format: 1\nlimitations:\n" + record % "take", ["take"]),
        ("limitations.yaml", record % "pick", ["pick"]),
        ("pyproject.toml", 'modes = "all"\n', BOTH),
    ]:
        if not (repository.root / path).exists():
            repository.write(path, "")
        append(repository, path, text)
        assert affected() == ops, path
        commit(repository)


def test_a_function_follows_its_own_imports_and_not_the_kernels(repository):
    repository.write("mine.py", f"import {repository.package}.first\ndef pick(): ...\n")
    commit(repository)
    options = {"implementation": "mine:pick", "ops": ("pick",), "backends": ("numpy",)}
    append(repository, KERNEL, "# changed\n")
    assert affected(**options) == []
    repository.write("PACKAGE/second.py", "FACTOR = 2\n")
    assert affected(**options) == ["pick"]


def test_the_checkouts_own_code_affects_every_op_but_for_kernels(checkout, monkeypatch):
    project = find_project(checkout)
    ops = ("gelu", "top_k")
    session = open_session(project, Selection(ops, ("numpy",)))
    session = replace(session, import_paths=())
    for path, expected in {
        "conformance/judging/values.py": ops,
        "codegen/emit/templates/new.jinja": ops,
        "runtimes/numpy/support.py": ops,
        "runtimes/numpy/ordering.py": ("top_k",),
        "conformance/builtin/references/transformer.py": ("gelu",),
        "runtimes/jax/ordering.py": (),
        "docs/conformance.md": (),
        "tests/conftest.py": (),
        "tests/releases/data.json": (),
    }.items():
        changed = [checkout.resolve() / path]
        monkeypatch.setattr(changes, "changed_files", lambda *_, changed=changed: changed)
        assert set(affected_only(project, session, "HEAD").contracts) == set(expected), path


def test_the_command_runs_the_affected_ops_or_says_that_there_are_none(repository, opspec):
    command = ("conform", "--changed", "HEAD", "--json", "report.json", "--junit", "report.xml")
    for _ in range(2):  # The first run's reports are no change.
        result = opspec(*command)
        assert (result.status, "nothing was run" in result.out) == (0, True)
    assert json.loads((repository.root / "report.json").read_text())["rows"] == []
    assert (repository.root / "report.xml").exists()
    append(repository, KERNEL, "# changed\n")
    result = opspec(*command)
    assert (result.status, "can affect 1 of 2 ops: pick" in result.err) == (0, True)
    assert "take" not in result.out


def test_an_unknown_revision_and_a_missing_repository_are_errors(repository, opspec, monkeypatch):
    result = opspec("conform", "--changed", "nowhere")
    assert (result.status, "git has no revision 'nowhere'" in result.err) == (2, True)
    shutil.rmtree(repository.root.parent / ".git")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(repository.root.parent))
    result = opspec("conform", "--changed", "HEAD")
    assert (result.status, "not a git repository" in result.err) == (2, True)


def test_an_edit_to_a_sibling_or_to_its_reference_affects_only_that_op(repository, opspec):
    file = "specs/demo/pick.yaml"
    entries = 'ops:\n  pick: {}\n  twin: {include: other/_more, reference: "mine:twin"}'
    repository.write("specs/other/_more.yaml", "doc: More.\n")
    repository.write("mine.py", "")
    repository.replace(file, "op: pick", entries)
    for path, old, new, ops in [
        (file, "pick: {}", "pick: {types: {T: [float32]}}", ["pick"]),
        (file, "doc: The values.", "doc: Values.", ["pick", "twin"]),
        ("specs/other/_more.yaml", "More", "Less", ["twin"]),
        ("mine.py", "", "# changed", ["twin"]),
        (
            f"{repository.package}/numpy/_demo.py",
            "import annotations",
            "import annotations\nprint()",
            ["pick", "twin"],
        ),
    ]:
        assert opspec("generate").status == 0
        commit(repository)
        repository.replace(path, old, new)
        if path.startswith("specs"):
            opspec("generate")
        assert affected() == ops, path


def test_a_new_portable_kernel_affects_its_family(repository):
    repository.write("PACKAGE/kernels/portable/other.py", "# changed\n")
    assert affected() == ["take"]
