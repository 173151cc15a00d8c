"""A check that no kernel could fail, fails, and says what to change."""

import subprocess
import sys

import pytest

NOTHING_ADMITTED = """
import numpy as np
from opspec.testing import implements

@implements("rms_norm", "numpy", where=["features % 128 == 0", "features < 128"])
def rms_norm(x, scale, epsilon):
    return np.full_like(x, 777)
"""
PICK = """
import numpy as np
from opspec.testing import implements

@implements("pick", "numpy", where=WHERE)
def pick(x, ids, scale):
    return np.full(ids.shape, 777, x.dtype)
"""


def test_a_declaration_that_admits_only_empty_tensors_fails(no_project, opspec):
    (no_project / "mine.py").write_text(NOTHING_ADMITTED)
    result = opspec("conform", "--impl", "mine")
    assert result.status == 1
    assert "has an empty input or result" in result.out and "change the conditions" in result.out


@pytest.mark.parametrize("where", ["rows == 0", "size(ids) < 1"])
def test_it_fails_under_pytest_too(scratch, where):
    scratch.write("mine.py", PICK.replace("WHERE", repr(where)))
    command = [sys.executable, "-m", "pytest", "-q", "--opspec-impl", "mine", "-k", "can-fail"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "has an empty input or result" in done.stdout


def test_so_do_conditions_on_the_command_line_that_do_not_ask_for_a_size_of_0(scratch, opspec):
    opspec("generate")
    result = opspec("conform", "--where", "rows % 128 == 0", "--where", "rows < 128")
    assert result.status == 1 and "has an empty input or result" in result.out


def test_a_function_fails_if_none_of_its_results_was_judged(scratch, opspec):
    scratch.edit_spec("accuracy: rounded", "accuracy: opaque")
    scratch.write("mine.py", PICK.replace("WHERE", "()"))
    result = opspec("conform", "--impl", "mine")
    assert result.status == 1 and "no result was judged" in result.out


def test_a_function_that_gets_no_call_fails_beside_one_that_passes(scratch, opspec):
    scratch.replace("pyproject.toml", '"numpy"', '"numpy", "jax"')
    scratch.edit_spec("examples:", "gradient: [x]\nexamples:")
    right = PICK.replace("WHERE", "()").replace(
        "np.full(ids.shape, 777, x.dtype)", "x[ids] * x.dtype.type(scale)"
    )
    idle = "@implements('pick', 'jax', where='T == int32', modes='grad')\ndef idle(x, ids): ..."
    scratch.write("mine.py", right + idle)
    result = opspec("conform", "--impl", "mine")
    assert result.status == 1 and "its modes take none of the calls" in result.out
