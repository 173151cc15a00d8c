import functools
import itertools
import os
import runpy
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import settings

from opspec._base.backends import BUILT_IN
from opspec._cli import main
from opspec.codegen.project import built_in_project, find_project
from opspec.conformance.columns import Column
from opspec.conformance.contract import Contract
from opspec.conformance.implementation import Implementation
from opspec.conformance.protocol import Start
from opspec.conformance.running.execution.call_suite import CallSuite
from opspec.conformance.running.execution.op_run import OpRun
from opspec.conformance.running.processes.backend_process import BackendProcess
from opspec.conformance.running.session.projects import open_session
from opspec.conformance.running.session.resources import cache_folder
from opspec.conformance.running.session.selection import Selection
from opspec.conformance.running.session.session import Session
from opspec.runtimes.jax._description import WITHOUT_TPU

os.environ.update(WITHOUT_TPU, JAX_NUM_CPU_DEVICES="8", TF_CPP_MIN_LOG_LEVEL="3")
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parent.parent / "build/cache")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SPEC = """\
format: 1
op: pick
summary: Pick elements by index.
types:
  T: [float32, int32]
inputs:
  x: {dtype: T, shape: [rows], doc: The values.}
  ids: {dtype: int32, shape: [picks...], doc: Which ones.}
attrs:
  scale: {type: int, default: 1, min: 1, doc: A factor.}
  side: {type: str, default: left, choices: [left, right], doc: Unused.}
outputs:
  y: {dtype: T, shape: [picks...], accuracy: rounded, doc: The result.}
errors:
  id-in-range:
    require: 0 <= ids < rows
    raise: OutOfRangeError
    message: "ids{at} = {ids} is not in [0, {rows})"
    compiled: unspecified
examples:
  - given: {x: [1, 2, 3], ids: [2, 0]}
    gives: {y: [3, 1]}
"""
REFERENCE = """\
import numpy as np

def pick(x, ids, scale):
    return np.array([x[i] * scale for i in ids.flat], x.dtype).reshape(ids.shape)
"""
KERNEL = """\
import numpy as np

def pick(x, ids, scale, side):
    return x[ids] * x.dtype.type(scale)
"""
_numbers = itertools.count()


@dataclass
class Result:
    status: int
    out: str
    err: str


@dataclass
class Scratch:
    """A project with one op, `pick`, on NumPy."""

    root: Path
    package: str

    def write(self, path, text):
        target = self.root / path.replace("PACKAGE", self.package)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(textwrap.dedent(text), encoding="utf-8")
        for name in [name for name in sys.modules if name.split(".")[0] == self.package]:
            del sys.modules[name]
        return target

    def replace(self, path, old, new):
        text = (self.root / path.replace("PACKAGE", self.package)).read_text(encoding="utf-8")
        assert old in text
        return self.write(path, text.replace(old, new))

    def edit_spec(self, old, new):
        return self.replace("specs/demo/pick.yaml", old, new)

    def edit_kernel(self, old, new):
        return self.replace("PACKAGE/kernels/numpy/demo.py", old, new)

    def generated(self):
        files = (self.root / self.package).glob("*/_*.py")
        return {str(path.relative_to(self.root)): path.read_text("utf-8") for path in files}


@pytest.fixture
def opspec(capsys):
    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def worker_of(checkout):
    """Gives a backend's worker, which tests share. It imports from the folders of planted faults."""
    folders = ("tests/conformance/planted", "tests/conformance", "tests/torch", "examples/nn_ops")
    paths, processes = [str(checkout / folder) for folder in folders], {}
    yield lambda name: processes.setdefault(
        name, BackendProcess(Start(BUILT_IN[name], "cpu", paths, cache_folder()), 300)
    )
    for process in processes.values():
        process.stop()


@pytest.fixture(scope="session")
def op_run(worker_of):
    """Makes the run of a function in tests/conformance, by default as a built-in op. Runs share cases."""
    built_in = built_in_project()

    @functools.lru_cache(maxsize=2)
    def suite_of(op, references, seed):
        return CallSuite(
            Contract(op, references), Selection(golden=False, shrink_seconds=0, seed=seed)
        )

    def make(op, name, target, *modes, project=built_in, seed=0):
        backend, suite = BUILT_IN[name], suite_of(project.ops[op], project.references, seed)
        own = tuple(mode for mode in backend.modes if project.has_mode(suite.op, mode))
        implementations = {(op, Column(name)): Implementation(backend, target, own)}
        session = Session(
            replace(suite.selection, modes=modes), {op: suite.contract}, implementations
        )
        return OpRun(session, suite, worker_of(name))

    return make


