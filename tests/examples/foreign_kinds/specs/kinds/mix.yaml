format: 1
op: mix
summary: Lists, an optional input and several outputs.
types:
  T: [bfloat16, float32, float64, complex128]
inputs:
  parts: {dtype: T, list: true, shape: [n], each: [n], doc: The vectors.}
  bias: {dtype: T, optional: true, shape: [], doc: A factor.}
outputs:
  scaled: {dtype: T, for: "i in range(len(parts))", shape: ["n[i]"], accuracy: derived, doc: Each one.}
  count: {dtype: int64, shape: [], accuracy: exact, doc: How many.}
  first: {dtype: T, shape: ["n[0]"], accuracy: exact, doc: The first.}
gradient: [parts, bias]
kernel: {foreign: true}
