"""What the ops of one tensor mean, beyond what their specs let the suite check."""

import ml_dtypes
import numpy as np
import pytest

import opspec.numpy as ops
from opspec import errors
from opspec.runtimes.common.unary import is_power_of_two, rounded_to_odd


def test_integers_are_not_promoted_to_floats():
    with pytest.raises(errors.DTypeError, match="int32"):
        ops.sqrt(np.array([4], np.int32))


def test_a_python_number_is_a_tensor_of_rank_zero():
    for result in (ops.sqrt(4), ops.relu(2), ops.astype(2.5, "int8")):
        assert isinstance(result, np.ndarray) and result.tolist() == 2


@pytest.mark.parametrize("op", ["abs", "relu", "floor", "ceil", "round", "trunc"])
def test_a_result_that_equals_its_input_is_no_view_of_it(op):
    x = np.array([1, 2**64 - 1], np.uint64)
    y = getattr(ops, op)(x)
    assert y.dtype == x.dtype and y.tolist() == x.tolist()
    assert not np.shares_memory(x, y)


def test_a_cast_to_the_same_dtype_is_a_copy_with_the_same_bits():
    x = np.array([-0.0, 1e-45, np.nan], np.float32)
    y = ops.astype(x, np.float32)
    assert y.tobytes() == x.tobytes()
    assert not np.shares_memory(x, y)


def test_bfloat16_is_reached_by_way_of_float32():
    assert ops.astype(np.array(257 + 2.0**-30), ml_dtypes.bfloat16) == 256


def test_a_complex_number_becomes_a_bool_but_no_real_number():
    x = np.array([1j, 0], np.complex64)
    assert ops.astype(x, "bool").tolist() == [True, False]
    with pytest.raises(errors.DTypeError, match="imaginary part"):
        ops.astype(x, "float32")


def test_rounding_to_odd_first_makes_two_roundings_give_what_one_does():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(float)
    ties = (halves[1:] + halves[:-1]) / 2
    x = np.concatenate([ties, np.nextafter(ties, 0), -np.nextafter(ties, np.inf), [np.inf, -0.0]])
    odd = rounded_to_odd(x.view(np.int64)).view(float)
    once = x.astype(np.float16).tobytes()
    assert odd.astype(np.float32).astype(np.float16).tobytes() == once
    assert x.astype(np.float32).astype(np.float16).tobytes() != once


def test_powers_of_two_are_told_by_their_bits():
    x = np.array([0.25, 1, 3, 8.000001], np.float32)
    assert is_power_of_two(x.view(np.int32), 23).tolist() == [True, True, False, False]
