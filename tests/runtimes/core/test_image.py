"""What the suite cannot know of the image ops: their conventions, and sizes that it never draws."""

import numpy as np
import pytest

import opspec.numpy as ops
from opspec.errors import DTypeError, InvalidArgumentError
from opspec.runtimes.portable import image


def ramp(length):
    return np.arange(length, dtype=np.float64)[None, None]


def test_resize_is_linear_from_half_pixel_centres_by_default():
    assert ops.resize(ramp(4), 2).tolist() == [[[0.5, 2.5]]]


def test_one_size_stands_for_every_spatial_axis():
    assert ops.resize(np.ones((2, 3, 1, 2, 5)), 4).shape == (2, 3, 4, 4, 4)


def test_aligned_corners_with_a_size_of_one_give_the_first_element():
    assert ops.resize(ramp(5) + 7, 1, align_corners=True).tolist() == [[[7]]]


@pytest.mark.parametrize("method", ["linear", "nearest"])
def test_resizing_to_the_same_size_copies(method):
    x = np.array([[[1, np.inf, 3]]])
    y = ops.resize(x, 3, method)
    assert np.array_equal(x, y)
    assert not np.shares_memory(x, y)


def test_nearest_rounds_its_quotient_in_float32_as_pytorch_does():
    assert 23 * 14 // 46 == 7
    assert ops.resize(ramp(14), 46, "nearest")[0, 0, 23] == 6


def test_nearest_keeps_labels_that_no_float_holds():
    labels = np.array([[[2**62 + 1, -3]]])
    assert ops.resize(labels, 4, "nearest").tolist() == [[[2**62 + 1, 2**62 + 1, -3, -3]]]


def test_linear_refuses_integers_and_nearest_refuses_aligned_corners():
    with pytest.raises(DTypeError, match="use 'nearest'"):
        ops.resize(np.ones((1, 1, 2), np.uint8), 4)
    with pytest.raises(InvalidArgumentError, match="only to the method 'linear'"):
        ops.resize(ramp(2), 4, "nearest", align_corners=True)


def test_places_are_exact_where_their_numerators_overflow_32_bits():
    n, m = 160_000, 441_001
    places = np.clip((np.arange(m) + 0.5) * n / m - 0.5, 0, n - 1)
    np.testing.assert_allclose(
        image.resize(np, ramp(n), (m,), "linear", False)[0, 0], places, 1e-12
    )


def test_batch_norm_with_the_batchs_own_statistics_standardizes_it():
    x = np.random.default_rng(0).normal(3, 2, (8, 2, 5))
    y = ops.batch_norm(x, np.ones(2), np.zeros(2), x.mean((0, 2)), x.var((0, 2)))
    np.testing.assert_allclose(y.mean((0, 2)), 0, atol=1e-12)
    np.testing.assert_allclose(y.var((0, 2)), 1 / (1 + 1e-5 / x.var((0, 2))))


def test_group_norm_with_one_group_is_a_layer_norm_of_the_channels():
    x, scale, bias = (np.random.default_rng(0).normal(size=s) for s in ((3, 6), 6, 6))
    np.testing.assert_allclose(ops.group_norm(x, scale, bias, 1), ops.layer_norm(x, scale, bias))


def test_group_norm_loses_no_digits_to_a_common_offset():
    x, ones = np.float32([[1, 3]]) + 2**20, np.ones(2, np.float32)
    assert ops.group_norm(x, ones, ones, 1, epsilon=0.0).tolist() == [[0, 2]]
