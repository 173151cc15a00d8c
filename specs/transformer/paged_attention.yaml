include: _heads
op: paged_attention
summary: Attention of one query token for each sequence, over a cache of keys and values in pages.
doc: |
  Token t of sequence b is in row `t % page_size` of the page `page_table[b, t // page_size]`. The query
  sees the first `lengths[b]` tokens, with heads, `softcap`, `sinks` and rounding as in `attention`.
  Sequences may share pages.

  What lies past a length never reaches the result: neither a NaN in a page, nor an entry of
  `page_table` that names no page. Nor does what lies before the window, so those pages may be freed.
  What is seen must be finite. A length of 0 gives zeros.

  In compiled code a sequence with a bad length or a bad page gives NaN. There is no gradient.

inputs:
  query: {dtype: T, shape: [batch, heads, dim], hints: {finite: true}, doc: The newest token of each sequence.}
  key_pages: {dtype: T, shape: [pages, page_size, kv_heads, dim], doc: The cache of keys.}
  value_pages: {dtype: T, shape: [pages, page_size, kv_heads, value_dim], doc: The cache of values.}
  page_table: {dtype: [int32, int64], shape: [batch, slots], doc: "The pages of each sequence, in order."}
  lengths: {dtype: [int32, int64], shape: [batch], doc: The number of cached tokens of each sequence.}
  sinks:
    dtype: T
    may_be_float32: true
    shape: [heads]
    optional: true
    hints: {max: 8}
    doc: A logit for each head, as in `attention`.
attrs:
  window: {type: int, default: null, min: 0, doc: "The query stands at `lengths - 1`, and sees only itself and so many tokens before it."}
signature: [query, key_pages, value_pages, page_table, lengths, scale, window, softcap, sinks]
let:
  # No cache is longer, and a position plus this still fits an int32.
  reach: 1000000000 if window is None else min(window, 1000000000)
outputs:
  output: {dtype: T, shape: [batch, heads, value_dim], accuracy: derived, doc: The averages.}
errors:
  has-pages:
    require: pages >= 1 and page_size >= 1
    raise: ShapeError
    message: the cache must have room for at least one token
  length-in-range:
    require: 0 <= lengths <= slots * page_size
    raise: OutOfRangeError
    message: "lengths{at} = {lengths} is not in [0, {slots * page_size}]"
    compiled: nan
  page-in-range:
    require: >-
      0 <= page_table < pages or (position(page_table, 1) * page_size >= lengths[:, None]
      or (position(page_table, 1) + 1) * page_size + reach < lengths[:, None])
    raise: OutOfRangeError
    message: "page_table{at} = {page_table} is not in [0, {pages})"
    compiled: nan
autocast: lower
hints:
  where:
    # The reference gathers each sequence's pages, for each head.
    - "batch * slots * page_size * max(heads, kv_heads) * max([dim, value_dim, 1]) <= 2000000"
    # A lower cap makes all the scores alike, which hides any fault in them.
    - softcap is None or softcap >= 0.5
  inputs: finite_where_seen
  opt_in:
    arguments: [window, softcap, sinks]
    sizes: {value_dim: value_dim == dim}
sizes:
  llama: {batch: 2, heads: 32, kv_heads: 8, dim: 128, value_dim: 128, pages: 32, page_size: 16, slots: 12}

examples:
  - doc: The sequence has page 1 and half of page 0.
    given:
      query: [[[1]]]
      key_pages: [[[[0]], [[.nan]]], [[[0]], [[0]]]]
      value_pages: [[[[9]], [[.nan]]], [[[1]], [[2]]]]
      page_table: [[1, 0, -1]]
      lengths: [3]
    gives: {output: [[[4]]]}
  - doc: The window holds the last two tokens, so the first page has been freed. The sink weighs as much as each.
    given:
      query: [[[1]]]
      key_pages: [[[[.nan]], [[0]]], [[[0]], [[.nan]]]]
      value_pages: [[[[.nan]], [[2]]], [[[4]], [[.nan]]]]
      page_table: [[-1, 0, 1]]
      lengths: [5]
      window: 1
      sinks: [0]
    gives: {output: [[[2]]]}
  - given: {query: [[[1]]], key_pages: [[[[0]]]], value_pages: [[[[0]]]], page_table: [[0, -1]], lengths: [2]}
    raises: page-in-range
