format: 1
op: attention
summary: Average the values, by how well each key matches each query.
types:
  T: [float16, bfloat16, float32]
inputs:
  query: {dtype: T, shape: [queries, dim], hints: {finite: true}, doc: The queries.}
  key: {dtype: T, shape: [keys, dim], hints: {finite: true}, doc: The keys.}
  value: {dtype: T, shape: [keys, dim], hints: {finite: true}, doc: The values.}
outputs:
  y: {dtype: T, shape: [queries, dim], accuracy: derived, doc: The averages.}
errors:
  has-keys: {require: keys >= 1 and dim >= 1, raise: ShapeError, message: key must not be empty}
gradient: [query, key, value]
