"""The kinds of edge case that limitations and reports name, and the sizes that define them."""

from enum import StrEnum, auto

from opspec.conformance.layouts import LAYOUTS, STRIDED_COTANGENT

#: A dimension of at least this size is large.
LARGE = 200
#: A dimension past this size is huge.
HUGE = 2**16
#: The most elements of a tensor in a case that is not drawn for its size.
ORDINARY_ELEMENTS = 12_000
#: The length of a typical kernel's tile.
TILE = 64
KINDS = (
    *("empty", "size-1", "scalar", "large", "nan", "infinity", "signed-zero", "subnormal", "ties"),
    *("duplicates", "negative", "integer-extreme", "64-bit-value", *LAYOUTS[1:], STRIDED_COTANGENT),
)


class Purpose(StrEnum):
    """Why a generated case is larger than the ordinary ones."""

    #: Sizes at the edges of a kernel's tiles, or larger.
    TILES = auto()
    #: A NaN, a mask or an offset in a row of more than `HUGE` elements.
    SPECIAL_ROWS = auto()
    #: Thousands of items that are summed by index, a few into each sum.
    SHORT_SUMS = auto()
    #: The sizes of a real model, from the spec's `sizes`.
    MODEL = auto()
    #: A model's attributes and short sizes, with its long sizes cut.
    LIKE_A_MODEL = auto()
    #: A large value of an int that has no greatest one.
    LARGE_INT = auto()
