format: 1
op: split
summary: Cut a tensor along an axis into parts of given sizes.
aliases: [split_with_sizes]
mirrors: {torch: torch.split, tensorflow: tf.split}
departures:
  - "`sizes` is always a list. A single number is a size in PyTorch, but a count in TensorFlow and NumPy."

types: {T: any}
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
attrs:
  sizes: {type: "list[int]", min: 0, doc: The length of each part.}
  axis: {type: axis, of: x, default: 0, doc: The axis to cut.}
outputs:
  parts:
    for: n in sizes
    dtype: T
    shape: ["dims[:axis]...", n, "dims[axis + 1:]..."]
    accuracy: exact
    doc: The parts in order. On NumPy and PyTorch they are views of `x`.
errors:
  has-parts:
    require: len(sizes) >= 1
    raise: ShapeError
    message: sizes must name at least one part
  sizes-add-up:
    require: sum(sizes) == dims[axis]
    raise: ShapeError
    message: "sizes {sizes} add up to {sum(sizes)}, but the axis has length {dims[axis]}"
gradient: [x]
sizes:
  gpt2-qkv: {dims: [1, 64, 2304], sizes: [768, 768, 768], axis: 2}

examples:
  - {given: {x: [[1, 2, 3], [4, 5, 6]], sizes: [2, 1], axis: 1}, gives: {parts: [[[1, 2], [4, 5]], [[3], [6]]]}}
  - {given: {x: [1, 2, 3], sizes: [1, 1]}, raises: sizes-add-up}
