include: _filters
op: conv
summary: Slide filters over images with one to three spatial axes.
doc: |
  Each result is the sum of a window's products with a filter, which is not flipped, plus the bias.
  Channels and features are each split into `groups` consecutive parts, and a feature reads only its own part of the channels.

  With `padding="same"` an axis of size `n` has `ceil(n / stride)` windows. Of an odd amount of padding, the extra element goes after.

  Products and sums have at least float32's precision on every device. Where PyTorch or TensorFlow is allowed TensorFloat-32,
  as both are on a GPU by default, that takes float64; turn it off to stay in float32.
  Where a NaN or an infinity in a filter meets the padding, the product may be NaN or be left out.
aliases: [conv1d, conv2d, conv3d, convolution, Conv, depthwise_conv2d]
mirrors: {torch: torch.nn.functional.conv2d, jax: jax.lax.conv_general_dilated, tensorflow: tf.nn.convolution}
departures:
  - Images and filters have PyTorch's layout on every backend, and always a batch axis.
  - Padding may differ before and after, and "same" takes any stride. PyTorch allows neither.
  - By default PyTorch, JAX and TensorFlow multiply float32 in TensorFloat-32 on a GPU, and JAX in bfloat16 on a TPU.

inputs:
  filters: {shape: [features, group_channels, taps...], doc: A filter for each feature.}
  bias: {shape: [features]}
attrs:
  strides: {type: "int | list[int]", count: rank(x) - 2, default: 1, min: 1, doc: The step between windows.}
  padding:
    type: "int | list[pair] | 'same'"
    count: rank(x) - 2
    default: 0
    min: 0
    doc: How many zeros lie before and after each spatial axis.
  dilations: {type: "int | list[int]", count: rank(x) - 2, default: 1, min: 1, doc: The step between the elements of a window.}
  groups: {type: int, default: 1, min: 1, doc: How many separate convolutions share the channels and features.}
let:
  spans: "[(k - 1) * d + 1 for k, d in zip(taps, dilations)]"
  windows: >-
    [(n + s - 1) // s for n, s in zip(image, strides)] if padding == 'same' else
    [(n + p[0] + p[1] - k) // s + 1 for n, p, k, s in zip(image, padding, spans, strides)]
outputs:
  y: {dtype: T, shape: [batch, features, windows...], accuracy: derived, doc: The features of each window.}
errors:
  channels-match:
    require: channels == groups * group_channels
    raise: ShapeError
    message: "x has {channels} channels, but filters takes {group_channels} in each of {groups} groups"
  whole-groups:
    require: features % groups == 0
    raise: ShapeError
    message: "{features} features cannot be split into {groups} groups"
  filter-fits:
    require: padding == 'same' or all([k <= n + p[0] + p[1] for n, p, k in zip(image, padding, spans)])
    raise: ShapeError
    message: "a filter that spans {spans} does not fit an image of {image} with padding {padding}"
hints:
  where: [batch * channels * prod(windows) * prod(taps) <= 4000000]  # The reference lists every window.
sizes:
  resnet-stem: {batch: 2, channels: 3, image: [224, 224], features: 64, taps: [7, 7], strides: 2, padding: 3, dilations: 1, groups: 1}
  resnet-block: {batch: 2, channels: 256, image: [14, 14], features: 256, taps: [3, 3], strides: 1, padding: 1, dilations: 1, groups: 1}
  mobilenet: {batch: 1, channels: 96, image: [112, 112], features: 96, taps: [3, 3], strides: 2, padding: same, dilations: 1, groups: 96}

examples:
  - given: {x: [[[1, 2, 3, 4]]], filters: [[[1, 10]]], bias: [100]}
    gives: {y: [[[121, 132, 143]]]}
  - doc: The one element of padding goes after.
    given: {x: [[[1, 2, 3, 4]]], filters: [[[1, 10, 100]]], strides: 2, padding: same}
    gives: {y: [[[321, 43]]]}
  - given: {x: [[[[1, 2], [3, 4]]]], filters: [[[[1, 10]]]], padding: [[0, 0], [2, 0]], dilations: 2}
    gives: {y: [[[[10, 20], [30, 40]]]]}
  - doc: The first two channels are one group.
    given: {x: [[[1], [2], [3], [4]]], filters: [[[1], [10]], [[1], [10]]], groups: 2}
    gives: {y: [[[21], [43]]]}
  - doc: A NaN in a filter reaches only its own feature.
    given: {x: [[[1, 2]]], filters: [[[.nan]], [[3]]]}
    gives: {y: [[[.nan, .nan], [3, 6]]]}
  - given: {x: [[[1, 2]]], filters: [[[1, 1, 1]]]}
    raises: filter-fits
