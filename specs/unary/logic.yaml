format: 1
include: _elementwise
types: {T: any}
outputs: {y: {dtype: bool, accuracy: exact}}
ops:
  isnan: {summary: "Whether each element is NaN, or has a part that is.", reference: "numpy:isnan", mirrors: {torch: torch.isnan},
    examples: [{given: {x: [1, .inf, .nan]}, gives: {y: [false, false, true]}}]}
  isinf: {summary: "Whether each element is infinite, or has a part that is.", reference: "numpy:isinf", mirrors: {torch: torch.isinf},
    examples: [{given: {x: [1, -.inf, .nan]}, gives: {y: [false, true, false]}}]}
  logical_not: {summary: Whether each element is false., types: {T: bool}, reference: "numpy:logical_not", mirrors: {torch: torch.logical_not},
    examples: [{given: {x: [true, false]}, gives: {y: [false, true]}}]}
  bitwise_invert: {summary: Flip every bit., types: {T: [bool, integer]}, outputs: {y: {dtype: T}}, reference: "numpy:invert",
    mirrors: {torch: torch.bitwise_not}, aliases: [bitwise_not], examples: [{given: {x: [0, 5, -1]}, gives: {y: [-1, -6, 0]}}]}
