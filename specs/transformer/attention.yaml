include: _heads
op: attention
summary: Average the values, by how well each key matches each query.
doc: |
  The result is `softmax(query @ key.T * scale + bias) @ value` in each head, over the keys that a query
  sees. Head h reads the keys and values of head `h // (heads // kv_heads)`. A key is seen if `mask`,
  `causal`, `window` and `lengths` all allow it, and its bias is not -inf. A query that sees none gives
  zeros, and has a zero gradient. `softcap` applies before the bias.

  To decode over a cache, give `causal=True`, and as `offset` the number of tokens that came before the
  queries. Give `lengths` too if the rest of the cache may hold NaN: what lies past a length reaches no
  result and no gradient. In compiled code a sequence with a bad length gives NaN.

  The probabilities may be rounded to `T` before they weight the values, as flash kernels do. The
  kernels work on a block of queries at a time, gradients included, so memory is linear in the length.
  With a `window`, so is time.

  Otherwise the inputs must be finite, but for -inf in `bias` and `sinks`. Kernels differ in which blocks
  they skip, so a NaN or an infinity may or may not reach the queries that do not see it.
aliases: [SDPA, scaled_dot_product_attention]
mirrors: {torch: torch.nn.functional.scaled_dot_product_attention, jax: jax.nn.dot_product_attention}
departures:
  - The length comes before the heads, as in `jax.nn`. In PyTorch it comes after.
  - A query that sees no key gives zeros, as in PyTorch. In `jax.nn` it gives the mean of the values.
  - "`mask` has no axis for the heads, and may be given together with `causal`."

inputs:
  query: {dtype: T, shape: [batch, q_len, heads, dim], hints: {finite: true}, doc: The queries.}
  key:
    dtype: T
    shape: [batch, kv_len, kv_heads, dim]
    hints: {finite: true, padding: "lengths is not None and position(key, 1) >= lengths[:, None, None, None]"}
    doc: The keys.
  value:
    dtype: T
    shape: [batch, kv_len, kv_heads, value_dim]
    hints: {finite: true, padding: "lengths is not None and position(value, 1) >= lengths[:, None, None, None]"}
    doc: The values.
  mask: {dtype: bool, shape: [batch, q_len, kv_len], optional: true, doc: True where a query sees a key.}
  offset:
    dtype: [int32, int64]
    shape: [sequences...]
    optional: true
    takes_int: true
    doc: Query i stands at position `offset + i` among the keys, for `causal` and `window`. It is one number, 0 by default, or one for each sequence.
  bias:
    dtype: T
    may_be_float32: true
    shape: [bias_dims...]
    optional: true
    hints: {max: 8}
    doc: What is added to the scores. It broadcasts to `[batch, heads, q_len, kv_len]`.
  sinks:
    dtype: T
    may_be_float32: true
    shape: [heads]
    optional: true
    hints: {max: 8}
    doc: A logit for each head, which has no value and takes its share of each softmax. It is neither scaled nor capped, and -inf is none.
  lengths: {dtype: [int32, int64], shape: [batch], optional: true, doc: The number of keys that each sequence has.}
attrs:
  causal: {type: bool, default: false, doc: Whether a query sees only the keys up to its position.}
  window: {type: int, default: null, min: 0, doc: A query at position p sees only the keys j with `|p - j| <= window`.}
signature: [query, key, value, mask, causal, window, scale, offset, bias, softcap, sinks, lengths]
outputs:
  output: {dtype: T, shape: [batch, q_len, heads, value_dim], accuracy: derived, doc: The averages.}
errors:
  offset-by-sequence:
    when: offset is not None
    require: len(sequences) <= 1 and broadcastable(sequences, [batch]) and broadcast(sequences, [batch]) == [batch]
    raise: ShapeError
    message: "offset has shape {sequences}, but must be a scalar or [{batch}]"
  bias-broadcasts:
    when: bias is not None
    require: >-
      len(bias_dims) <= 4 and broadcastable(bias_dims, [batch, heads, q_len, kv_len])
      and broadcast(bias_dims, [batch, heads, q_len, kv_len]) == [batch, heads, q_len, kv_len]
    raise: ShapeError
    message: "bias of shape {bias_dims} does not broadcast to [batch, heads, q_len, kv_len] = {[batch, heads, q_len, kv_len]}"
  length-in-range:
    when: lengths is not None
    require: 0 <= lengths <= kv_len
    raise: OutOfRangeError
    message: "lengths{at} = {lengths} is not in [0, {kv_len}]"
    compiled: nan
