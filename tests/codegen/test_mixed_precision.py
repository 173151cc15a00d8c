"""`may_be_float32` and `autocast` in a user's own spec."""

import importlib

import numpy as np
import pytest

from opspec import errors

SPEC = """
format: 1
op: pick
summary: Scale values.
types:
  T: floating
inputs:
  x: {dtype: T, shape: [rows], doc: The values.}
  scale: {dtype: T, may_be_float32: true, shape: [rows], doc: The factors.}
outputs:
  y: {dtype: T, shape: [rows], accuracy: derived, doc: The products.}
autocast: first
"""


@pytest.fixture
def project(scratch):
    scratch.write("specs/demo/pick.yaml", SPEC)
    scratch.write("PACKAGE/references/demo.py", "def pick(x, scale):\n    return x * scale\n")
    kernel = "def pick(x, scale):\n    return (x * scale).astype(x.dtype)\n"
    scratch.write("PACKAGE/kernels/numpy/demo.py", kernel)
    return scratch


def test_only_half_precision_may_have_float32_beside_it(project, opspec):
    assert opspec("generate").status == 0
    pick = importlib.import_module(f"{project.package}.numpy").pick
    for scale in (np.ones(2, np.float16), np.ones(2, np.float32), [1.0, 1.0]):
        assert pick(np.ones(2, np.float16), scale).dtype == np.float16
    for pair in (("float64", "float32"), ("float32", "float16"), ("float16", "float64")):
        with pytest.raises(errors.DTypeError, match="scale-same-dtype"):
            pick(*(np.ones(2, dtype) for dtype in pair))


def test_the_suite_fails_a_kernel_that_rounds_the_float32_input_unless_that_is_ruled_out(
    project, opspec
):
    opspec("generate")
    assert opspec("conform").status == 0
    project.edit_kernel("x * scale", "x * scale.astype(x.dtype)")
    assert opspec("conform").status == 1
    assert opspec("conform", "--where=dtype(scale) == T").status == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x: {dtype: T,", "x: {dtype: T, may_be_float32: true,", "an earlier required input"),
        ("scale: {dtype: T,", "scale: {dtype: floating,", "a type variable"),
        ("T: floating", "T: [float32, float64]", "allows half precision"),
        ("autocast: first", "autocast: lowest", "did you mean 'lower'"),
    ],
)
def test_a_mistake_is_named(project, opspec, old, new, message):
    project.edit_spec(old, new)
    result = opspec("check")
    assert result.status == 1 and message in result.out + result.err
