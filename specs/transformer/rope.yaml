format: 1
op: rope
summary: Rotate pairs of features by an angle for each position.
doc: |
  Pair i, `(a, b)`, becomes `(a * cos[i] - b * sin[i], b * cos[i] + a * sin[i])`, in every head. It is
  the features `i` and `i + pairs`, as in Llama's and GPT-NeoX's checkpoints for `transformers`. With
  `interleaved` it is `2 * i` and `2 * i + 1`, as in GPT-J.

  Only the first `2 * pairs` features of a head turn. Any others pass unchanged, which is partial RoPE.
aliases: [rotary_embedding, RotaryEmbedding]

types:
  T: floating
inputs:
  x: {dtype: T, shape: [batch, length, heads, dim], doc: Queries or keys.}
  cos: {dtype: T, may_be_float32: true, shape: [tables, length, pairs], doc: "The cosine of each pair's angle, for each sequence or once for all."}
  sin: {dtype: T, may_be_float32: true, shape: [tables, length, pairs], doc: The sines.}
attrs:
  interleaved: {type: bool, default: false, doc: Whether a pair is two neighbours.}
outputs:
  y: {dtype: T, shape: [batch, length, heads, dim], accuracy: derived, doc: The rotated features.}
errors:
  angle-per-pair:
    require: 2 * pairs <= dim
    raise: ShapeError
    message: "x has {dim} features, but cos and sin have angles for {pairs} pairs"
  tables-fit-batch:
    require: tables == 1 or tables == batch
    raise: ShapeError
    message: "cos and sin have {tables} tables, but must have 1 or one for each of {batch} sequences"
gradient: [x, cos, sin]
autocast: first
sizes:
  llama: {batch: 1, length: 128, heads: 32, dim: 128, pairs: 64}
  phi-2: {batch: 1, length: 128, heads: 32, dim: 80, pairs: 16}

examples:
  - doc: The first pair makes a quarter turn, and the second stays.
    given: {x: [[[[1, 2, 3, 4]]]], cos: [[[0, 1]]], sin: [[[1, 0]]]}
    gives: {y: [[[[-3, 2, 1, 4]]]]}
  - given: {x: [[[[1, 2, 3, 4]]]], cos: [[[0, 1]]], sin: [[[1, 0]]], interleaved: true}
    gives: {y: [[[[-2, 1, 3, 4]]]]}
  - doc: There is one pair, so only the first two features turn.
    given: {x: [[[[1, 2, 3, 4]]]], cos: [[[0]]], sin: [[[1]]]}
    gives: {y: [[[[-2, 1, 3, 4]]]]}
  - given: {x: [[[[1, 2]]]], cos: [[[1, 1]]], sin: [[[0, 0]]]}
    raises: angle-per-pair
