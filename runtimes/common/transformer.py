"""What the transformer ops' kernels decide alike on every backend."""

from __future__ import annotations

import math

import ml_dtypes
import numpy as np

from opspec.runtimes.common.aliases import Tensor

#: The queries whose scores attention holds at one time.
QUERY_BLOCK = 128
#: The factors of `x` and of `x ** 3` inside the tanh form of GELU.
GELU_LINEAR = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715 * GELU_LINEAR


def token_block(classes: int, hidden: int) -> int:
    """Return for how many tokens the fused loss holds logits at one time.

    Each block adds to a gradient of the weight's size, so it has a third as many logits as that has
    elements. Where that is few, it has enough to be worth a turn of a loop.
    """
    return max(hidden // 3, 2**15 // classes, 64)


def loss_accumulator(given: str, loss_dtype: str) -> str:
    """Return the dtype in which a loss is computed from inputs of the dtype `given`."""
    return "float64" if "float64" in (given, loss_dtype) else "float32"


def smoothed(own: Tensor, mean: Tensor, smoothing: float) -> Tensor:
    """Weigh a label's own term with the mean of all classes. A weight of 0 would turn -inf into NaN."""
    return mean if smoothing == 1 else (1 - smoothing) * own + smoothing * mean


def largest(dtype: str) -> float:
    """Return the number that a quantized block's largest magnitude becomes."""
    is_integer = np.issubdtype(dtype, np.integer)
    return float(np.iinfo(dtype).max if is_integer else ml_dtypes.finfo(dtype).max)


def can_hold(dtype: str, number: int) -> bool:
    """Say whether an integer dtype has this number. Compared as that dtype, another would wrap."""
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def within_reach(distances: Tensor, causal: bool, window: int | None) -> Tensor | None:
    """Return which keys are seen, from each query's position less each key's. None stands for all."""
    if window is None:
        return distances >= 0 if causal else None
    reach = min(window, 2**31 - 1)
    return (distances >= (0 if causal else -reach)) & (distances <= reach)


def keys_in_reach(start: int, stop: int, causal: bool, window: int | None) -> slice:
    """Return the run of keys that the queries from `start` up to `stop` may see."""
    if window is None:
        return slice(0, stop if causal else None)
    return slice(max(start - window, 0), stop if causal else stop + min(window, 2**31))
