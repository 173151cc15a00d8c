"""The names of the awkward situations that a case may have. Limitations and reports use them."""

from opspec.conformance.layouts import LAYOUTS, STRIDED_COTANGENT

#: A dimension of at least this size is large.
LARGE = 200
#: A dimension past this size is huge.
HUGE = 2**16
#: The most elements of a tensor in a case that is not drawn for its size.
ORDINARY_ELEMENTS = 12_000
#: The purpose of the cases with sizes at the edges of tiles, or larger.
TILES = "tiles"
#: The length of a typical kernel's tile.
TILE = 64
#: The purpose of the cases with a NaN, a mask or an offset in a row of more than 2**16 elements.
SPECIAL_ROWS = "special values in long rows"
KINDS = (
    *("empty", "size-1", "scalar", "large", "nan", "infinity", "signed-zero", "subnormal", "ties"),
    *("duplicates", "negative", "integer-extreme", "64-bit-value", *LAYOUTS[1:], STRIDED_COTANGENT),
)
