format: 1
inputs:
  x: {dtype: T, shape: [dims...], doc: The values.}
attrs:
  axis: {type: axes, of: x, default: null, doc: "The axes to reduce. None is all of them, and an empty list is none."}
  keepdims: {type: bool, default: false, doc: "Whether the reduced axes stay, with size 1."}
let:
  kept: "[1 if i in axis else n for i, n in enumerate(dims) if keepdims or i not in axis]"
outputs:
  y: {dtype: T, shape: [kept...], accuracy: derived, doc: The result.}
