format: 1
types: {T: any}
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
outputs:
  y: {dtype: T, accuracy: exact, doc: "The result. On NumPy and PyTorch it may be a view of `x`."}
gradient: [x]

ops:
  reshape:
    summary: Give the elements another shape, in row-major order.
    mirrors: {numpy: np.reshape, torch: torch.reshape}
    attrs:
      shape: {type: "list[int]", min: -1, doc: "The new sizes. One may be -1, for whatever is left."}
    let:
      inferred: "len([n for n in shape if n == -1])"
      stated: "prod([n for n in shape if n != -1])"
      new_dims: "[size(x) // max(stated, 1) if n == -1 else n for n in shape]"
    outputs: {y: {shape: [new_dims...]}}
    errors:
      one-inferred:
        require: inferred <= 1
        raise: ShapeError
        message: "only one size may be -1, but shape is {shape}"
      inferable:
        when: inferred == 1
        require: stated > 0
        raise: ShapeError
        message: "beside a 0, the -1 in {shape} could be any size"
      same-size:
        require: "size(x) % max(stated, 1) == 0 if inferred == 1 else size(x) == stated"
        raise: ShapeError
        message: "the {size(x)} elements of x do not fill the shape {shape}"
    sizes:
      gpt2-heads: {dims: [1, 256, 768], shape: [1, -1, 12, 64]}
    examples:
      - {given: {x: [[1, 2, 3], [4, 5, 6]], shape: [-1, 2]}, gives: {y: [[1, 2], [3, 4], [5, 6]]}}
      - {given: {x: [1, 2, 3], shape: [2, -1]}, raises: same-size}

  permute_dims:
    summary: Put the axes in another order.
    aliases: [transpose, permute]
    mirrors: {numpy: np.permute_dims, torch: torch.permute}
    reference: "numpy:transpose"
    attrs:
      axes: {type: axes, of: x, count: rank(x), doc: "For each axis of the result, the axis of `x` that it is."}
    let:
      new_dims: "[dims[a] for a in axes]"
    outputs: {y: {shape: [new_dims...]}}
    sizes:
      gpt2-heads: {dims: [1, 256, 12, 64], axes: [0, 2, 1, 3]}
      # Only on a cube does the inverse of a permutation give the right shape.
      vdb-leaf: {dims: [8, 8, 8], axes: [2, 0, 1]}
    examples:
      - {given: {x: [[[1, 2, 3], [4, 5, 6]]], axes: [2, 0, 1]}, gives: {y: [[[1, 4]], [[2, 5]], [[3, 6]]]}}
      - {given: {x: [[1, 2]], axes: [0, -2]}, raises: axes-distinct}

  broadcast_to:
    summary: Repeat a tensor along new leading axes, and along those of size 1.
    aliases: [expand]
    mirrors: {numpy: np.broadcast_to, torch: torch.broadcast_to}
    departures:
      - A size of -1 is an error, as in NumPy. PyTorch takes it for the size that `x` has.
    reference: "numpy:broadcast_to"
    attrs:
      shape: {type: "list[int]", min: 0, doc: The shape of the result.}
    outputs:
      y: {shape: [shape...], doc: "The result. On NumPy and PyTorch it is a view of `x`: copy it before you write to it."}
    errors:
      keeps-axes:
        require: len(shape) >= rank(x)
        raise: ShapeError
        message: "x has shape {dims}, with more axes than {shape}"
      broadcasts:
        require: "all([n == m or n == 1 for n, m in zip(dims, shape[len(shape) - rank(x):])])"
        raise: ShapeError
        message: "x has shape {dims}, which does not broadcast to {shape}"
    sizes:
      llama-groups: {dims: [64, 8, 1, 128], shape: [64, 8, 4, 128]}
      bias: {dims: [8], shape: [4096, 8]}
    examples:
      - {given: {x: [[1], [2]], shape: [1, 2, 3]}, gives: {y: [[[1, 1, 1], [2, 2, 2]]]}}
      - {given: {x: [1, 2], shape: [2, 1]}, raises: broadcasts}

  flip:
    summary: Reverse the order of the elements along some axes.
    aliases: [reverse]
    mirrors: {numpy: np.flip, torch: torch.flip}
    reference: "numpy:flip"
    attrs:
      axis: {type: axes, of: x, default: null, doc: The axes to reverse; by default all. An empty list reverses none.}
    outputs: {y: {shape: [dims...]}}
    examples:
      - {given: {x: [[1, 2], [3, 4]]}, gives: {y: [[4, 3], [2, 1]]}}
      - {given: {x: [[1, 2], [3, 4]], axis: -1}, gives: {y: [[2, 1], [4, 3]]}}

  strided_slice:
    summary: Slice each axis, as `x[start:stop:step]` does.
    doc: |
      These are Python's slices. A negative start or stop counts from the end, and one outside the axis is
      moved to its edge. None stands for the end that the step leaves from, or heads for. So a negative step
      reaches the first element only with a stop of None, or one below `-length`.

      The lists are for the leading axes, and any further axes stay whole.
    aliases: [slice]
    mirrors: {numpy: slicing, tensorflow: tf.strided_slice}
    departures:
      - None takes the place of TensorFlow's `begin_mask` and `end_mask`, and no axis is added or removed.
    attrs:
      starts: {type: "list[int | None]", doc: The first position on each axis.}
      stops: {type: "list[int | None]", count: len(starts), doc: The position before which each slice ends.}
      steps: {type: "list[int | None]", count: len(starts), default: null, doc: The step on each axis. None is 1.}
    let:
      by: "[1 for start in starts] if steps is None else [1 if s is None else s for s in steps]"
      # How many elements a slice passes over at the end that it leaves from, and at the other.
      skipped: >-
        [0 if a is None else (a if a >= 0 else max(n + a, 0)) if s > 0 else (max(n - 1 - a, 0) if a >= 0 else -1 - a)
        for n, a, s in zip(dims[:len(by)], starts, by)]
      spared: >-
        [0 if b is None else (max(n - b, 0) if b >= 0 else -b) if s > 0 else (b + 1 if b >= 0 else max(n + b + 1, 0))
        for n, b, s in zip(dims[:len(by)], stops, by)]
      lengths: >-
        [(max(max(n - a, 0) - b, 0) - 1) // max(abs(s), 1) + 1 for n, a, b, s in zip(dims[:len(by)], skipped, spared, by)]
    outputs: {y: {shape: [lengths..., "dims[len(by):]..."]}}
    errors:
      has-axes:
        require: len(starts) <= rank(x)
        raise: ShapeError
        message: "there are {len(starts)} slices, but x has shape {dims}"
      steps-move:
        require: "all([s != 0 for s in by])"
        raise: InvalidArgumentError
        message: "a step cannot be 0, but steps is {steps}"
    hints:
      # One empty slice among several would hide the others, so there each stop lies toward the far end.
      where:
        - len(starts) >= min(rank(x), 1)
        - "len(starts) == 1 or all([b is None or (b == -1 or b >= 3 if s > 0 else b == 0 or b <= -3) for b, s in zip(stops, by)])"
    sizes:
      yolo-focus: {dims: [1, 3, 160, 160], starts: [0, 0, 1, 0], stops: [None, None, 160, 160], steps: [1, 1, 2, 2]}
    examples:
      - given: {x: [[1, 2, 3, 4], [5, 6, 7, 8]], starts: [1, null], stops: [99, -1], steps: [1, 2]}
        gives: {y: [[5, 7]]}
      - {given: {x: [1, 2, 3, 4, 5], starts: [null], stops: [null], steps: [-2]}, gives: {y: [5, 3, 1]}}
      - doc: A stop of 0 leaves out the first element.
        given: {x: [1, 2, 3, 4, 5], starts: [-2], stops: [0], steps: [-1]}
        gives: {y: [4, 3, 2]}
      - {given: {x: [1, 2], starts: [0], stops: [2], steps: [0]}, raises: steps-move}
