import json
import re
from pathlib import Path

import pytest

from opspec._base.declarations import declarations_of
from opspec.conformance.builtin import libraries
from opspec.conformance.natives import native
from opspec.testing import implements

NATIVES = """
import numpy as np
from opspec.conformance.natives import native, only_if

@native("pick", "np.take")
def take(x, ids, scale=1, side="left"):
    only_if(scale == 1)
    return np.take(x, ids)

@native("pick", "without NaN")
def cleaned(x, ids, scale=1, side="left"):
    return np.take(np.where(x != x, x.dtype.type(0), x), ids) * x.dtype.type(scale)
"""


def test_differences_are_grouped_by_cause_and_fail_nothing(scratch, opspec):
    scratch.write("PACKAGE/natives/numpy.py", NATIVES)
    assert opspec("audit", "--json", "audit.json").status == 0
    findings = {
        each["situation"]: each
        for each in json.loads((scratch.root / "audit.json").read_text())["ops"]["pick"]
    }
    assert set(findings) == {"NaN", "breaks id-in-range, with a negative value"}
    assert findings["NaN"]["cases"] > 10
    assert findings["NaN"]["call"] == "pick(x=float32([nan]), ids=int32(0))"
    wrapping = findings["breaks id-in-range, with a negative value"]["natives"][0]
    cleaning = findings["NaN"]["natives"][1]
    assert "x = np.array([10, 20, 30], np.int32)" in wrapping["script"].replace(".0", "").replace(
        "float", "int"
    )
    assert wrapping["script"].endswith("print(np.take(x, ids))")
    assert cleaning["printed"] == "0.0"
    assert [(n["name"], n["differs"]) for n in findings["NaN"]["natives"]] == [
        ("np.take", False),
        ("without NaN", True),
    ]
    assert opspec("docs", "--out", "site", "--audit", "audit.json").status == 0
    assert "without NaN" in (scratch.root / "site/porting/pick.html").read_text()
    assert opspec("docs", "--audit", "pyproject.toml").status == 1


def test_a_mapping_with_too_many_results_differs_and_one_for_no_op_is_named(
    scratch, opspec, monkeypatch
):
    monkeypatch.setattr("opspec.conformance.running.session.selection.SHRINK_SECONDS", 0)
    natives = NATIVES.replace("return np.take(x, ids)", "return x, x, x")
    scratch.write("PACKAGE/natives/numpy.py", natives.replace('"pick", "with', '"pik", "with'))
    result = opspec("audit")
    assert (result.status, "differs" in result.out) == (0, True)
    assert "unknown op 'pik'" in result.err


def test_mappings_that_cannot_be_imported_are_named(scratch, opspec):
    scratch.write("PACKAGE/natives/numpy.py", "def take(:")
    assert "natives.numpy: SyntaxError" in opspec("audit").err


DECLARED = """
import numpy as np
from opspec.testing import implements

@implements("pick", "numpy", where="scale == 1", finite=True)
def take(x, ids, side):
    return np.take(np.where(x != x, x.dtype.type(0), x), ids)

@implements("pick", "numpy", title="a misfit", where="no_such_name == 1")
def misfit(x, ids): ...
"""
GUARDED = """
import numpy as np
from opspec.conformance.natives import native, only_if

@native("pick", "np.take")
def take(x, ids, scale=1, side="left"):
    only_if(CONDITION)
    return np.take(x, ids)
"""


def test_the_audit_keeps_to_what_implements_declares(scratch, opspec):
    scratch.write("PACKAGE/natives/numpy.py", DECLARED)
    assert "a misfit is not audited" in opspec("audit", "--json", "audit.json").err
    (finding,) = json.loads((scratch.root / "audit.json").read_text())["ops"]["pick"]
    assert finding["situation"] == "breaks id-in-range, with a negative value"
    assert [(n["name"], bool(n["script"])) for n in finding["natives"]] == [("take", True)]


def test_conform_runs_a_native_but_not_the_calls_that_it_leaves_out(scratch, opspec):
    scratch.write("own/numpy.py", GUARDED.replace("CONDITION", "scale == 1"))
    result = opspec("conform", "--impl", "own.numpy", "--json", "report.json")
    assert result.status == 0, result.out
    rows = json.loads((scratch.root / "report.json").read_text())["rows"]
    (row,) = (each for each in rows if each["backend"] == "numpy")
    assert row["passed"]
    assert list(row["not_run"]) == ["the function leaves the call out by only_if"]


@pytest.mark.parametrize("condition", ["False", "not ids.size and not x.size"])
def test_a_function_that_leaves_out_every_call_with_values_fails(scratch, opspec, condition):
    scratch.write("mine.py", GUARDED.replace("CONDITION", condition))
    result = opspec("conform", "--impl", "mine", "--backend", "numpy")
    assert result.status == 1
    assert "no result was judged" in result.out


def test_the_audit_names_a_function_that_takes_no_call(scratch, opspec):
    scratch.write("PACKAGE/natives/numpy.py", GUARDED.replace("CONDITION", "False"))
    assert "np.take is not audited: it takes none" in opspec("audit").err


def test_a_function_with_both_marks_has_one_declaration():
    @native("pick", "np.take")
    @implements("pick", "numpy", finite=True)
    def take(x, ids): ...

    (found,) = declarations_of(take, "mine:take")
    assert (found.backend, found.title, found.finite) == ("numpy", "np.take", True)


def test_a_real_library_gets_its_level_its_conventions_and_its_faults(no_project, opspec):
    result = opspec("audit", "--op=softmax", "--op=swiglu", "--backend=numpy")
    rows = [line.split(None, 1) for line in result.out.splitlines()]
    assert ["softmax", "storage, 1 fault"] in rows
    assert ["swiglu", "float32"] in rows
    assert "convention: By default it takes all the axes at once." in result.out
    assert "scipy.special.softmax(np.zeros((8192, 2), np.float16), axis=0)" in result.out


def test_each_fault_has_a_script_that_does_without_opspec():
    folder = Path(libraries.__file__).parent
    declared = "".join(path.read_text() for path in folder.glob("*.py"))
    scripts = {path.stem: path.read_text() for path in folder.glob("faults/*.py")}
    assert set(re.findall(r'fault\(\s*"(\w+)"', declared)) == set(scripts)
    assert not any("opspec" in script for script in scripts.values())


TABLE = """
import numpy as np
from opspec.conformance.natives import differs, table

OPS = table(pick=(lambda x, ids, **attrs: np.take(x, ids), "It has no scale.", differs("It wraps.")))
"""


def test_a_table_in_a_package_of_families_is_audited_and_shown_as_a_function(scratch, opspec):
    scratch.write("PACKAGE/natives/numpy/__init__.py", "")
    scratch.write("PACKAGE/natives/numpy/demo.py", TABLE)
    assert opspec("audit", "--json", "audit.json").status == 0
    (call,) = json.loads((scratch.root / "audit.json").read_text())["calls"]["pick"]
    assert (call["name"], call["notes"]) == ("np.take", ["It has no scale.", "It wraps."])
    assert call["source"].endswith("def pick(x, ids, **attrs):\n    return np.take(x, ids)")
    done = opspec("conform", "--profile=smoke", f"--impl={scratch.package}.natives.numpy")
    assert done.status == 1 and "FAIL pick" in done.out
