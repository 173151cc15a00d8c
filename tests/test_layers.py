"""Which folder may import which, and what the compiler and the runner may know."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

from opspec._base import dtypes
from opspec._base.backends import BUILT_IN

ROOT = Path(__file__).parent.parent
FRAMEWORKS = r"jax|tensorflow|scipy|torch"
# What each folder must not import.
FORBIDDEN = {
    "src/opspec/_base": rf"numpy|{FRAMEWORKS}|opspec\.(?!_base|backend|__version__|runtimes\.\w+\._description)",
    "codegen": rf"numpy|{FRAMEWORKS}|opspec\.(?!codegen|_base|backend)",
    # The engines' classes are exports, which are imported on first use.
    "generated": r"yaml|jinja2|opspec\.(?!runtimes|errors|_engines)",
    "runtimes": r"opspec\.(codegen|conformance|_base\.(?!dtypes))",
    "runtimes/common": rf"{FRAMEWORKS}|opspec\.runtimes\.(?!common|embedding_engine|interface)",
    "runtimes/embedding_engine": rf"{FRAMEWORKS}|opspec\.runtimes\.(?!common|embedding_engine)",
    "runtimes/portable": rf"{FRAMEWORKS}|opspec\.runtimes\.(?!common|portable)",
    "runtimes/numpy": r"jax|tensorflow|opspec\.runtimes\.(jax|tensorflow)",
    "runtimes/jax": r"scipy|tensorflow|opspec\.runtimes\.(numpy|tensorflow)",
    "runtimes/tensorflow": r"scipy|jax|opspec\.runtimes\.(numpy|jax)",
    # The recorders convert PyTorch's tensors as its backend does.
    "conformance": r"opspec\.(runtimes(?!\.torch\._arrays)|numpy|jax|tensorflow|_cli|_site|_authoring)",
    "conformance/builtin/references": rf"(?!scipy\.special$)({FRAMEWORKS})",
}
# Inside these folders, a part imports only itself and those before it.
ORDERS = {
    "codegen": "language model derive reading project emit diff",
    "conformance": "tensors accuracy layouts kinds tracebacks columns profiles case calls contract implementation protocol "
    "expected cases judging reports running recording golden_jobs natives mapping_source onnx builtin audit external mutation tpu",
}
PACKAGES = {"src/opspec": "opspec"} | {
    name: f"opspec.{name}" for name in ("codegen", "conformance", "runtimes")
}


def imported_by(path):
    return {
        (f"{node.module}." if isinstance(node, ast.ImportFrom) else "") + alias.name
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_folder_imports_only_what_it_may(folder):
    imported = set().union(*map(imported_by, (ROOT / folder).rglob("*.py")))
    assert imported
    assert not {name for name in imported if re.match(FORBIDDEN[folder], name)}


@pytest.mark.parametrize("folder", ORDERS)
def test_imports_follow_the_flow(folder):
    order, backwards = ORDERS[folder].split(), set()
    for path in set((ROOT / folder).rglob("*.py")) - {ROOT / folder / "__init__.py"}:
        own = path.relative_to(ROOT / folder).parts[0].removesuffix(".py")
        parts = {n.split(".")[2] for n in imported_by(path) if n.startswith(f"opspec.{folder}.")}
        backwards |= {(path.name, part) for part in parts if order.index(part) > order.index(own)}
    assert not backwards


def imported_on_load(node):
    """What a module imports as it is loaded: not inside a function, and not for types alone."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            yield from (f"{child.module}.{alias.name}" for alias in child.names)
        elif not isinstance(child, ast.FunctionDef | ast.Lambda) and not (
            isinstance(child, ast.If) and "TYPE_CHECKING" in ast.unparse(child.test)
        ):
            yield from imported_on_load(child)


def test_no_modules_import_each_other():
    modules = {
        ".".join((package, *path.relative_to(ROOT / folder).with_suffix("").parts)).removesuffix(
            ".__init__"
        ): path
        for folder, package in PACKAGES.items()
        for path in (ROOT / folder).rglob("*.py")
    }
    graph = {}
    for module, path in modules.items():
        names = imported_on_load(ast.parse(path.read_bytes()))
        graph[module] = {n if n in modules else n.rpartition(".")[0] for n in names} - {module}
    assert "opspec.codegen.model" in graph["opspec.codegen.project"]
    graphlib.TopologicalSorter(graph).prepare()


def test_no_folder_has_over_20_modules():
    folders = (*PACKAGES, "generated", "benchmarks", "tests")
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*.py"))
    counts = Counter(path.parent for path in paths if path.name != "__init__.py")
    assert counts and not {folder for folder, count in counts.items() if count > 20}


def test_only_one_module_of_the_suite_knows_of_projects():
    paths = (ROOT / "conformance").rglob("*.py")
    knowing = [p.name for p in paths if "opspec.codegen.project.Project" in imported_by(p)]
    assert knowing == ["projects.py"]


def texts_in(*folders):
    """Each string that is a whole value in the code, with its file."""
    return {
        (path.name, node.value)
        for folder in folders
        for path in (ROOT / folder).rglob("*.py")
        if "builtin" not in path.parts
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }


def test_compiler_runner_and_site_name_no_backend():
    texts = texts_in("codegen", "conformance", "src/opspec/_site")
    assert not {pair for pair in texts if pair[1] in BUILT_IN}


def test_only_the_table_knows_which_dtypes_are_low_in_precision():
    texts = texts_in("codegen", "conformance", "src/opspec", "runtimes/common")
    # An allowance is named after bfloat16, and a mutant narrows float32 to float16.
    assert {name for name, text in texts if text in dtypes.LOW_PRECISION} == {
        "arithmetic.py",
        "dtypes.py",
        "mutants.py",
    }
