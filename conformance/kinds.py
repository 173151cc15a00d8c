"""The names of the awkward situations that a case may have. Limitations and reports use them."""

#: A dimension of at least this size is large.
LARGE = 200
#: The most elements of a tensor in a case that is not drawn for its size.
ORDINARY_ELEMENTS = 12_000
#: The purpose of the cases with sizes at the edges of tiles, or larger.
TILES = "tiles"
#: The length of a typical kernel's tile.
TILE = 64
#: How tensors are handed over: as the backend's own, as its variables, or as NumPy arrays.
#: Those that are `reused` have just served another call, and one more call follows.
LAYOUTS = ("native", "variable", "strided", "read-only", "reused")
KINDS = (
    *("empty", "size-1", "scalar", "large", "nan", "infinity", "signed-zero", "subnormal", "ties"),
    *("duplicates", "negative", "integer-extreme", "64-bit-value", *LAYOUTS[1:]),
)
