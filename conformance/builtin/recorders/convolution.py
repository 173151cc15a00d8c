"""Records convolution and pooling from the frameworks' own."""

from opspec.conformance.builtin.recorders._natives import image, recorder_of

__getattr__ = recorder_of
avg_pool = recorder_of(
    "avg_pool",
    *(
        {
            "x": image(1, 1, 4, 6),
            "window": 3,
            "strides": 2,
            "padding": padding,
            "ceil_mode": ceil,
            "count_padding": counts,
        }
        for padding in (0, 1)
        for ceil in (False, True)
        for counts in (False, True)
    ),
)
