"""Where the windows of a convolution or a pool lie. A size may be open, so this only does arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from opspec.runtimes.common.aliases import Tensor

#: An int, or what a framework has in its place for an open size.
Size: TypeAlias = Any
Sizes: TypeAlias = tuple[int, ...]
Pairs: TypeAlias = tuple[tuple[int, int], ...]
#: Gives the greater of two sizes, or of two tensors' elements.
Maximum: TypeAlias = Callable[[Any, Any], Any]


class Axis(NamedTuple):
    """The windows along one spatial axis."""

    size: Size
    #: From a window's first element to its last.
    span: Size
    stride: int
    before: Size
    after: Size
    windows: Size
    #: How far the last window passes the image. With `ceil_mode` that may be more than `after`.
    overhang: Size


def spans(taps: Sequence[Size], dilations: Sizes) -> list[Size]:
    return [(k - 1) * d + 1 for k, d in zip(taps, dilations, strict=True)]


def spatial_axes(
    image: Sequence[Size],
    window: Sequence[Size],
    strides: Sizes | None,
    padding: Pairs | str,
    ceil_mode: bool = False,
    maximum: Maximum = max,
) -> list[Axis]:
    axes = []
    for number, (n, span, stride) in enumerate(zip(image, window, strides or window, strict=True)):
        if isinstance(padding, str):
            total = span - 1 if stride == 1 else maximum(span - 1 - (n - 1) % stride, 0)
            before, after, windows = total // 2, total - total // 2, (n + stride - 1) // stride
            overhang = after
        else:
            before, after = padding[number]
            # The last window may hang over by another stride less one, but must start in the image.
            allowed = min(after + stride - 1, span - 1) if ceil_mode else after
            windows = (n + before + allowed - span) // stride + 1
            overhang = maximum((windows - 1) * stride + span - before - n, 0)
        axes.append(Axis(n, span, stride, before, after, windows, overhang))
    return axes


def uncut_sizes(
    image: Sequence[Size], taps: Sequence[Size], strides: Sizes, dilations: Sizes
) -> list[Size]:
    """Return the sizes that the windows of a transposed convolution cover."""
    return [(n - 1) * s + k for n, s, k in zip(image, strides, spans(taps, dilations), strict=True)]


def kept_slices(uncut: Sequence[Size], padding: Pairs, output_padding: Sizes) -> list[slice]:
    """Return the part of each axis that a transposed convolution gives. It may end past `uncut`."""
    axes = zip(uncut, padding, output_padding, strict=True)
    return [slice(before, n + extra - after) for n, (before, after), extra in axes]


def divisors(
    axes: Sequence[Axis], count_padding: bool, arange: Callable[[Size], Tensor], maximum: Maximum
) -> Tensor:
    """Return how many elements count in each window of an average, as integers."""
    counts: Tensor = 1
    for number, axis in enumerate(axes):
        starts = arange(axis.windows) * axis.stride - axis.before
        first, end = (-axis.before, axis.size + axis.after) if count_padding else (0, axis.size)
        inside = axis.span - maximum(first - starts, 0) - maximum(starts + axis.span - end, 0)
        counts = counts[..., None] * inside if number else inside
    return counts
