include: _images
attrs:
  window: {type: "int | list[int]", count: rank(x) - 2, min: 1, doc: The size of a window.}
  strides: {type: "int | list[int]", count: rank(x) - 2, default: null, min: 1, doc: "The step between windows, or None for their size."}
  padding:
    type: "int | list[pair] | 'same'"
    count: rank(x) - 2
    default: 0
    min: 0
    doc: How far windows may reach before and after each spatial axis. "same" is as in `conv`.
  ceil_mode:
    type: bool
    default: false
    doc: Whether to keep a last window that passes the end of the padding, unless it starts after the image. It changes nothing with "same".
let:
  steps: window if strides is None else strides
  windows: >-
    [(n + s - 1) // s for n, s in zip(image, steps)] if padding == 'same' else
    [min(n + p[0] + p[1] - k + s - 1, n + p[0] - 1) // s + 1 if ceil_mode else (n + p[0] + p[1] - k) // s + 1
    for n, p, k, s in zip(image, padding, window, steps)]
outputs:
  y: {dtype: T, shape: [batch, channels, windows...]}
errors:
  small-padding:
    require: padding == 'same' or all([p[0] < k and p[1] < k for p, k in zip(padding, window)])
    raise: InvalidArgumentError
    message: "padding {padding} must be less than the window {window}, so that each window holds an element"
  window-fits:
    require: >-
      padding == 'same' or
      all([k - (s - 1 if ceil_mode else 0) <= n + p[0] + p[1] for n, p, k, s in zip(image, padding, window, steps)])
    raise: ShapeError
    message: "a window of {window} does not fit an image of {image} with padding {padding}"
gradient: [x]

ops:
  max_pool:
    summary: Take the maximum of each window of an image.
    doc: |
      The padding is never the maximum. A NaN makes its windows' results NaN.
      -0.0 equals 0.0, so of the two either may come out, and a backend may flush a subnormal to zero.

      Of tied maxima, the first in row-major order gets the gradient. That of a result which is NaN or -inf is unspecified.
    aliases: [max_pool1d, max_pool2d, max_pool3d, MaxPool]
    mirrors: {torch: torch.nn.functional.max_pool2d, jax: jax.lax.reduce_window, tensorflow: tf.nn.max_pool}
    departures:
      - Padding may differ before and after, and be up to one less than the window. PyTorch allows half the window.
      - NaN and -inf are results like any other. TensorFlow may skip a NaN, and gives the lowest finite number for -inf.
    types: {T: real}
    outputs:
      y: {accuracy: rounded, doc: The maxima.}
    sizes:
      resnet: {batch: 2, channels: 64, image: [112, 112], window: 3, strides: 2, padding: 1}
    examples:
      - given: {x: [[[[1, 2, 5, 0], [4, 3, 1, 1]]]], window: 2}
        gives: {y: [[[[4, 5]]]]}
      - given: {x: [[[-3.0, -2.0, -1.0, .nan]]], window: 2, padding: 1}
        gives: {y: [[[-3.0, -1.0, .nan]]]}
      - doc: The last window has one element.
        given: {x: [[[1, 2, 3]]], window: 2, ceil_mode: true}
        gives: {y: [[[2, 3]]]}
      - doc: A third window would start in the padding.
        given: {x: [[[1, 2, 3]]], window: 2, padding: 1, ceil_mode: true}
        gives: {y: [[[1, 3]]]}
      - given: {x: [[[1, 2, 3]]], window: 2, padding: 2}
        raises: small-padding

  avg_pool:
    summary: Take the mean of each window of an image.
    aliases: [avg_pool1d, avg_pool2d, avg_pool3d, AveragePool]
    mirrors: {torch: torch.nn.functional.avg_pool2d, jax: jax.lax.reduce_window, tensorflow: tf.nn.avg_pool}
    departures:
      - By default the padding does not count, as in TensorFlow and ONNX. In PyTorch it does.
      - Padding may differ before and after, and be up to one less than the window. PyTorch allows half the window.
    attrs:
      count_padding:
        type: bool
        default: false
        doc: Whether the padding counts as zeros. What `ceil_mode` lets a window reach beyond the padding never counts.
    outputs:
      y: {accuracy: derived, doc: The means.}
    sizes:
      resnet: {batch: 2, channels: 512, image: [7, 7], window: 7, strides: 1, padding: 0}
      inception: {batch: 2, channels: 192, image: [35, 35], window: 3, strides: 1, padding: 1}
    examples:
      - given: {x: [[[[1, 2, 5, 0], [4, 3, 1, 2]]]], window: 2}
        gives: {y: [[[[2.5, 2]]]]}
      - given: {x: [[[3, 6, 9, 12]]], window: 3, strides: 2, padding: 1, ceil_mode: true}
        gives: {y: [[[4.5, 9, 12]]]}
      - doc: The last window has one element, one of padding, and one beyond that.
        given: {x: [[[3, 6, 9, 12]]], window: 3, strides: 2, padding: 1, ceil_mode: true, count_padding: true}
        gives: {y: [[[3, 9, 6]]]}
      - given: {x: [[[1, 2]]], window: 3}
        raises: window-fits
