format: 1
types:
  T: floating
inputs:
  x: {dtype: T, shape: [batch, channels, image...], doc: "The images, with any number of spatial axes or none."}
  scale: {dtype: T, shape: [channels], doc: A factor for each channel.}
  bias: {dtype: T, shape: [channels], doc: A shift for each channel.}
attrs:
  epsilon:
    type: float
    default: 1e-5
    require: epsilon >= 0 and isfinite(epsilon)
    message: "epsilon must be finite and at least 0, not {epsilon}"
    doc: Added to the variance.
outputs:
  y: {dtype: T, shape: [batch, channels, image...], accuracy: derived, nonfinite: any, doc: The normalized images.}
autocast: first

ops:
  batch_norm:
    summary: Normalize each channel by a given mean and variance, and scale and shift it.
    doc: |
      The result is `(x - mean) / sqrt(variance + epsilon) * scale + bias`. A kernel may fold that into one factor and
      one shift for each channel. For inference, pass the running statistics. For training, pass the batch's own `mean` and `var`.
    mirrors: {torch: torch.nn.functional.batch_norm, tensorflow: tf.nn.batch_normalization}
    departures:
      - It neither computes nor updates the statistics.
      - It is differentiable by `mean` and `variance`, which PyTorch's is not.
    inputs:
      mean: {dtype: T, shape: [channels], doc: Each channel's mean.}
      variance: {dtype: T, shape: [channels], hints: {min: 0}, doc: Each channel's variance.}
    signature: [x, scale, bias, mean, variance, epsilon]
    gradient: [x, scale, bias, mean, variance]
    sizes:
      resnet18: {batch: 1, channels: 256, image: [14, 14]}
    examples:
      - given: {x: [[[1, 5], [2, 8]]], scale: [2, 1], bias: [0, 10], mean: [3, 2], variance: [3, 8], epsilon: 1.0}
        gives: {y: [[[-2, 2], [10, 12]]]}

  group_norm:
    summary: Normalize each image's groups of channels by their own mean and variance, and scale and shift each channel.
    doc: |
      A group is `channels // groups` consecutive channels of one image, with all their positions. The result is
      `(x - mean) / sqrt(variance + epsilon) * scale + bias`. The variance is the mean square of the centred group,
      with no correction. With a group for each channel, this is instance normalization.
    mirrors: {torch: torch.nn.functional.group_norm}
    aliases: [instance_norm]
    attrs:
      groups: {type: int, min: 1, doc: How many groups the channels form.}
    signature: [x, scale, bias, groups, epsilon]
    errors:
      whole-groups:
        require: channels % groups == 0
        raise: ShapeError
        message: "{channels} channels do not divide into {groups} groups"
    gradient: [x, scale, bias]
    sizes:
      stable_diffusion: {batch: 1, channels: 320, image: [16, 16], groups: 32}
    examples:
      - given: {x: [[1, 3, 10, 10]], scale: [2, 4, 1, 1], bias: [0, 0, 5, 6], groups: 2, epsilon: 3.0}
        gives: {y: [[-1, 2, 5, 6]]}
      - given: {x: [[1, 2, 3]], scale: [1, 1, 1], bias: [0, 0, 0], groups: 2}
        raises: whole-groups
