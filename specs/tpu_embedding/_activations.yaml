# An op that gives activations.
include: [_shapes]

outputs:
  outputs:
    for: i in range(len(shapes))
    dtype: float32
    shape: ["shapes[i]..."]
    accuracy: {terms: 2}
    doc: |
      The activations of each feature, or of each table if the config has no features. The magnitude
      in their bound is a running error analysis of the lookup and of every update before it.
