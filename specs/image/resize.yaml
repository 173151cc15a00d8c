format: 1
op: resize
summary: Resample images with one to three spatial axes to another size.
doc: |
  Each spatial axis is resampled in turn, from its length `n` to its size `m`. Nothing is smoothed before shrinking.

  With `linear`, element `i` lies at `(i + 0.5) * n / m - 0.5` in the input, or with `align_corners` at
  `i * (n - 1) / (m - 1)`, which is 0 if `m` is 1. It is the weighted mean of the two elements around that place,
  and the edge's value beyond an edge. A kernel may compute the place in float32, or for float64 in float64.
  A NaN or an infinity that is exactly one element away may make the result NaN, though its weight is 0.

  With `nearest`, element `i` is a copy of element `floor(i * n / m)`. A kernel may compute that quotient in float32,
  and so take the next element where rounding crosses a whole number. The built-in kernels round as PyTorch does.
mirrors: {torch: torch.nn.functional.interpolate}
aliases: [interpolate, upsample, bilinear, trilinear]
departures:
  - "`linear` is the default, and stands for PyTorch's `linear`, `bilinear` and `trilinear`."
  - "`nearest` takes integers and bools too, such as a map of labels."

types:
  T: [real, bool]
inputs:
  x: {dtype: T, shape: [batch, channels, image...], doc: The images.}
attrs:
  size: {type: "int | list[int]", count: rank(x) - 2, min: 1, doc: "The result's length on each spatial axis, or one for them all."}
  method: {type: str, choices: [linear, nearest], default: linear, doc: How to fill in between the elements.}
  align_corners: {type: bool, default: false, doc: "Whether the centres of the corner elements line up, and not their outer edges."}
outputs:
  y: {dtype: T, shape: [batch, channels, size...], accuracy: derived, nonfinite: any, doc: The resampled images.}
errors:
  spatial-axes:
    require: 1 <= len(image) <= 3
    raise: ShapeError
    message: "x must have a batch, channels and one to three spatial axes, but has the shape {shape(x)}"
  image-not-empty:
    require: all([n >= 1 for n in image])
    raise: ShapeError
    message: "an image of the shape {image} has nothing to resample"
  linear-needs-floats:
    when: method == "linear"
    require: T in floating
    raise: DTypeError
    message: "the method 'linear' needs a floating x, not {T}; convert it, or use 'nearest'"
  corners-need-linear:
    when: align_corners
    require: method == "linear"
    raise: InvalidArgumentError
    message: "align_corners applies only to the method 'linear'"
gradient: [x]
sizes:
  unet: {batch: 1, channels: 16, image: [28, 28], size: [56, 56]}
  deeplab: {batch: 1, channels: 4, image: [33, 33], size: [129, 129], method: linear, align_corners: True}

examples:
  - given: {x: {dtype: float32, data: [[[0, 4]]]}, size: 4}
    gives: {y: [[[0, 1, 3, 4]]]}
  - given: {x: {dtype: float32, data: [[[[0, 4], [8, 12]]]]}, size: [3, 2], align_corners: true}
    gives: {y: [[[[0, 4], [4, 8], [8, 12]]]]}
  - given: {x: [[[1, 2, 3]]], size: 5, method: nearest}
    gives: {y: [[[1, 1, 2, 2, 3]]]}
  - given: {x: [[[1, 2, 3]]], size: 5, method: nearest, align_corners: true}
    raises: corners-need-linear
