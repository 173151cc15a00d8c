"""Records the image ops from the frameworks' own."""

from opspec.conformance.builtin.recorders._natives import image, recorder_of

__getattr__ = recorder_of
resize = recorder_of(
    "resize",
    *(
        {"x": image(1, 1, 3, 4), "size": size, "method": method, "align_corners": aligns}
        for size in ((6, 8), (2, 3), (5, 3), (1, 7))
        for method, aligns in (("linear", False), ("linear", True), ("nearest", False))
    ),
)
