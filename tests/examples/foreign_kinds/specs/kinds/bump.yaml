format: 1
op: bump
summary: A kernel that overwrites its input.
inputs:
  x: {dtype: float32, shape: [rows], doc: The values.}
outputs:
  y: {in_place: x, accuracy: rounded, doc: Each plus one.}
kernel: {foreign: true}
