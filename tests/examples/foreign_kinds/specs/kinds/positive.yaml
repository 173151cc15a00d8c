format: 1
op: positive
summary: A size that the data decides, a kernel that exists already, and no gradient.
inputs:
  x: {dtype: float32, shape: [rows], doc: The values.}
data_dependent: [found]
outputs:
  y: {dtype: float32, shape: [found], accuracy: exact, doc: Those above zero.}
kernel: {foreign: true, paths: {numpy: "kinds.kernels.numpy.kinds:above_zero"}}
