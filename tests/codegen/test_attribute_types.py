"""Bindings, shape functions and the interpreter agree on each type of attribute, and on the newer expressions."""

import importlib
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from opspec import errors
from opspec.codegen.project import find_project
from opspec.conformance.expected.interpreter import Evaluator, interpret

SPEC = """\
format: 1
op: pick
summary: Takes every type of attribute.
types:
  T: [float16, float32, int8, bool]
inputs:
  x: {dtype: T, shape: [dims...], doc: A tensor.}
attrs:
  axis: {type: axis, of: x, default: -1, doc: One.}
  axes: {type: axes, of: x, default: null, doc: Several.}
  strides: {type: "int | list[int]", count: rank(x), default: 1, min: 1, doc: Steps.}
  padding: {type: "int | list[pair] | 'same'", count: rank(x), default: 0, min: 0, doc: Borders.}
  stops: {type: "list[int | None]", default: [null], max: 9, doc: Ends.}
  value: {type: scalar, dtype: T, default: 0, doc: A number.}
let:
  padded: 'dims if padding == "same" else [n + p[0] + p[1] for n, p in zip(dims, padding)]'
  ends: "[i if stop is None else stop for i, stop in enumerate(stops)]"
outputs:
  y: {dtype: int32 if T in integer else T, shape: [padded...], accuracy: exact, doc: Unused.}
errors:
  even-padding:
    for: before, after in [] if padding == "same" else padding
    require: before + after != 7
    raise: InvalidArgumentError
    message: "{before} and {after} make 7"
kernel:
  takes: [axis, axes, strides, padding, ends, value, padded]
"""
SEEN = ("axis", "axes", "strides", "padding", "ends", "value", "padded")
X = np.zeros((2, 3), np.int8)


@pytest.fixture
def built(scratch, opspec):
    scratch.write("specs/demo/pick.yaml", SPEC)
    scratch.write("PACKAGE/kernels/numpy/demo.py", "def pick(*seen):\n    return list(seen)")
    result = opspec("generate")
    assert result.status == 0, result.err
    bindings, shapes = (
        importlib.import_module(f"{scratch.package}.{name}") for name in ("numpy", "shapes")
    )
    return find_project(scratch.root).ops["pick"], bindings.pick, shapes.pick


@pytest.mark.parametrize(
    ("attrs", "name", "seen"),
    [
        ({}, "axis", 1),
        ({}, "axes", (0, 1)),
        ({"axes": -2}, "axes", (0,)),
        ({"axes": [-1, 0]}, "axes", (1, 0)),
        ({"axes": np.array([1])}, "axes", (1,)),
        ({"axes": []}, "axes", ()),
        ({"strides": 2}, "strides", (2, 2)),
        ({"padding": 1}, "padded", (4, 5)),
        ({"padding": [[0, 1], 2]}, "padding", ((0, 1), (2, 2))),
        ({"padding": np.array([[0, 1], [2, 3]])}, "padding", ((0, 1), (2, 3))),
        ({"padding": "same"}, "padded", (2, 3)),
        ({"stops": [5, None]}, "ends", (5, 1)),
        ({"value": 3.0}, "value", 3),
    ],
)
def test_a_kernel_sees_one_form_of_each_attribute(built, attrs, name, seen):
    for _ in range(2):  # The second call skips the checks.
        assert repr(built[1](X, **attrs)[SEEN.index(name)]) == repr(seen)


@pytest.mark.parametrize(
    ("attrs", "rule", "message"),
    [
        ({"axis": -3}, "axis-range", "axis is -3, which is out of range for rank 2"),
        ({"axes": [1, -1]}, "axes-distinct", "axes names the axis 1 twice"),
        ({"strides": [1]}, "strides-count", "strides has 1 items, but must have 2"),
        ({"strides": True}, "strides-type", "must be of type int | list[int], not True"),
        ({"padding": "SAME"}, "padding-type", "int | list[pair] | 'same', not 'SAME'"),
        ({"padding": [[1, 2, 3], 1]}, "padding-type", "not [[1, 2, 3], 1]"),
        (
            {"padding": [[1, -1], 1]},
            "padding-range",
            "padding[0] is (1, -1), but must be at least 0",
        ),
        ({"padding": [[3, 4], 1]}, "even-padding", "3 and 4 make 7"),
        ({"value": 128}, "value-fits", "value is 128, which int8 cannot hold"),
        ({"value": 0.5}, "value-fits", "value is 0.5"),
    ],
)
def test_a_bad_attribute_is_named(built, attrs, rule, message):
    with pytest.raises(errors.OpError, match=re.escape(message)) as raised:
        built[1](X, **attrs)
    assert raised.value.rule == rule


