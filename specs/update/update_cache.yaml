format: 1
op: update_cache
summary: Write new tokens into a cache of keys or values, in place.
doc: |
  `cache[b, positions[b, t]]` becomes `values[b, t]`. A cache of shape `[batch, length, kv_heads, dim]` is
  what `attention` takes as its keys or values. Of several tokens of a sequence with one position the last
  wins, on every device, so a ring buffer may be given more tokens than it holds.

  A NumPy array, a PyTorch tensor, a `tf.Variable` and a `jax.Ref` are written without a copy of the cache.
  For a `jax.Array`, use the result and donate the argument to `jax.jit`. There is no gradient.
aliases: [kv_cache, index_copy, TensorScatter]
mirrors: {torch: torch.Tensor.index_put_}
departures:
  - PyTorch leaves the order of repeated positions open, and counts a negative one from the end.

types: {T: any}
inputs:
  cache: {dtype: T, shape: [batch, length, features...], kind: variable, doc: The slots of each sequence.}
  values: {dtype: T, shape: [batch, tokens, features...], doc: The new tokens.}
  positions:
    dtype: [int32, int64]
    shape: [sequences..., tokens]
    doc: The slot of each token, as `[batch, tokens]`, or as `[tokens]` for all sequences alike.
outputs:
  new_cache: {in_place: cache, accuracy: exact, doc: The cache with the tokens in it.}
errors:
  positions-by-sequence:
    require: len(sequences) == 0 or sequences == [batch]
    raise: ShapeError
    message: "positions has shape {shape(positions)}, but must be [{batch}, {tokens}] or [{tokens}]"
  position-in-range:
    require: 0 <= positions < length
    raise: OutOfRangeError
    message: "positions{at} = {positions} is not in [0, {length})"
    compiled: drop
sizes:
  llama-decoding: {batch: 2, sequences: [2], length: 128, tokens: 1, features: [8, 128]}
  llama-prefill: {batch: 1, sequences: [], length: 128, tokens: 48, features: [8, 128]}

examples:
  - doc: Each sequence has reached its own position.
    given: {cache: [[[1], [0], [0]], [[2], [3], [0]]], values: [[[7]], [[8]]], positions: [[1], [2]]}
    gives: {new_cache: [[[1], [7], [0]], [[2], [3], [8]]]}
  - doc: The last token for a slot wins.
    given: {cache: [[0, 0], [0, 0]], values: [[1, 2, 3], [4, 5, 6]], positions: [0, 1, 0]}
    gives: {new_cache: [[3, 2], [6, 5]]}
  - {given: {cache: [[0, 0]], values: [[1]], positions: [[2]]}, raises: position-in-range}
