format: 1
include: _elementwise
types: {T: real}
outputs: {y: {accuracy: exact}}
gradient: [x]
ops:
  abs: {summary: The absolute value., doc: The lowest signed integer wraps to itself. The gradient at 0 is 0.,
    reference: "numpy:absolute", mirrors: {torch: torch.abs}, examples: [{given: {x: [-1.5, -0.0, 2]}, gives: {y: [1.5, 0, 2]}}]}
  negative: {summary: Each element with the other sign., doc: "Integers wrap, unsigned ones too.",
    reference: "numpy:negative", mirrors: {torch: torch.neg}, examples: [{given: {x: [-1.5, 0, 2]}, gives: {y: [1.5, -0.0, -2]}}]}
  sign: {summary: "-1, 0 or 1, by the sign of each element.", include: _subnormal, outputs: {y: {zero_sign: any}},
    reference: "numpy:sign", mirrors: {torch: torch.sign}, departures: ["NaN gives NaN, as in the Array API standard. PyTorch gives 0."],
    examples: [{given: {x: [-1.5, 0, .inf, .nan]}, gives: {y: [-1, 0, 1, .nan]}}]}
  relu: {summary: The greater of each element and 0., doc: NaN gives NaN. The gradient at 0 is 0., outputs: {y: {accuracy: rounded}},
    mirrors: {torch: torch.relu}, examples: [{given: {x: [-1.5, 2, -.inf, .nan]}, gives: {y: [0, 2, 0, .nan]}}]}
