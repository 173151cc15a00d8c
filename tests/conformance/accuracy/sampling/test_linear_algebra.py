"""Right float32 algorithms pass where their errors are far above the result's own rounding."""

import numpy as np
import pytest
import scipy.fft
import scipy.linalg

from opspec.testing import assert_accurate


def scaled(function):
    return lambda *arrays: function(*arrays) * np.float32(1.001)


def by_lu(a, b):
    return scipy.linalg.lu_solve(scipy.linalg.lu_factor(a), b)


def solve(a, b):
    return np.linalg.solve(a, b)


def rfft(x):
    return np.fft.rfft(x)


def test_elimination_may_grow_the_elements_of_an_orthogonal_matrix():
    rng = np.random.default_rng(0)
    a = np.linalg.qr(rng.standard_normal((320, 320)))[0].astype("float32")
    b = rng.standard_normal((320, 4)).astype("float32")
    assert_accurate(by_lu, solve, a, b)
    with pytest.raises(AssertionError, match="times the bound"):
        assert_accurate(scaled(by_lu), solve, a, b)


def test_the_rounding_of_a_peak_may_turn_up_in_another_bin():
    x = np.random.default_rng(0).uniform(0.5, 1.5, (4, 69155)).astype("float32")
    assert_accurate(scipy.fft.rfft, rfft, x)
    with pytest.raises(AssertionError, match="times the bound"):
        assert_accurate(scaled(scipy.fft.rfft), rfft, x)
