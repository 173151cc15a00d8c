"""The conventions of the layout ops, and the index arithmetic that their kernels share."""

import itertools
import sys

import numpy as np
import pytest

import opspec.numpy as ops
from opspec import errors, shapes
from opspec.runtimes.common.layout import padding_sources

X = np.arange(6).reshape(2, 3)


def test_the_shape_of_a_slice_is_that_of_pythons():
    bounds = (None, -sys.maxsize, *range(-5, 6), sys.maxsize)
    for length, start, stop, step in itertools.product(
        (0, 1, 4), bounds, bounds, (-3, -1, None, 2)
    ):
        x = np.arange(length)
        expected = list(range(length))[start:stop:step]
        assert shapes.strided_slice(x, [start], [stop], [step]).shape == (len(expected),)
        assert ops.strided_slice(x, [start], [stop], [step]).tolist() == expected


def test_axes_without_a_slice_stay_whole():
    assert ops.strided_slice(X, [1], [None]).tolist() == [[3, 4, 5]]


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_a_border_of_any_width_holds_what_numpys_does(mode):
    for length, before, after in itertools.product(range(1, 5), (0, 2, 9), (0, 3, 11)):
        sources = padding_sources(np, np.arange(-before, length + after), length, mode)
        assert sources.tolist() == np.pad(np.arange(length), (before, after), mode).tolist()


def test_the_constant_of_a_border_takes_the_dtype_of_x():
    assert ops.pad(np.uint64([1]), [(1, 0)], value=2**64 - 1).tolist() == [2**64 - 1, 1]
    with pytest.raises(errors.OutOfRangeError, match="cannot hold"):
        ops.pad(np.int32([1]), [(1, 0)], value=0.5)


def test_a_border_of_no_width_still_gives_a_copy():
    assert not np.shares_memory(ops.pad(X, [(0, 0), (0, 0)]), X)


def test_what_nonzero_gives_is_an_index():
    assert X[ops.nonzero(X % 2)].tolist() == [1, 3, 5]


def test_the_default_axes():
    assert ops.concat([X, X]).shape == (4, 3)
    assert [part.shape for part in ops.split(X, [1, 1])] == [(1, 3), (1, 3)]
    assert ops.take_along_axis(X, [[2], [0]]).tolist() == [[2], [3]]
    assert ops.flip(X)[0, 0] == 5 and ops.flip(X, [])[0, 0] == 0
