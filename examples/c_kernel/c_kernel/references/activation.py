"""The meaning of the activation ops."""

from typing import Any

import numpy as np


def prelu(x: Any, slope: Any) -> Any:
    return np.where(x < 0, x * slope, x)
