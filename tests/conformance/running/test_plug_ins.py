"""A backend from another package. This one is NumPy under another name; the example has a tox environment."""

import ast
import json

import pytest

PLUG_IN = """
from opspec.backend import Backend

BACKEND = Backend("twin", title="Twin", requires="numpy", install="pip install numpy",
                  support="opspec.runtimes.numpy.support",
                  adapter="opspec.runtimes.numpy._suite.adapter:NumPyAdapter", package="PACKAGE", ops=("unique",))
"""


def register_backend(scratch, name, package):
    """Write the entry point that installing `package` would."""
    scratch.write(f"{package}-1.dist-info/METADATA", f"Name: {package}\nVersion: 1\n")
    scratch.write(
        f"{package}-1.dist-info/entry_points.txt",
        f"[opspec.backends]\n{name} = {package}:BACKEND\n",
    )


@pytest.fixture
def plug_in(scratch):
    register_backend(scratch, "twin", scratch.package)
    scratch.write("PACKAGE/__init__.py", PLUG_IN.replace("PACKAGE", scratch.package))
    return scratch


def test_it_brings_some_built_in_ops_and_the_rest_are_not_run(plug_in, opspec, monkeypatch):
    plug_in.replace("pyproject.toml", '["numpy"]', '["twin"]\nimplements = "opspec"')
    assert opspec("scaffold").out.endswith("kernels/twin/ordering.py: added unique\n")
    plug_in.write(
        "PACKAGE/kernels/twin/ordering.py", "from opspec.runtimes.numpy.ordering import unique"
    )
    assert opspec("generate").status == 0
    assert opspec("golden", "freeze", "--op", "unique").status == 2

    monkeypatch.chdir(plug_in.root.parent)
    monkeypatch.setenv("PYTHONPATH", str(plug_in.root))
    assert (
        opspec(
            "conform", "--backend", "twin", "--op", "unique", "--op", "top_k", "--json", "r.json"
        ).status
        == 0
    )
    rows = {
        row["op"]: row
        for row in json.loads((plug_in.root.parent / "r.json").read_text())["rows"]
        if row["backend"] == "twin"
    }
    assert rows["unique"]["passed"] > 400
    assert (rows["top_k"]["passed"], list(rows["top_k"]["not_run"])) == (
        0,
        ["the backend lacks the op"],
    )
    assert opspec("conform", "--backend", "twin", "--op", "top_k").status == 1


def test_a_project_generates_its_own_ops_for_it(plug_in, opspec):
    plug_in.replace("pyproject.toml", '["numpy"]', '["twin"]')
    (plug_in.root / plug_in.package / "kernels/numpy").rename(
        plug_in.root / plug_in.package / "kernels/twin"
    )
    assert (opspec("generate").status, opspec("conform").status) == (0, 0)


def test_a_broken_plug_in_is_named(plug_in, opspec):
    plug_in.replace("pyproject.toml", '["numpy"]', '["twin"]')
    plug_in.write("PACKAGE/__init__.py", "import no_such_module")
    result = opspec("check")
    assert (result.status, "BACKEND cannot be loaded" in result.err) == (2, True)


def test_the_example_has_fresh_bindings(checkout, scratch, opspec, monkeypatch):
    register_backend(scratch, "dask", "opspec_dask")
    monkeypatch.syspath_prepend(checkout / "examples/dask_backend")
    monkeypatch.chdir(checkout / "examples/dask_backend")
    result = opspec("generate", "--check")
    assert result.status == 0, result.out + result.err


def test_the_example_uses_only_the_public_interface(checkout):
    sources = [
        path.read_text() for path in checkout.glob("examples/dask_backend/opspec_dask/**/*.py")
    ]
    modules = {
        node.module
        for text in sources
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.ImportFrom) and not node.level
    }
    assert {name for name in modules if name.split(".")[0] == "opspec"} == {
        "opspec.backend",
        "opspec.errors",
        "opspec.runtimes.plugin",
        # For generated code.
        "opspec.runtimes",
        "opspec.runtimes.families",
        "opspec.runtimes.kernels",
    }
