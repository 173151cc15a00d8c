"""An input that is written in place is checked as an output, and specs say so clearly or not at all."""

import importlib

import numpy as np
import pytest

from opspec import errors

SPEC = """\
format: 1
op: pick
summary: Add to two tensors, and exchange them.
inputs:
  a: {dtype: float32, shape: [n], doc: The first.}
  b: {dtype: float32, shape: [n], doc: The second.}
attrs:
  step: {type: int, default: 0, min: 0, max: 1, doc: What to add.}
outputs:
  new_a: {in_place: a, accuracy: rounded, doc: What b held.}
  new_b: {in_place: b, accuracy: rounded, doc: What a held.}
  old: {dtype: float32, shape: [n], accuracy: exact, doc: What a held.}
"""


def define(scratch, opspec, kernel, reference="b, a, a"):
    scratch.write("specs/demo/pick.yaml", SPEC)
    head = "import numpy as np\n\ndef pick(a, b, step):\n    return "
    scratch.write("PACKAGE/references/demo.py", head + reference)
    scratch.write("PACKAGE/kernels/numpy/demo.py", head + kernel)
    assert opspec("generate").status == 0
    return importlib.import_module(f"{scratch.package}.numpy").pick


def test_no_store_changes_a_result_that_is_a_view_of_an_input(scratch, opspec):
    pick, a, b = define(scratch, opspec, "b[:], a, a"), np.float32([1, 2]), np.float32([3, 4])
    assert [each.tolist() for each in pick(a, b)] == [[3, 4], [1, 2], [1, 2]]
    assert (a.tolist(), b.tolist()) == ([3, 4], [1, 2])


@pytest.mark.parametrize("kernel", ["b, a[:1], a", "b, np.float64(a), a", "b, None, a", "None"])
def test_a_wrong_result_is_not_cast_or_broadcast_into_an_input(scratch, opspec, kernel):
    pick, a, b = define(scratch, opspec, kernel), np.float32([1, 2]), np.float32([3, 4])
    with pytest.raises(errors.FailedPreconditionError, match="the kernel must return"):
        pick(a, b)
    assert (a.tolist(), b.tolist()) == ([1, 2], [3, 4])


@pytest.mark.parametrize(("reference", "status"), [("a, b, a", 1), ("a + 0 * step, b, a", 0)])
def test_an_element_keeps_its_bits_only_if_the_reference_computes_nothing(
    scratch, opspec, reference, status
):
    define(scratch, opspec, "np.where(a == 0, -a, a), b, a", reference)
    result = opspec("conform", "--profile", "smoke")
    assert result.status == status, result.out
    assert ("the op leaves its bits untouched" in result.out) == bool(status)


def test_a_refused_call_must_write_nothing(scratch, opspec):
    define(scratch, opspec, "b, a, a")
    spoiled = "if a.shape != b.shape and a.flags.writeable: a[...] = 7\n        _given ="
    scratch.replace("PACKAGE/numpy/_demo.py", "_given =", spoiled)
    result = opspec("conform", "--profile", "smoke")
    assert result.status == 1 and "the call was refused, but wrote a" in result.out, result


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("outputs:", "gradient: [a]\noutputs:", "writes in place has no gradient"),
        ("doc: The first.", "sharded: true, doc: The first.", "cannot be 'sharded'"),
        ("exact", "{property: p}, unspecified_where: a == 0", "a property judges the whole"),
    ],
)
def test_check_refuses_what_cannot_work(scratch, opspec, old, new, message):
    scratch.write("specs/demo/pick.yaml", SPEC.replace(old, new))
    result = opspec("check")
    assert result.status and message in result.out + result.err
