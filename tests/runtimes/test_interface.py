"""Generated code runs only on the version of the runtime interface that it was written for."""

import importlib
import inspect
import re
import sys
from pathlib import Path

import pytest

from opspec.codegen.emit.rendering import HEADER, INTERFACE_VERSION
from opspec.codegen.language.functions import FUNCTIONS
from opspec.runtimes import dtypes, families, interface, kernels, shapes
from opspec.runtimes.common import tpu_embedding

ROOT = Path(__file__).parents[2]


def signature(name, function):
    found = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return f"{name}{found.replace(parameters=parameters, return_annotation=found.empty)}"


def current_interface():
    """One line for each thing that the compiler can make generated code use."""
    paths = [*ROOT.glob("generated/*/*.py"), *ROOT.glob("codegen/emit/*.py")]
    text = "".join(path.read_text() for path in paths)
    called = re.findall(r'(?:\b_call\.|\bCall\.|_method\(")(\w+)', text)
    # The rule language's other functions become methods of the same name.
    methods = {*called, *FUNCTIONS, "holds_number", "pairs", "repeated"} - {
        "len",
        "range",
        "rank",
        "size",
    }
    # Only a backend with open shapes defines `shaped`.
    lines = [signature(f"Call.{m}", getattr(shapes.Call, m)) for m in methods - {"shaped"}]
    lines += [signature("Call", shapes.Call), signature("on_first_use", families.on_first_use)]
    lines += [signature(each.__name__, each) for each in (kernels.find_kernels, kernels.Signature)]
    queries = set(re.findall(r"\b_queries\.(\w+)", text))
    lines += [signature(f"queries.{name}", getattr(tpu_embedding, name)) for name in queries]
    lines += [f"dtypes.{name}" for name, value in vars(dtypes).items() if type(value) is tuple]
    return [f"version {interface.VERSION}", *sorted(lines)]


def test_the_interface_changes_only_with_its_version():
    assert interface.VERSION == INTERFACE_VERSION
    recorded = Path(__file__).with_name("interface.txt").read_text().splitlines()
    assert current_interface() == recorded, (
        "raise VERSION in runtimes/interface.py and INTERFACE_VERSION in codegen/emit/rendering.py, "
        "then run `opspec generate` and bring interface.txt up to date"
    )


@pytest.fixture
def stale(tmp_path, monkeypatch):
    """Writes the package `stale` from its `__init__.py` and one family's module."""

    def write(package, family="", header=HEADER):
        (folder := tmp_path / "stale").mkdir()
        (folder / "__init__.py").write_text(f"{header}\n{package}\n")
        (folder / "_basic.py").write_text(f"{header}\n{family}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield write
    for name in ("stale", "stale._basic"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("module", ["stale", "stale._basic"])
@pytest.mark.parametrize("target", ["numpy", "jax", "tensorflow", "torch", "shapes"])
def test_code_for_another_version_says_to_generate(target, module, stale, monkeypatch):
    stale((ROOT / "generated" / target / "__init__.py").read_text())
    monkeypatch.setattr(interface, "VERSION", 1000)
    with pytest.raises(ImportError, match=r"stale needs version .* 1000; run `opspec generate`"):
        importlib.import_module(module)


BINDING = "from opspec.runtimes.{}.support import Call\n@Call.binding\ndef op(): ..."
LAZY_PACKAGE = """
from opspec.runtimes.families import on_first_use
from opspec.runtimes.numpy.support import Call
__getattr__, __dir__ = on_first_use(globals(), Call.untraced, {"._basic": ["op"]})
"""
UNVERSIONED = {
    "lazy package": (LAZY_PACKAGE, ""),
    "numpy": ("from ._basic import op", BINDING.format("numpy")),
    "jax": ("from ._basic import op", BINDING.format("jax")),
    "tensorflow": ("from ._basic import op", BINDING.format("tensorflow")),
    "shapes": ("from ._basic import op", "from opspec.runtimes.shapes import Call\ndef op(): ..."),
}


@pytest.mark.parametrize("module", ["stale", "stale._basic"])
@pytest.mark.parametrize("kind", UNVERSIONED)
def test_code_without_a_version_says_to_generate(kind, module, stale):
    stale(*UNVERSIONED[kind])
    with pytest.raises(ImportError, match=r"stale states no version .*; run `opspec generate`"):
        importlib.import_module(module)


@pytest.mark.parametrize("kind", ["numpy", "shapes"])
def test_code_written_by_hand_needs_no_version(kind, stale):
    stale(*UNVERSIONED[kind], header="")
    assert importlib.import_module("stale").op() is None
