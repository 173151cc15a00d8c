import numpy as np
import pytest

from opspec.conformance.accuracy.bounds import Within
from opspec.conformance.expected.outputs import ExpectedOutput, error_bound
from opspec.conformance.judging.comparison import compare

nan, inf = np.nan, np.inf


@pytest.mark.parametrize(
    ("found", "wanted", "dtype", "terms", "agrees"),
    [
        (-0.0, 0.0, "float32", None, False),
        (-0.0, 0.0, "float32", 0, True),
        (-nan, nan, "float32", None, True),
        (nan, 1.0, "float32", 5, False),
        (1.0, nan, "float32", 5, False),
        (3e38, inf, "float32", 5, False),
        (inf, 70000.0, "float16", 5, True),
        (0.0, 1e-40, "float32", None, False),
        (0.0, 1e-40, "float32", 0, True),
        (1 + 2**-23, 1.0, "float32", 0, False),
        (1 + 2**-23, 1.0, "float32", 2, True),
        (1 + 2**-20, 1.0, "float32", 2, False),
        (256, 1000.0, "bfloat16", 1000, False),
        (1004, 1000.0, "bfloat16", 1000, False),
        (1000, 1001.0, "bfloat16", 1000, True),
        (complex(nan, 1), complex(nan, 2), "complex64", 3, False),
        (2**53, 2**53 + 1, "int64", None, False),
        (-128, 128, "int8", None, True),
    ],
)
def test_values_compare_by_the_declared_accuracy(found, wanted, dtype, terms, agrees):
    values = np.array([wanted], object if "int" in dtype else None)
    expected = ExpectedOutput("y", dtype, (1,), values, terms)
    bound = Within(values, error_bound(expected, values))
    assert (compare(np.array([found], dtype), expected, lambda: bound).mismatch is None) == agrees
