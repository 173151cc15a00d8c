format: 1
include: _elementwise
doc: The result keeps the dtype, and a zero the sign of `x`. Integers stay as they are. The gradient is 0.
types: {T: real}
outputs: {y: {accuracy: exact}}
gradient: [x]
ops:
  floor: {summary: Round down to a whole number., include: _subnormal, reference: "numpy:floor", mirrors: {torch: torch.floor},
    examples: [{given: {x: [-1.5, -0.5, 0.5, 2]}, gives: {y: [-2, -1, 0, 2]}}]}
  ceil: {summary: Round up to a whole number., include: _subnormal, reference: "numpy:ceil", mirrors: {torch: torch.ceil},
    examples: [{given: {x: [-1.5, -0.5, 0.5, 2]}, gives: {y: [-1, -0.0, 1, 2]}}]}
  round: {summary: "Round to the nearest whole number, and at a tie to the even one.", reference: "numpy:round", mirrors: {torch: torch.round},
    aliases: [rint], examples: [{given: {x: [-0.5, 0.49999997, 1.5, 2.5, 8388609]}, gives: {y: [-0.0, 0, 2, 2, 8388609]}}]}
  trunc: {summary: Round toward zero to a whole number., reference: "numpy:trunc", mirrors: {torch: torch.trunc},
    examples: [{given: {x: [-1.5, -0.5, 0.5, 2.5]}, gives: {y: [-1, -0.0, 0, 2]}}]}
