"""What the basic ops mean, in plain loops."""

from typing import Any

import numpy as np


def scale_rows(x: Any, factors: Any, rows: int, columns: int) -> Any:
    y = np.zeros((rows, columns))
    for row, column in np.ndindex(rows, columns):
        y[row, column] = x[row, column] * factors[row]
    return y


def split_sign(x):
    return abs(x), x < 0
