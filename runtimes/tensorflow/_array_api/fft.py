"""The transforms along one axis of the standard's `fft` extension."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from opspec.runtimes.tensorflow._algorithms.tensors import sizes
from opspec.runtimes.tensorflow._array_api.array import (
    Array,
    Function,
    cast,
    lifted,
    result_type,
    unwrapped,
)
from opspec.runtimes.tensorflow._array_api.manipulation import moveaxis

#: The power of the length by which each `norm` divides a forward transform.
_POWERS = {"backward": 0, "ortho": 0.5, "forward": 1}


def _of_complex(function: Function) -> Function:
    def transform(x: Tensor, length: list[Any]) -> Tensor:
        x = cast(x, result_type(x, 0j))[..., : length[0]]
        return function(tf.pad(x, [[0, 0]] * (x.shape.rank - 1) + [[0, length[0] - sizes(x)[-1]]]))

    return transform


def _along_axis(function: Function, is_inverse: bool, length: Function = lambda n: n) -> Function:
    def transform(x: Array, /, n: Any = None, axis: int = -1, norm: str = "backward") -> Array:
        n = length(x.shape[axis]) if n is None else n
        result = Array(function(moveaxis(x, axis, -1).tensor, [unwrapped(n)]))
        power = _POWERS[norm] if is_inverse else -_POWERS[norm]
        return moveaxis(result * n ** float(power) if power else result, -1, axis)

    return transform


fft = _along_axis(_of_complex(tf.signal.fft), False)
ifft = _along_axis(_of_complex(tf.signal.ifft), True)
rfft = _along_axis(tf.signal.rfft, False)
irfft = _along_axis(tf.signal.irfft, True, lambda n: 2 * (n - 1))
fftshift = lifted(lambda x, *, axes=None: tf.signal.fftshift(x, axes))
ifftshift = lifted(lambda x, *, axes=None: tf.signal.ifftshift(x, axes))
