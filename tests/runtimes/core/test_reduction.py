"""The defaults and conventions of the reductions and sorts, which the suite takes from their specs."""

import numpy as np
import pytest

import opspec.jax
import opspec.numpy as ops
from opspec.errors import DTypeError, InvalidArgumentError, ShapeError

MATRIX = np.array([[4, 1, 3], [2, 6, 5]], np.float32)


@pytest.mark.parametrize("op", ["sum", "prod", "mean", "max", "min", "any", "all", "var"])
def test_by_default_every_axis_is_reduced_as_in_numpy(op):
    y = getattr(ops, op)(MATRIX)
    assert isinstance(y, np.ndarray)
    np.testing.assert_allclose(y, getattr(np, op)(MATRIX), 1e-6, strict=True)


@pytest.mark.parametrize("op", ["argmax", "argmin", "cumulative_sum", "sort", "argsort"])
def test_by_default_the_last_axis_is_worked_along(op):
    assert getattr(ops, op)(MATRIX).tolist() == getattr(np, op)(MATRIX, axis=-1).tolist()


@pytest.mark.parametrize("op", ["sum", "prod", "mean", "max", "min", "logsumexp"])
def test_an_empty_list_of_axes_gives_a_copy(op):
    y = getattr(ops, op)(MATRIX, [])
    assert y.tolist() == MATRIX.tolist()
    assert not np.shares_memory(y, MATRIX)


@pytest.mark.parametrize(
    ("dtype", "total"),
    [("bool", "int32"), ("int8", "int32"), ("uint8", "uint32"), ("int32", "int32")],
)
def test_totals_have_at_least_32_bits(dtype, total):
    x = np.ones(300, dtype)
    assert ops.sum(x).dtype == ops.prod(x).dtype == ops.cumulative_sum(x).dtype == total
    assert ops.sum(x) == ops.cumulative_sum(x)[-1] == 300


def test_half_precision_is_summed_in_float32_along_any_axis():
    ones = np.ones((5000, 2), np.float16)
    assert ops.sum(ones, 0).tolist() == ops.cumulative_sum(ones, 0)[-1].tolist() == [5000, 5000]
    assert ops.mean(ones * 100) == 100


@pytest.mark.filterwarnings("error")
def test_no_elements_give_the_identity_or_nan():
    names = "sum", "prod", "any", "all", "logsumexp", "mean", "var"
    found = [float(getattr(ops, name)(np.zeros(0))) for name in names]
    np.testing.assert_array_equal(found, [0, 1, 0, 1, -np.inf, np.nan, np.nan])


@pytest.mark.parametrize("op", ["max", "min", "argmax", "argmin"])
def test_an_extreme_needs_elements_only_along_its_axis(op):
    assert getattr(ops, op)(np.zeros((0, 3)), 1).shape == (0,)
    with pytest.raises(ShapeError, match="axis 0 of x is empty"):
        getattr(ops, op)(np.zeros((0, 3)), 0)


@pytest.mark.parametrize(("correction", "expected"), [(1, 2), (1.5, 4), (-2, 0.5), (2, np.nan)])
def test_the_correction_is_any_finite_number(correction, expected):
    np.testing.assert_equal(ops.var([1.0, 3.0], None, correction), expected)


def test_what_has_no_meaning_is_refused():
    with pytest.raises(DTypeError):
        ops.mean(np.arange(3))
    with pytest.raises(InvalidArgumentError, match="correction must be finite"):
        ops.var(MATRIX, correction=np.nan)


@pytest.mark.parametrize("descending", [False, True])
def test_a_sort_keeps_the_zeros_in_their_order(descending):
    zeros = np.random.default_rng(0).choice([0.0, -0.0], 500)
    assert ops.sort(zeros, descending=descending).tobytes() == zeros.tobytes()


@pytest.mark.parametrize("op", ["max", "min"])
def test_jax_finds_a_nan_among_many_elements(op):
    x = np.ones((2, 4096), np.float32)
    x[0, 7] = np.nan
    np.testing.assert_array_equal(getattr(opspec.jax, op)(x, 1), [np.nan, 1])
