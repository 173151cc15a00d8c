include: _heads
op: attention
summary: Average the values, by how well each key matches each query.
doc: |
  The result is `softmax(query @ key.T * scale) @ value` in each head, over the keys that a query sees.
  Head h reads the keys and values of head `h // (heads // kv_heads)`. A key is seen if `mask`, `causal`
  and `window` all allow it. A query that sees none gives zeros, and has a zero gradient.

  The probabilities may be rounded to `T` before they weight the values, as flash kernels do. The
  kernels work on a block of queries at a time, gradients included, so memory is linear in the length.

  The inputs must be finite. Kernels differ in which blocks they skip, so a NaN or an infinity may or
  may not reach the queries that do not see it.
aliases: [SDPA, scaled_dot_product_attention]
mirrors: {torch: torch.nn.functional.scaled_dot_product_attention, jax: jax.nn.dot_product_attention}
departures:
  - The length comes before the heads, as in `jax.nn`. In PyTorch it comes after.
  - A query that sees no key gives zeros, as in PyTorch. In `jax.nn` it gives the mean of the values.
  - "`mask` has no axis for the heads, and may be given together with `causal`."

inputs:
  query: {dtype: T, shape: [batch, q_len, heads, dim], hints: {finite: true}, doc: The queries.}
  key: {dtype: T, shape: [batch, kv_len, kv_heads, dim], hints: {finite: true}, doc: The keys.}
  value: {dtype: T, shape: [batch, kv_len, kv_heads, dim], hints: {finite: true}, doc: The values.}
  mask: {dtype: bool, shape: [batch, q_len, kv_len], optional: true, doc: True where a query sees a key.}
attrs:
  causal: {type: bool, default: false, doc: "Whether query i sees only the keys up to i, counting both from the start."}
  window: {type: int, default: null, min: 0, doc: Query i sees only the keys j with `|i - j| <= window`.}
signature: [query, key, value, mask, causal, window, scale]
outputs:
  output: {dtype: T, shape: [batch, q_len, heads, dim], accuracy: derived, doc: The averages.}
gradient: [query, key, value]
hints:
  # The reference holds all the scores, and the keys once for each head.
  where: ["max(batch, 1) * max(heads, 1) * q_len * kv_len <= 500000", batch * heads * kv_len * dim <= 2100000]
sizes:
  gpt2: {batch: 1, q_len: 192, kv_len: 192, heads: 12, kv_heads: 12, dim: 64}
  llama-decoding: {batch: 1, q_len: 1, kv_len: 512, heads: 32, kv_heads: 8, dim: 128}

examples:
  - doc: The keys match equally well, so each query gets the mean of the values that it sees.
    given: {query: [[[[1]], [[1]]]], key: [[[[0]], [[0]]]], value: [[[[2]], [[4]]]], causal: true}
    gives: {output: [[[[2]], [[3]]]]}
  - doc: The first query sees no key.
    given: {query: [[[[1]], [[1]]]], key: [[[[0]], [[0]]]], value: [[[[2]], [[4]]]], mask: [[[false, false], [false, true]]]}
    gives: {output: [[[[0]], [[4]]]]}
  - given: {query: [[[[1]]]], key: [[[[1], [1]]]], value: [[[[1], [1]]]]}
    raises: heads-form-groups
