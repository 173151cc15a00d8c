"""An existing function as an op's reference."""

import numpy as np
import pytest

from opspec._site.op_page import definition
from opspec.codegen.project import find_project
from opspec.conformance.case import Case
from opspec.conformance.contract import Contract
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.reference import BrokenReference, Reference
from opspec.conformance.running.cache.dependencies import Dependencies
from opspec.conformance.running.session.selection import Selection

FILE = "specs/named/all.yaml"
SPECS = """\
format: 1
summary: Some op.
types: {T: [float32]}
inputs:
  x: {dtype: T, shape: [rows, columns], doc: The values.}
outputs:
  y: {dtype: T, shape: [rows, columns], accuracy: derived, doc: The result.}
ops:
  erf: {reference: "scipy.special:erf", gradient: [x]}
  own: {reference: "PACKAGE.mine:ramp"}
  softmax:
    reference: scipy.special:softmax
    attrs: {axis: {type: int, default: 1, choices: [0, 1], doc: The axis.}}
  power:
    reference: numpy:power
    attrs: {exponent: {type: int, default: 2, doc: The power.}}
  invert: {reference: "numpy:invert", types: {T: [bool, uint8]}, outputs: {y: {accuracy: exact}}}
  total:
    reference: numpy:sum
    attrs:
      keepdims: {type: bool, default: true, doc: Keep them.}
      axis: {type: axes, of: x, default: null, doc: The axes.}
    outputs: {y: {shape: [1 if 0 in axis else rows, 1 if 1 in axis else columns]}}
"""
OWN = """\
import numpy as np

def ramp(columns, x):
    y = np.zeros(x.shape)
    y[:] = x * np.arange(columns)
    return y
"""
KERNELS = """\
import numpy as np
import scipy.special

def erf(x):
    return scipy.special.erf(x)

def own(x):
    return x * np.arange(x.shape[1], dtype=x.dtype)

def softmax(x, axis):
    return scipy.special.softmax(x, axis) * np.float32(1.001)
"""
X = np.float32([[1, 2], [3, 4]])


@pytest.fixture
def named(scratch):
    scratch.write(FILE, SPECS.replace("PACKAGE", scratch.package))
    scratch.write("PACKAGE/mine.py", OWN)
    return scratch


def contract(name):
    project = find_project()
    return Contract(project.ops[name], project.references)


def result(name, **arguments):
    own = contract(name)
    return Expectation(Case(own.op, arguments), Reference(own), False).results[0].tolist()


def test_inputs_go_by_position_and_attributes_by_keyword_or_as_operands(named):
    assert result("total", x=X, axis=-1) == [[3], [7]]
    assert result("total", x=X) == [[10]]
    assert result("power", x=X, exponent=3) == [[1, 8], [27, 64]]
    assert result("invert", x=X > 1) == [[True, False], [False, False]]
    assert result("own", x=X) == [[0, 2], [0, 4]]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("numpy:powr", "numpy has no function powr; did you mean 'power'"),
        ("numpy:pi", "numpy has no function pi"),
        ("numpie:power", "names the reference numpie:power, but opspec cannot import numpie"),
        ("numpy:sqrt", r"cannot be called with \(x, exponent=exponent\)"),
    ],
)
def test_a_wrong_function_is_named_with_the_cause(named, path, message):
    named.replace(FILE, "numpy:power", path)
    with pytest.raises(BrokenReference, match=message):
        result("power", x=X)


def test_derived_bounds_pass_right_kernels_and_fail_a_wrong_one(named, opspec):
    named.write("PACKAGE/kernels/numpy/named.py", KERNELS)
    opspec("generate")
    run = opspec("conform", "--profile", "smoke", "--op", "erf", "--op", "own")
    assert run.status == 0, run.out + run.err
    run = opspec("conform", "--profile", "smoke", "--op", "softmax")
    assert (run.status, "times the bound" in run.out) == (1, True), run.out


def test_commands_on_specs_run_no_reference_and_write_none(named, opspec):
    named.write("PACKAGE/mine.py", f"open('ran', 'w')\n{OWN}")
    assert [opspec(command).status for command in ("check", "generate", "scaffold")] == [0, 0, 0]
    project = find_project()
    assert definition(project, project.ops["own"]).startswith("def ramp")
    assert not (named.root / "ran").exists()
    assert not (named.root / named.package / "references/named.py").exists()


def test_the_cache_key_follows_the_function_and_not_the_siblings(named):
    def key():
        return Dependencies().key(contract("own"), Selection())

    named.replace(FILE, ':ramp"', ':ramp", examples: [{given: {x: [[1]]}, gives: {y: [[0]]}}]')
    first = key()
    named.replace(FILE, "  own:", "  more: {}\n  own:")
    assert key() == first
    named.replace("PACKAGE/mine.py", "x * np", "x + np")
    assert key() != first
