include: _heads
op: paged_attention
summary: Attention of one query token for each sequence, over a cache of keys and values in pages.
doc: |
  Token t of sequence b is in row `t % page_size` of the page `page_table[b, t // page_size]`. The query
  sees the first `lengths[b]` tokens, with heads and rounding as in `attention`. Sequences may share pages.

  What lies past a length never reaches the result: neither a NaN in a page, nor an entry of
  `page_table` that names no page. What is seen must be finite. A length of 0 gives zeros.

  In compiled code a sequence with a bad length or a bad page gives NaN. There is no gradient.

inputs:
  query: {dtype: T, shape: [batch, heads, dim], hints: {finite: true}, doc: The newest token of each sequence.}
  key_pages: {dtype: T, shape: [pages, page_size, kv_heads, dim], doc: The cache of keys.}
  value_pages: {dtype: T, shape: [pages, page_size, kv_heads, dim], doc: The cache of values.}
  page_table: {dtype: [int32, int64], shape: [batch, slots], doc: "The pages of each sequence, in order."}
  lengths: {dtype: [int32, int64], shape: [batch], doc: The number of cached tokens of each sequence.}
outputs:
  output: {dtype: T, shape: [batch, heads, dim], accuracy: derived, doc: The averages.}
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
    require: 0 <= page_table < pages or position(page_table, 1) * page_size >= lengths[:, None]
    raise: OutOfRangeError
    message: "page_table{at} = {page_table} is not in [0, {pages})"
    compiled: nan
hints:
  # The reference gathers each sequence's pages, for each head.
  where: ["batch * slots * page_size * max(heads, kv_heads) * max(dim, 1) <= 2000000"]
  inputs: finite_where_seen
sizes:
  llama: {batch: 2, heads: 32, kv_heads: 8, dim: 128, pages: 32, page_size: 16, slots: 12}

examples:
  - doc: The sequence has page 1 and half of page 0.
    given:
      query: [[[1]]]
      key_pages: [[[[0]], [[.nan]]], [[[0]], [[0]]]]
      value_pages: [[[[9]], [[.nan]]], [[[1]], [[2]]]]
      page_table: [[1, 0, -1]]
      lengths: [3]
    gives: {output: [[[4]]]}
  - given: {query: [[[1]]], key_pages: [[[[0]]]], value_pages: [[[[0]]]], page_table: [[0, -1]], lengths: [2]}
    raises: page-in-range
