"""What the transformer ops' kernels decide alike on every backend."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

from opspec.runtimes.common.aliases import Tensor

#: The queries whose scores attention holds at one time.
QUERY_BLOCK = 128
#: Farther than any key lies from a query. Twice this fits an int32.
FAR = 2**30 - 1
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


def usable_cap(softcap: float, itemsize: int) -> float:
    """Return a cap that acts as this one does, and neither overflows nor vanishes in a float of that size."""
    most = 2.0**60 if itemsize == 4 else 2.0**500
    return min(max(softcap, 1 / most), most)


def query_block(bias_size: int, scores_of_a_query: int) -> int:
    """Return for how many queries to hold scores at one time, if each block adds to the bias's gradient.

    Beside a large bias a block has an eighth as many scores, so that those sums take little time.
    """
    return max(QUERY_BLOCK, bias_size // max(8 * scores_of_a_query, 1))


def _held(number: int, low: int, high: int) -> int:
    return min(max(number, low), high)


def _shifted(offset: Tensor, by: int, dtype: str, clip: Callable[..., Tensor]) -> Tensor:
    """Return `offset + by`, held within `FAR` of 0. No step overflows, however large either is."""

    if isinstance(offset, int):
        return _held(offset + by, -FAR, FAR)
    limits = np.iinfo(dtype)
    low, high = (_held(end - by, limits.min, limits.max) for end in (-FAR, FAR))
    return clip(offset, low, high) - low + _held(low + by, -FAR, FAR)


class Band(NamedTuple):
    """What `causal`, `window` and `offset` come to: query i sees the keys j with `first <= j - i <= last`.

    Each end is None if it is open, an int, or a tensor with one number or one for each sequence.
    """

    first: Tensor | None
    last: Tensor | None

    @classmethod
    def of(
        cls,
        causal: bool,
        window: int | None,
        offset: Tensor | None,
        dtype: str = "",
        clip: Callable[..., Tensor] = np.clip,
    ) -> Band:
        """`dtype` and `clip` are for an offset that is a tensor. The ends then have its dtype and shape."""
        start, ahead = 0 if offset is None else offset, 0 if causal else window
        return cls(
            None if window is None else _shifted(start, -window, dtype, clip),
            None if ahead is None else _shifted(start, ahead, dtype, clip),
        )

    def map(self, function: Callable[[Tensor], Tensor]) -> Band:
        return Band(*(None if end is None else function(end) for end in self))

    def holds(self, ahead: Tensor) -> Tensor | None:
        """Return which keys are seen, from each one's index less each query's. None stands for all."""
        return both(
            None if self.first is None else ahead >= self.first,
            None if self.last is None else ahead <= self.last,
        )

    def keys(self, start: int, stop: int, kv_len: int) -> slice:
        """Return the run of keys that the queries from `start` up to `stop` may see, as far as ints tell."""
        low = min(max(start + self.first, 0), kv_len) if isinstance(self.first, int) else 0
        high = min(max(stop + self.last, low), kv_len) if isinstance(self.last, int) else kv_len
        return slice(low, high)

    def within(self, rows: slice, near: slice) -> Band:
        """Return the band of a block, counted from its corner, and without an int that hides none of it."""
        shift = rows.start - near.start
        first, last = self.map(lambda end: end + shift) if shift else self
        return Band(
            None if isinstance(first, int) and first <= rows.start + 1 - rows.stop else first,
            None if isinstance(last, int) and last >= near.stop - near.start - 1 else last,
        )


def band_width(causal: bool, window: int | None) -> int | None:
    """Return how many keys beyond one a query sees at most, or None if that is no limit."""
    if window is None or 2 * window >= FAR:
        return None
    return window if causal else 2 * window


def tile_length(width: int) -> int:
    """Return how many queries share one copy of the keys in their windows.

    The copies then come to three times the keys at most, and the scores to little more than those seen.
    """
    return max(QUERY_BLOCK // 2, width // 2)


def both(a: Tensor | None, b: Tensor | None) -> Tensor | None:
    """Return where two masks are true. None stands for one that is true everywhere."""
    return b if a is None else a if b is None else a & b


def part(x: Tensor, rows: slice, near: slice) -> Tensor:
    """Return a block of a tensor whose last two axes broadcast to the queries and the keys."""
    return x[
        ..., slice(None) if x.shape[-2] == 1 else rows, slice(None) if x.shape[-1] == 1 else near
    ]
