"""The conventions of convolution and pooling."""

import numpy as np
import pytest
import scipy.signal

import opspec.numpy as ops
from opspec import errors

RNG = np.random.default_rng(0)


def test_conv_is_a_cross_correlation_without_padding():
    x, filters = RNG.normal(size=(1, 3, 6, 7)), RNG.normal(size=(1, 3, 2, 3))
    assert np.allclose(ops.conv(x, filters), scipy.signal.correlate(x, filters, "valid"))


def test_a_list_of_numbers_pads_each_axis_on_both_sides():
    assert ops.conv(np.ones((1, 1, 3, 3)), np.ones((1, 1, 1, 1)), padding=(1, 2)).shape[2:] == (
        5,
        7,
    )


def test_conv_transpose_is_the_adjoint_of_conv_with_the_same_filters():
    options = {"strides": (2, 3), "padding": [[1, 0], [2, 1]], "dilations": (2, 1), "groups": 2}
    x, filters = RNG.normal(size=(2, 4, 9, 8)), RNG.normal(size=(6, 2, 3, 3))
    y = ops.conv(x, filters, **options)
    cotangent = RNG.normal(size=y.shape)
    back = ops.conv_transpose(cotangent, filters, output_padding=(1, 2), **options)
    assert np.vdot(y, cotangent) == pytest.approx(np.vdot(x, back))


def test_without_channels_a_convolution_gives_its_bias():
    y = ops.conv(np.ones((1, 0, 3)), np.ones((2, 0, 2)), np.array([5.0, 7.0]))
    assert y.tolist() == [[[5, 5], [7, 7]]]


@pytest.mark.parametrize("pool", [ops.max_pool, ops.avg_pool])
def test_a_window_of_one_gives_a_copy(pool):
    x = RNG.normal(size=(1, 2, 3))
    y = pool(x, 1)
    assert np.array_equal(x, y)
    assert not np.shares_memory(x, y)


def test_by_default_windows_lie_side_by_side_and_the_padding_does_not_count():
    assert ops.avg_pool(np.ones((1, 1, 4)), 2, padding=1).tolist() == [[[1, 1, 1]]]


def test_only_ceil_mode_takes_a_window_that_is_longer_than_the_image():
    x = np.array([[[1.0, 3.0]]])
    assert ops.avg_pool(x, 3, ceil_mode=True).tolist() == [[[2]]]
    with pytest.raises(errors.ShapeError, match="does not fit"):
        ops.avg_pool(x, 3)
