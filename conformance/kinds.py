"""The names of the awkward situations that a case may have. Limitations and reports use them."""

#: A dimension of at least this size is large.
LARGE = 200
#: How tensors are handed over: as the backend's own, as its variables, or as NumPy arrays.
LAYOUTS = ("native", "variable", "strided", "read-only")
KINDS = (
    *("empty", "size-1", "scalar", "large", "nan", "infinity", "signed-zero", "subnormal", "ties"),
    *("duplicates", "negative", "integer-extreme", "64-bit-value", *LAYOUTS[1:]),
)
