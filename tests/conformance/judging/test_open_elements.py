"""`unspecified_where` and `zero_sign` free what they name, and nothing else."""

import numpy as np
import pytest

from opspec.codegen.project import find_project
from opspec.conformance.accuracy.allowances import NO_ALLOWANCES
from opspec.conformance.case import Case
from opspec.conformance.contract import Contract
from opspec.conformance.expected.expectation import Expectation
from opspec.conformance.expected.finite_differences import FiniteDifferences
from opspec.conformance.expected.reference import BrokenReference, Reference
from opspec.conformance.judging.gradients import judge_gradients
from opspec.conformance.judging.outcome import PASSED
from opspec.conformance.judging.values import judge_values

SPEC = """\
format: 1
op: pick
summary: Combine two tensors.
types:
  T: [float32, int32]
inputs:
  x: {dtype: T, shape: [n], doc: The first.}
  y: {dtype: T, shape: [n], doc: The second.}
outputs:
  z: {dtype: T, shape: [n], doc: The result., KEYS}
"""
CAST = """\
format: 1
op: pick
summary: Convert.
types:
  T: [float32, float64, int64]
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
attrs:
  to: {type: dtype, choices: [uint8, int32, int64, float32], doc: The new dtype.}
outputs:
  z:
    dtype: to
    shape: [dims...]
    accuracy: rounded
    unspecified_where: T in floating and to in integer and not fits(x, to)
    doc: The result.
examples:
  - given: {x: [1.5, -7.0], to: uint8}
    gives: {z: {dtype: uint8, data: [1, 99]}}
"""


def define(scratch, keys, body):
    scratch.write("specs/demo/pick.yaml", SPEC.replace("KEYS", keys))
    source = f"import numpy as np\n\ndef pick(x, y):\n    return {body}\n"
    scratch.write("PACKAGE/references/demo.py", source)
    scratch.write("PACKAGE/kernels/numpy/demo.py", source)


def expect(scratch, **arguments):
    project = find_project(scratch.root)
    op = project.ops["pick"]
    return Expectation(Case(op, arguments), Reference(Contract(op, project.references)), False)


def judged(expectation, values):
    found = np.array(values, expectation.outputs[0].dtype)
    return judge_values(expectation, [found], NO_ALLOWANCES)


@pytest.mark.parametrize("accuracy", ["exact", "rounded", "derived", "{ulps: 2}", "{terms: 2}"])
def test_only_the_unspecified_elements_may_be_anything(scratch, accuracy):
    define(scratch, f"accuracy: {accuracy}, unspecified_where: y < 0", "x / y")
    case = expect(scratch, x=np.float32([1, 2, 3]), y=np.float32([2, -1, 4]))
    for anything in (np.nan, -np.inf, 7):
        assert judged(case, [0.5, anything, 0.75]) == PASSED
    assert judged(case, [0.5, 7, 0.76]).mismatch.message.startswith("z[2] is 0.76")


def test_a_reference_may_divide_integers_by_zero(scratch):
    define(scratch, "accuracy: exact, unspecified_where: y == 0", "x // y")
    case = expect(scratch, x=np.int32([7, 7]), y=np.int32([0, 2]))
    assert judged(case, [-1, 3]) == PASSED and judged(case, [0, 4]).mismatch
    assert case.as_recorded().outputs["z"].tolist() == [0, 3]


def test_a_case_that_is_nearly_all_unspecified_is_unchecked_but_can_fail(scratch):
    define(scratch, "accuracy: exact, unspecified_where: y == 0", "x + y")
    x = np.ones(20, np.int32)
    assert "unspecified" in judged(expect(scratch, x=x, y=0 * x), x).unchecked
    case = expect(scratch, x=x, y=np.eye(20, dtype=np.int32)[0])
    assert "unspecified" in judged(case, 2 * x).unchecked and judged(case, x).mismatch


@pytest.mark.parametrize("condition", ["y != 0", "T in integer and y == y"])
def test_a_condition_that_hides_nearly_everything_fails(scratch, opspec, condition):
    define(scratch, f"accuracy: rounded, unspecified_where: {condition}", "x + y")
    opspec("generate")
    result = opspec("conform", "--profile", "smoke")
    assert result.status == 1 and "hides nearly all of z" in result.out


def test_a_condition_of_another_shape_is_a_fault_of_the_spec(scratch):
    define(scratch, "accuracy: exact, unspecified_where: y == 0", "x[:2]")
    scratch.edit_spec("z: {dtype: T, shape: [n]", "z: {dtype: T, shape: [2]")
    with pytest.raises(BrokenReference, match=r"shape \(3,\), which does not broadcast"):
        judged(expect(scratch, x=np.int32([1, 2, 3]), y=np.int32([1, 2, 3])), [1, 2])


@pytest.mark.parametrize("accuracy", ["rounded", "derived"])
def test_no_gradient_flows_from_an_unspecified_element(scratch, accuracy):
    define(scratch, f"accuracy: {accuracy}, unspecified_where: y < 0", "x * np.sqrt(y)")
    scratch.edit_spec("outputs:", "gradient: [x]\noutputs:")
    case = FiniteDifferences(expect(scratch, x=np.float32([1, 2, 3]), y=np.float32([4, -1, 9])))
    right = case.cotangents[0] * np.float32([2, 1000, 3])
    assert judge_gradients(case, [right]) == PASSED
    assert judge_gradients(case, [right * np.float32([1, 1, 2])]).mismatch
    assert judge_gradients(case, [right * np.float32([1, np.nan, 1])]).unchecked


def test_a_cast_is_open_only_out_of_range(scratch, opspec):
    scratch.write("specs/demo/pick.yaml", CAST)
    scratch.write("PACKAGE/references/demo.py", "def pick(x, to):\n    return x.astype(to)\n")
    kernel = """\
    import numpy as np

    def pick(x, to):
        if x.dtype.kind != "f" or "int" not in to:
            return x.astype(to)
        fits = (x >= np.iinfo(to).min) & (x < float(np.iinfo(to).max + 1))
        return np.where(fits, x, 42).astype(to)
    """
    scratch.write("PACKAGE/kernels/numpy/demo.py", kernel)
    opspec("generate")
    result = opspec("conform", "--profile", "smoke")
    assert result.status == 0, result.out + result.err
    case = expect(scratch, x=np.float64([2.0**63, -(2.0**63), np.nan, 2.5]), to="int64")
    assert case.outputs[0].unspecified.tolist() == [True, False, True, False]
    assert judged(case, [5, -(2**63), 5, 3]).mismatch


@pytest.mark.parametrize("accuracy", ["exact", "derived, exact_if: T == float32"])
@pytest.mark.parametrize("sign", ["any", "same"])
def test_zero_sign_frees_the_sign_of_zero_alone(scratch, accuracy, sign):
    define(scratch, f"accuracy: {accuracy}, zero_sign: {sign}", "np.maximum(x, y)")
    case = expect(scratch, x=np.float32([0, 1e-40, 1]), y=np.float32([-1, 0, 0]))
    assert (judged(case, [-0.0, 1e-40, 1]) == PASSED) == (sign == "any")
    assert judged(case, [0, 0, 1]).mismatch and judged(case, [0, 1e-40, 1 + 2e-7]).mismatch
