"""What the elementwise ops of several operands mean, where the suite cannot know it."""

import ml_dtypes
import numpy as np
import pytest

import opspec.numpy as ops
from opspec import errors

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, ml_dtypes.bfloat16])
def test_a_python_number_takes_the_other_operands_dtype(dtype):
    x = np.array([1, 4], dtype)
    results = ops.subtract(9, x), ops.pow(x, 2), ops.clip(x, 2, 3), ops.where([True, False], 7, x)
    assert [y.tolist() for y in results] == [[8, 5], [1, 16], [2, 3], [7, 4]]
    assert {y.dtype for y in results} == {x.dtype}


@pytest.mark.parametrize("other", [np.ones(2, np.int64), 0.5, 300])
def test_nothing_is_promoted(other):
    with pytest.raises(errors.DTypeError, match="x2 has dtype"):
        ops.add(np.ones(2, np.int8), other)


def test_integers_are_not_divided_into_floats():
    with pytest.raises(errors.DTypeError):
        ops.divide(np.arange(3), 2)


def test_integer_division_never_raises():
    lowest = np.array([np.iinfo(np.int32).min] * 2, np.int32)
    assert ops.floor_divide(lowest, [-1, 0])[0] == lowest[0]
    assert ops.remainder(lowest, [-1, 0])[0] == 0


def test_integer_powers_wrap_and_negative_ones_truncate():
    assert ops.pow(np.uint8([3, 2]), 200).tolist() == [3**200 % 256, 0]
    assert ops.pow([1, -1, -1, 0, 5], [-7, -7, -8, -1, -1]).tolist() == [1, -1, 1, 0, 0]


def test_a_power_of_one_half_is_no_square_root():
    y = ops.pow(np.array([-np.inf, -0.0, 4.0]), 0.5)
    assert y.tolist() == [np.inf, 0, 2]
    assert not np.signbit(y).any()


@pytest.mark.parametrize("dtype", [np.int32, np.float32, ml_dtypes.bfloat16])
def test_clip_without_bounds_is_a_copy(dtype):
    x = np.arange(3).astype(dtype)
    assert np.array_equal(y := ops.clip(x), x)
    assert not np.shares_memory(x, y)
