format: 1
op: bincount
summary: Count how often each value occurs, or sum its weights.
doc: All of `arr` is counted together, whatever its rank. Integer weights wrap around in their dtype.
aliases: [DenseBincount]
mirrors: {tensorflow: tf.math.bincount}
departures:
  - The output always has `size` bins, as with `minlength` and `maxlength` both set to it.
  - A value of `size` or more is an error. TensorFlow leaves it out.
  - Weights may have any numeric dtype; float16 and bfloat16 are summed in float32 and rounded once.
  - Empty weights must match `arr` like any others. TensorFlow takes them to mean no weights.

types:
  T: numeric
inputs:
  arr: {dtype: [int32, int64], shape: [items...], doc: The values to count.}
  weights: {dtype: T, shape: [items...], optional: true, doc: What each occurrence adds; 1 by default.}
attrs:
  size: {type: size, min: 0, doc: The number of bins.}
outputs:
  output: {dtype: int32 if weights is None else T, shape: [size], accuracy: derived, doc: A total for each bin.}
errors:
  value-in-range:
    require: 0 <= arr < size
    raise: OutOfRangeError
    message: "arr{at} = {arr} is not in [0, {size})"
    compiled: drop
gradient: [weights]

examples:
  - given: {arr: [1, 1, 3, 0, 1], size: 5}
    gives: {output: [1, 3, 0, 1, 0]}
  - given: {arr: [2, 0, 2], size: 3, weights: [0.5, 2.0, 0.25]}
    gives: {output: [2.0, 0.0, 0.75]}
  - doc: A negative value is neither wrapped nor clipped.
    given: {arr: [-2, 1, 1], size: 3}
    raises: value-in-range
