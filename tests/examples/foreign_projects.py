"""Fixtures that the tests of foreign kernels share, in this folder and in tests/torch."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from opspec._cli import main

HERE = Path(__file__).parent


@contextlib.contextmanager
def _importable(source, folder, package):
    root = shutil.copytree(source, folder / package)
    sys.path.insert(0, str(root))
    try:
        yield root
    finally:
        sys.path.remove(str(root))
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            del sys.modules[name]


@pytest.fixture(scope="module")
def c_kernel(tmp_path_factory):
    """A copy of the example, with its library built as its README says."""
    source = HERE.parent.parent / "examples/c_kernel"
    with _importable(source, tmp_path_factory.mktemp("foreign"), "c_kernel") as root:
        command = ["cc", "-O2", "-shared", "-fPIC", "prelu.c", "-o", "c_kernel/libprelu.so"]
        subprocess.run(command, cwd=root, check=True)
        yield root


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    with _importable(HERE / "foreign_kinds", tmp_path_factory.mktemp("foreign"), "kinds") as root:
        with contextlib.chdir(root):
            assert main(["generate"]) == 0
        yield root
