include: _filters
op: conv_transpose
summary: Spread each element of an image over a window, as the gradient of `conv` does.
doc: |
  Along an axis, element `i` times tap `t` is added to position `i * stride + t * dilation`.
  `output_padding` then lengthens the end, and `padding` is cut from both ends. Every position gets the bias.
  Groups and precision are as in `conv`.

  A NaN or an infinity in a filter may make any result of its feature NaN.
aliases: [conv_transpose1d, conv_transpose2d, conv_transpose3d, ConvTranspose, deconvolution]
mirrors: {torch: torch.nn.functional.conv_transpose2d, jax: jax.lax.conv_transpose, tensorflow: tf.nn.conv_transpose}
departures:
  - Images and filters have PyTorch's layout on every backend, and always a batch axis.
  - Padding may differ before and after, which PyTorch does not allow.

inputs:
  filters: {shape: [channels, group_features, taps...], doc: "For each channel, a filter for each feature of its group."}
  bias: {shape: [groups * group_features]}
attrs:
  strides: {type: "int | list[int]", count: rank(x) - 2, default: 1, min: 1, doc: The step between the windows of the result.}
  padding: {type: "int | list[pair]", count: rank(x) - 2, default: 0, min: 0, doc: How much is cut before and after each spatial axis.}
  output_padding: {type: "int | list[int]", count: rank(x) - 2, default: 0, min: 0, doc: How much is added after each spatial axis.}
  dilations: {type: "int | list[int]", count: rank(x) - 2, default: 1, min: 1, doc: The step between the elements of a window.}
  groups: {type: int, default: 1, min: 1, doc: How many separate convolutions share the channels and features.}
let:
  uncut: "[(n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(image, strides, taps, dilations)]"
  grown: "[n + extra - p[0] - p[1] for n, extra, p in zip(uncut, output_padding, padding)]"
outputs:
  y: {dtype: T, shape: [batch, groups * group_features, grown...], accuracy: derived, doc: The larger images.}
errors:
  whole-groups:
    require: channels % groups == 0
    raise: ShapeError
    message: "{channels} channels cannot be split into {groups} groups"
  small-output-padding:
    require: all([extra < max(s, d) for extra, s, d in zip(output_padding, strides, dilations)])
    raise: InvalidArgumentError
    message: "output_padding {output_padding} must be less than strides {strides} or dilations {dilations} on each axis"
  has-output:
    require: all([n >= 1 for n in grown])
    raise: ShapeError
    message: "padding {padding} leaves nothing of the result, whose spatial axes would be {grown}"
hints:
  # The reference lists every window, and a kernel may compute those that are cut too.
  where: [batch * channels * prod(uncut) * prod(taps) <= 4000000]
sizes:
  dcgan: {batch: 1, channels: 128, image: [16, 16], group_features: 64, taps: [4, 4], strides: 2, padding: 1, output_padding: 0, dilations: 1, groups: 1}
  unet: {batch: 1, channels: 256, image: [28, 28], group_features: 128, taps: [2, 2], strides: 2, padding: 0, output_padding: 0, dilations: 1, groups: 1}

examples:
  - given: {x: [[[1, 2]]], filters: [[[1, 10, 100]]], strides: 2}
    gives: {y: [[[1, 10, 102, 20, 200]]]}
  - doc: "`output_padding` gives back one of the elements that `padding` cuts from the end."
    given: {x: [[[1, 2]]], filters: [[[1, 10, 100]]], bias: [0.5], strides: 2, padding: 1, output_padding: 1}
    gives: {y: [[[10.5, 102.5, 20.5, 200.5]]]}
  - given: {x: [[[1, 2]]], filters: [[[1]]], output_padding: 1}
    raises: small-output-padding
  - given: {x: [1, 2], filters: [[[1]]]}
    raises: x-rank
