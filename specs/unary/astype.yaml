format: 1
op: astype
include: _elementwise
summary: Convert each element to another dtype.
doc: |
  An integer dtype cuts off a float's fraction, and keeps an integer's low bits. A bool is whether the element is not zero, so NaN is true.
  A floating dtype takes the nearest number, and at a tie the even one; bfloat16 and float8 are reached by way of float32, as in PyTorch and
  ml_dtypes. What is too large becomes infinite. float8_e4m3fn has no infinity, and gives either NaN or its largest number.

  The result is a copy, even if the dtype stays. Without 64-bit dtypes, JAX gives their 32-bit twins.
  TensorFlow has no gradient through float8, so under a tape pass it `tf.stop_gradient(x)`.
aliases: [cast]
mirrors: {torch: torch.Tensor.to, tensorflow: tf.cast}
departures:
  - TensorFlow has no gradient through float8, so there a cast to it raises while a tape watches `x`.
  - A complex number does not become a real one, as in the Array API standard.
  - float64 is rounded once to float16, as in NumPy. PyTorch and TensorFlow round to float32 first.

types:
  T: [any, float8_e4m3fn, float8_e5m2]
attrs:
  dtype: {type: dtype, choices: [any, float8_e4m3fn, float8_e5m2], doc: The dtype of the result.}
outputs:
  y:
    dtype: dtype
    accuracy: rounded
    unspecified_where: dtype in integer and T not in integer and T != bool and not fits(x, dtype)
errors:
  keeps-imaginary-part:
    when: T in complex
    require: dtype in complex or dtype == bool
    raise: DTypeError
    message: "{dtype} would lose the imaginary part of {T}; take the real part first"
gradient: [x]

examples:
  - given: {x: [-1.75, 0.5, 2.75], dtype: int32}
    gives: {y: [-1, 0, 2]}
  - given: {x: [-1, 300], dtype: uint8}
    gives: {y: {dtype: uint8, data: [255, 44]}}
  - given: {x: [0, 0.5, .nan], dtype: bool}
    gives: {y: [false, true, true]}
  - doc: The first lies just above a tie, and the second just below the overflow.
    given: {x: {dtype: float64, data: [2049.00001, 65519.9999]}, dtype: float16}
    gives: {y: {dtype: float16, data: [2050, 65504]}}