autocast: lower
gradient: [query, key, value, bias, sinks]
hints:
  where:
    # The reference holds all the scores, and the keys once for each head.
    - "max(batch, 1) * max(heads, 1) * q_len * kv_len <= 500000"
    - "batch * heads * kv_len * max(dim, value_dim) <= 2100000"
    # A lower cap makes all the scores alike, which hides any fault in them.
    - softcap is None or softcap >= 0.5
  opt_in:
    arguments: [offset, bias, softcap, sinks, lengths]
    sizes: {value_dim: value_dim == dim}
sizes:
  gpt2: {batch: 1, q_len: 192, kv_len: 192, heads: 12, kv_heads: 12, dim: 64, value_dim: 64}
  falcon: {T: bfloat16, batch: 1, q_len: 4, kv_len: 4, heads: 71, kv_heads: 1, dim: 64, value_dim: 64}
  # These two are small enough for `quick` to run whole, with an offset that crosses tiles.
  chunked-prefill: {batch: 2, q_len: 70, kv_len: 300, heads: 4, kv_heads: 2, dim: 16, value_dim: 16, causal: true, sequences: [2]}
  sliding-alibi: {batch: 1, q_len: 70, kv_len: 300, heads: 4, kv_heads: 2, dim: 16, value_dim: 8, causal: true, window: 100, sequences: [], bias_dims: [4, 1, 300]}
  llama-decoding: {batch: 1, q_len: 1, kv_len: 512, heads: 32, kv_heads: 8, dim: 128, value_dim: 128}

examples:
  - doc: The keys match equally well, so each query gets the mean of the values that it sees.
    given: {query: [[[[1]], [[1]]]], key: [[[[0]], [[0]]]], value: [[[[2]], [[4]]]], causal: true}
    gives: {output: [[[[2]], [[3]]]]}
  - doc: The first query sees no key.
    given: {query: [[[[1]], [[1]]]], key: [[[[0]], [[0]]]], value: [[[[2]], [[4]]]], mask: [[[false, false], [false, true]]]}
    gives: {output: [[[[0]], [[4]]]]}
  - doc: A step of decoding. The query is the second token, and the cache's last slot has not been written.
    given: {query: [[[[1]]]], key: [[[[0]], [[0]], [[.nan]]]], value: [[[[2, 0]], [[4, 2]], [[.nan, .nan]]]], causal: true, offset: 1, lengths: [2]}
    gives: {output: [[[[3, 1]]]]}
  - doc: The first query stands before every key.
    given: {query: [[[[1]], [[1]]]], key: [[[[0]], [[0]]]], value: [[[[2]], [[4]]]], causal: true, offset: -1}
    gives: {output: [[[[0]], [[2]]]]}
  - doc: An offset and a window may have any size. The second query is one too far from the first key.
    given: {query: [[[[1]], [[1]]]], key: [[[[0]], [[0]]]], value: [[[[2]], [[4]]]], window: 2147483647, offset: 2147483647}
    gives: {output: [[[[3]], [[4]]]]}
  - doc: The bias hides the second key, and the sink takes half of the weight.
    given: {query: [[[[1]]]], key: [[[[0]], [[0]]]], value: [[[[2]], [[4]]]], bias: [0, -.inf], sinks: [0]}
    gives: {output: [[[[1]]]]}
  - doc: Both scores are far above the cap, so they count alike.
    given: {query: [[[[1]]]], key: [[[[100]], [[200]]]], value: [[[[2]], [[4]]]], softcap: 2}
    gives: {output: [[[[3]]]]}
  - given: {query: [[[[1]]]], key: [[[[1]]]], value: [[[[1]]]], lengths: [2]}
    raises: length-in-range
  - given: {query: [[[[1]]]], key: [[[[1], [1]]]], value: [[[[1], [1]]]]}
    raises: heads-form-groups
