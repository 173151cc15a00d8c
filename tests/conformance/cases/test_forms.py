"""Attributes are drawn in every form and with every choice, and their rules are broken."""

import json
import math

import numpy as np
import pytest

from opspec.codegen.project import find_project
from opspec.conformance.case import Case
from opspec.conformance.cases.generator import Generator
from opspec.conformance.cases.shrinking import shrink
from opspec.conformance.cases.steering import Steering, parse_where
from opspec.conformance.cases.stored.golden import decode, encode
from opspec.conformance.expected.interpreter import Evaluator, interpret
from opspec.conformance.profiles import QUICK
from opspec.conformance.tpu.calls import plain_value

SPEC = """\
format: 1
op: pick
summary: Has attributes.
types:
  T: [int8, float16]
inputs:
  x: {dtype: T, shape: [dims...], doc: x}
outputs:
  y: {dtype: T, shape: [], accuracy: exact, doc: y}
"""
AXES = "axis: {type: axes, of: x, default: null, doc: a}"
WIDTHS = """widths: {type: "int | list[pair] | 'same'", count: rank(x), min: 0, doc: a}"""
STARTS = 'starts: {type: "list[int | None]", count: rank(x), doc: a}'
VALUE = "value: {type: scalar, dtype: T, default: 0, doc: a}"


def op_with(scratch, *attrs, rules=(), spec=SPEC):
    spec += "attrs:\n" + "".join(f"  {attr}\n" for attr in attrs) if attrs else ""
    spec += "errors:\n" if rules else ""
    for number, rule in enumerate(rules):
        spec += f'  rule-{number}: {{require: "{rule}", raise: ShapeError, message: m}}\n'
    scratch.write("specs/demo/pick.yaml", spec)
    return find_project().ops["pick"]


def drawn(op, *where):
    """Returns the valid calls that are not empty, the rules broken first, and the gaps."""
    generator = Generator(op, Evaluator(), Steering(tuple(parse_where(op, w) for w in where)), 0)
    cases = {case.signature: case for case in generator.cases(QUICK)}.values()
    broken = {case: interpret(op, case.arguments, Evaluator()).broken for case in cases}
    valid = [case.arguments for case in cases if not broken[case] and "empty" not in case.kinds]
    return valid, {each[0].rule for each in broken.values() if each}, generator.shortfall().gaps


def test_every_form_is_drawn_and_every_rule_is_broken(scratch):
    op = op_with(scratch, AXES, WIDTHS, STARTS, VALUE)
    calls, broken, gaps = drawn(op)
    assert broken == set(op.rule_errors) and not gaps
    axes = [call["axis"] for call in calls if "axis" in call]
    assert all(form in axes for form in (None, (), 0, -1))
    assert any(type(each) is tuple and each and min(each) < 0 <= max(each) for each in axes)
    widths = [call["widths"] for call in calls]
    assert "same" in widths and 1 in widths
    items = [item for each in widths if type(each) is tuple for item in each]
    assert 1 in items and any(type(item) is tuple and item[0] != item[1] for item in items)
    assert any({type(None), int} == set(map(type, call["starts"])) for call in calls)
    scalars = {(call["x"].dtype.name, call.get("value")) for call in calls}
    assert scalars >= {("int8", -128), ("int8", 127), ("float16", 65504), ("float16", -65504)}


def test_where_reads_converted_values_and_calls_keep_their_forms(scratch):
    calls, _, _ = drawn(op_with(scratch, AXES), "rank(x) == 3 and axis == [2]")
    assert {call["axis"] for call in calls} == {2, -1, (2,), (-1,)}


def test_a_choice_that_is_hard_to_reach_is_drawn_and_an_impossible_one_is_reported(scratch):
    rules = (
        "way != 'hard' or (rank(x) == 5 and dims[1] == dims[3] + 4 and dims[0] * dims[4] == 35)",
        "way != 'never' or size(x) == 0",
    )
    op = op_with(scratch, "way: {type: str, choices: [easy, hard, never], doc: a}", rules=rules)
    calls, _, gaps = drawn(op)
    assert {call["way"] for call in calls} == {"easy", "hard"}
    assert len(gaps) == 1 and "no valid call with way='never' that is not empty" in gaps[0]


def test_an_int_without_a_greatest_value_gets_large(scratch):
    step, bounded = "step: {type: int, min: 1, doc: a}", "few: {type: int, max: 9, doc: a}"
    calls, _, _ = drawn(op_with(scratch, step, bounded))
    assert max(call["step"] for call in calls) > 2**16
    assert any(2048 < call["step"] < 3000 for call in calls)


def test_each_input_broadcasts_in_each_way(scratch):
    spec = SPEC.replace("outputs:", "  z: {dtype: T, shape: [others...], doc: z}\noutputs:")
    calls, _, _ = drawn(op_with(scratch, rules=["broadcastable(dims, others)"], spec=spec))
    shapes = {(call["x"].shape, call["z"].shape) for call in calls}
    for one, other in (((), (3, 4)), ((3, 1), (1, 4)), ((2, 1, 4), (2, 3, 4))):
        assert {(one, other), (other, one)} <= shapes


def test_lists_and_scalars_shrink(scratch):
    op = op_with(scratch, WIDTHS, VALUE)
    call = {"x": np.ones((3, 4), np.int8), "widths": ((5, 2), (7, 9)), "value": 99}

    def fails(case):
        analysis = interpret(op, case.arguments, Evaluator())
        names = analysis.names
        return not analysis.broken and names["value"] and any(b for _, b in names["widths"])

    small = shrink(Case(op, call), fails, lambda: False).arguments
    assert (small["x"].shape, small["widths"], small["value"]) == ((1,), ((0, 1),), 1)


@pytest.mark.parametrize("value", [((1, 2), 3), (None, -1), (), None, "same", -math.inf, 2**64 - 1])
def test_a_golden_file_keeps_each_form(value):
    assert decode(json.loads(json.dumps(encode(value), allow_nan=False))) == value


def test_an_argument_on_the_command_line_may_nest_lists_and_none():
    assert plain_value("[[1, 2], None, null]") == ((1, 2), None, None)


def test_a_binding_takes_every_form_as_the_interpreter_does(scratch, opspec):
    op_with(scratch, AXES, WIDTHS, STARTS, VALUE)
    function = """
    import numpy as np

    def pick(x, axis, widths, starts, value):
        digest = sum(repr((axis, widths, starts)).encode()) % 100
        return np.array(value if x.ndim % 2 else digest, x.dtype)
    """
    scratch.write("PACKAGE/references/demo.py", function)
    scratch.write("PACKAGE/kernels/numpy/demo.py", function)
    opspec("generate")
    result = opspec("conform")
    assert result.status == 0, result.out
