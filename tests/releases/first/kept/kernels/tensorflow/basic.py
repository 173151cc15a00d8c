"""TensorFlow kernels for the basic ops."""

from typing import Any


def scale_rows(x: Any, factors: Any) -> Any:
    return x * factors[:, None]


def split_sign(x):
    return abs(x), x < 0