def test_values_that_python_holds_equal_are_checked_apart(built):
    pick, x = built[1], X.astype(np.float32)
    signs = [np.signbit(pick(x, value=zero)[5]) for zero in (0.0, -0.0, 0.0)]
    assert signs == [False, True, False]
    pick(x, strides=[1, 1])
    for equal in ([1.0, 1], [True, 1]):
        with pytest.raises(errors.InvalidArgumentError):
            pick(x, strides=equal)


def test_a_list_that_its_caller_changes_is_read_again(built):
    strides = [1, 1]
    built[1](X, strides=strides)
    strides[0] = 0
    with pytest.raises(errors.InvalidArgumentError, match="at least 1"):
        built[1](X, strides=strides)


_ITEMS = st.integers(-3, 4) | st.sampled_from([None, True, 0.1, 1e9, 300, "same", float("nan")])
_VALUES = st.recursive(_ITEMS, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=5)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=400)
@given(
    st.sampled_from(["float16", "float32", "int8", "bool"]),
    st.lists(st.integers(0, 3), max_size=3),
    st.dictionaries(st.sampled_from([*SEEN[:4], "stops", "value"]), _VALUES, max_size=2),
)
def test_bindings_do_what_the_interpreter_says(built, dtype, shape, attrs):
    op, pick, shapes = built
    x = np.zeros(shape, dtype)
    analysis = interpret(op, {"x": x, **attrs}, Evaluator())
    for function in (pick, pick, shapes):
        if analysis.broken:
            with pytest.raises(errors.OpError) as raised:
                function(x, **attrs)
            first = analysis.broken[0]
            assert (raised.value.rule, raised.value.message) == (first.rule, first.message)
        elif function is pick:
            assert repr(pick(x, **attrs)) == repr([analysis.names[name] for name in SEEN])
        else:
            result = shapes(x, **attrs)
            assert result.shape == analysis.names["padded"]
            assert result.dtype == {"int8": "int32"}.get(dtype, dtype)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("type: axis, of: x,", "type: axis,", "this type needs the key 'of'"),
        ("of: x, default: -1", "of: x, min: 0, default: -1", "an axis has no 'min'"),
        ('"int | list[int]"', '"float | list[int]"', "a union is of a list and one of its items"),
        ('"int | list[int]"', "int | None", "give it 'default: null'"),
        ("count: rank(x), default: 1", "count: len(dims), default: 1", "use rank(x)"),
        ("""'dims if padding == "same" else""", "'[] +", "'padding' may be 'same'"),
        ('\'dims if padding == "same"', '\'dims if padding == "valid"', "never 'valid'"),
        ("i if stop is None else stop", "stop + 1", "may be None"),
        ("for n, p in zip", "for n, p, q in zip", "2 value(s) a turn, for 3 names"),
        ("zip(dims, padding)]", "zip(dims, padding)] + zip(dims)", "stands in a loop"),
    ],
)
def test_a_mistake_in_a_spec_is_named(scratch, opspec, old, new, message):
    assert old in SPEC
    scratch.write("specs/demo/pick.yaml", SPEC.replace(old, new))
    result = opspec("check")
    assert result.status == 1
    assert message in result.err


def test_three_shapes_broadcast_and_a_number_takes_the_dtype_beside_it(scratch, opspec):
    scratch.write(
        "specs/demo/pick.yaml",
        """\
        format: 1
        op: pick
        summary: Three operands.
        types: {A: numeric, B: numeric}
        inputs:
          a: {dtype: A, shape: [p...], doc: One.}
          b: {dtype: B, shape: [q...], doc: Another.}
          c: {dtype: bool, shape: [r...], doc: A mask.}
        outputs:
          y: {dtype: "result_type(A, B)", shape: ["broadcast(p, q, r)..."], accuracy: exact, doc: It.}
        errors:
          broadcast: {require: "broadcastable(p, q, r)", raise: ShapeError, message: They differ.}
        """,
    )
    assert opspec("generate").status == 0
    pick = importlib.import_module(f"{scratch.package}.shapes").pick
    half, mask = np.zeros((2, 1), np.float16), np.zeros(3, bool)
    for operands in ((half, 0.5), (0.5, half), (half, 1)):
        result = pick(*operands, mask)
        assert (result.shape, result.dtype) == ((2, 3), "float16")
    assert pick(half.astype(np.int8), 1, mask).dtype == "int8"
    assert pick(half, 1j, mask).dtype == "complex64"
    with pytest.raises(errors.ShapeError, match="They differ"):
        pick(half, np.zeros((1, 2)), mask)
