format: 1
op: einsum
summary: Sum products of tensors over the axes that an equation names.
doc: |
  An equation such as `ij,jk->ik` has a letter for each axis of each operand, and after the arrow
  for each axis of the result. The other letters are summed over. Axes of one letter have one size.
types:
  T: floating
inputs:
  operands: {dtype: T, list: true, shape: [sizes...], each: [sizes], doc: One tensor for each term.}
attrs:
  equation: {type: str, doc: "Terms of letters with commas between, then `->` and the result's letters."}
signature: [equation, operands]
queries:
  is_equation: {takes: [str], returns: bool, doc: Whether a text is an equation.}
  term_ranks: {takes: [str], returns: "list[int]", doc: How many letters each term has.}
  sizes_agree: {takes: [str, "list[list[int]]"], returns: bool, doc: Whether each letter has one size.}
  result_shape: {takes: [str, "list[list[int]]"], returns: "list[int]", doc: The sizes of the result's letters.}
outputs:
  y: {dtype: T, shape: ["result_shape(equation, sizes)..."], accuracy: derived, doc: The sums.}
errors:
  equation-parses:
    require: is_equation(equation)
    raise: InvalidArgumentError
    message: "'{equation}' is not an equation like 'ij,jk->ik'"
  letter-per-axis:
    require: "[len(run) for run in sizes] == term_ranks(equation)"
    raise: ShapeError
    message: "'{equation}' needs operands of ranks {term_ranks(equation)}, not of shapes {sizes}"
  size-per-letter:
    require: sizes_agree(equation, sizes)
    raise: ShapeError
    message: "the shapes {sizes} give a letter of '{equation}' two sizes"
gradient: [operands]
examples:
  - given: {equation: "ij,jk->ik", operands: [[[1, 2], [3, 4]], [[1], [10]]]}
    gives: {y: [[21], [43]]}
  - given: {equation: "bqd,bkd->bqk", operands: [[[[1, 2]]], [[[1, 10], [0, 1]]]]}
    gives: {y: [[[21, 2]]]}
  - given: {equation: "i,j->ji", operands: [[1, 2], [1, 10]]}
    gives: {y: [[1, 2], [10, 20]]}
  - given: {equation: "ij,ji->", operands: [[[1, 2], [3, 4]], [[1, 10], [0, 0]]]}
    gives: {y: 31}
  - given: {equation: "ijk->ki", operands: [[[[1, 2], [3, 4]]]]}
    gives: {y: [[4], [6]]}
  - given: {equation: "ii->i", operands: [[[1, 2], [3, 4]]]}
    gives: {y: [1, 4]}
  - given: {equation: "bi,ij,bj->b", operands: [[[1, 2]], [[1], [10]], [[2]]]}
    gives: {y: [42]}
  - given: {equation: "ij,jk->ik", operands: [[[1, 2]], [[1, 2]]]}
    raises: size-per-letter
  - given: {equation: "ij->i", operands: [[1, 2]]}
    raises: letter-per-axis
  - given: {equation: "i->j", operands: [[1, 2]]}
    raises: equation-parses