@pytest.fixture(scope="session")
def own_function(op_run):
    """Checks such a function, and gives its part of a report."""
    return lambda *arguments, **options: op_run(*arguments, **options).run()


def _mismatches(run, with_gradients=False):
    """Yield each mode and case that a run fails, with why, so that a test can stop at the first.

    The cases that are planned last, for layouts and pairs, come first.
    """
    for mode, cases in run.plan().items():
        for case in reversed(cases) if mode.gradient == with_gradients else ():
            if mismatch := run.attempt_as_is(mode, case).mismatch:
                yield mode, case, mismatch


@pytest.fixture(scope="session")
def catches(op_run):
    """Says whether a planned case fails a NumPy function by its result, and passes its right twin."""

    def check(op, wrong, right, **options):
        twin = op_run(op, "numpy", right, **options)
        return any(
            mismatch.check not in ("exception", "crash") and not twin.attempt(mode, case).mismatch
            for mode, case, mismatch in _mismatches(op_run(op, "numpy", wrong, **options))
        )

    return check


@pytest.fixture
def planted_faults(worker_of, monkeypatch):
    """Checks the functions that a module declares for an op, as `quick` does without golden vectors.

    It gives, by function, the check that failed it and the one that the module's EXPECTED names.
    A faulty one is run only until it fails so.
    """

    def check(path, op, seed):
        monkeypatch.chdir(path.parent)
        expected = runpy.run_path(str(path))["EXPECTED"]
        selection = Selection((op,), implementation=path.stem, golden=False, seed=seed)
        session, found = open_session(built_in_project(), replace(selection, shrink_seconds=0)), {}
        suite = CallSuite(session.contracts[op], session.selection_of(op, session.columns(op)[0]))
        for (_, column), own in session.implementations.items():
            name = own.target.partition(":")[2]
            run, wanted = OpRun(session, suite, worker_of(own.backend.name), column), expected[name]
            if wanted:
                is_backward = wanted in ("gradient", "cotangent-modified")
                checks = (each.check for *_, each in _mismatches(run, is_backward))
                found[name] = wanted if wanted in checks else "missed"
            else:
                part = run.run()
                assert all(row.passed > 5 for row in part.rows)
                found[name] = next((failure.message for failure in part.failures), None)
        return found, {name: expected[name] for name in found}

    return check


@pytest.fixture
def project_with(checkout, monkeypatch):
    """Finds an op among the built-in ones, the example's and those that only the tests have."""
    example, tests = checkout / "examples/nn_ops", checkout / "tests/conformance/planted"
    monkeypatch.syspath_prepend(example)
    monkeypatch.syspath_prepend(tests)
    projects = built_in_project(), find_project(example), find_project(tests / "blocks")
    return lambda op: next(project for project in projects if op in project.ops)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    project = Scratch(tmp_path / "a project", f"scratch{next(_numbers)}")
    settings_text = f'format = 1\npackage = "{project.package}"\nbackends = ["numpy"]\n'
    project.write("pyproject.toml", f"[tool.opspec]\n{settings_text}")
    project.write("specs/demo/pick.yaml", SPEC)
    project.write("PACKAGE/references/demo.py", REFERENCE)
    project.write("PACKAGE/kernels/numpy/demo.py", KERNEL)
    monkeypatch.chdir(project.root)
    monkeypatch.syspath_prepend(project.root)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    return project


@pytest.fixture
def no_project(tmp_path, monkeypatch):
    """A folder outside any project, where commands act on the built-in ops."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def wheel(checkout, tmp_path_factory):
    """Built from a copy, so that nothing left in the checkout's build folder gets in."""
    copy = tmp_path_factory.mktemp("wheel")
    for folder in (
        "src/opspec",
        "generated",
        "codegen",
        "conformance",
        "docs",
        "runtimes",
        "specs",
    ):
        shutil.copytree(
            checkout / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(checkout / name, copy)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    subprocess.run(command, cwd=copy, check=True, capture_output=True)
    return next((copy / "dist").iterdir())
