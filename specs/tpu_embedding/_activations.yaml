# An op that gives activations.
include: [_shapes]

outputs:
  outputs:
    for: i in range(len(shapes))
    dtype: float32
    shape: ["shapes[i]..."]
    accuracy: derived
    doc: |
      The activations of each feature, or of each table if the config has no features. Their bound
      carries the error of the lookup and of every update before it.
