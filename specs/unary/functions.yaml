format: 1
include: _elementwise
types: {T: floating}
outputs: {y: {accuracy: derived}}
gradient: [x]
ops:
  sqrt: {summary: "The square root, which is NaN below 0.", reference: "numpy:sqrt", mirrors: {torch: torch.sqrt},
    examples: [{given: {x: [4, 0, -1]}, gives: {y: [2, 0, .nan]}}]}
  rsqrt: {summary: One over the square root., mirrors: {torch: torch.rsqrt},
    examples: [{given: {x: [4, 0, .inf, -1]}, gives: {y: [0.5, .inf, 0, .nan]}}]}
  reciprocal: {summary: One over each element., reference: "numpy:reciprocal", mirrors: {torch: torch.reciprocal},
    examples: [{given: {x: [4, 0, -0.0]}, gives: {y: [0.25, .inf, -.inf]}}]}
  exp: {summary: The exponential function., reference: "numpy:exp", mirrors: {torch: torch.exp},
    examples: [{given: {x: [0, 1, -.inf]}, gives: {y: [1, 2.7182818, 0]}}]}
  expm1: {summary: "`exp(x) - 1`, accurate near 0 too.", reference: "numpy:expm1", mirrors: {torch: torch.expm1},
    examples: [{given: {x: [1e-10, 1, -.inf]}, gives: {y: [1e-10, 1.7182818, -1]}}]}
  log: {summary: "The natural logarithm, which is NaN below 0.", reference: "numpy:log", mirrors: {torch: torch.log},
    examples: [{given: {x: [1, 2, 0, -1]}, gives: {y: [0, 0.6931472, -.inf, .nan]}}]}
  log1p: {summary: "`log(1 + x)`, accurate near 0 too.", reference: "numpy:log1p", mirrors: {torch: torch.log1p},
    examples: [{given: {x: [1e-10, 1, -1]}, gives: {y: [1e-10, 0.6931472, -.inf]}}]}
  log2: {summary: The logarithm to base 2., reference: "numpy:log2", mirrors: {torch: torch.log2},
    examples: [{given: {x: [8, 0.5, 0]}, gives: {y: [3, -1, -.inf]}}]}
  sin: {summary: The sine of an angle in radians., reference: "numpy:sin", mirrors: {torch: torch.sin},
    examples: [{given: {x: [0, 1, .inf]}, gives: {y: [0, 0.841471, .nan]}}]}
  cos: {summary: The cosine of an angle in radians., reference: "numpy:cos", mirrors: {torch: torch.cos},
    examples: [{given: {x: [0, 1, .inf]}, gives: {y: [1, 0.5403023, .nan]}}]}
  tan: {summary: The tangent of an angle in radians., reference: "numpy:tan", mirrors: {torch: torch.tan},
    examples: [{given: {x: [0, 1]}, gives: {y: [0, 1.5574077]}}]}
  asin: {summary: "The inverse sine, which is NaN beyond -1 and 1.", reference: "numpy:arcsin", mirrors: {torch: torch.asin},
    aliases: [arcsin], examples: [{given: {x: [0, 1, 2]}, gives: {y: [0, 1.5707964, .nan]}}]}
  acos: {summary: "The inverse cosine, which is NaN beyond -1 and 1.", reference: "numpy:arccos", mirrors: {torch: torch.acos},
    aliases: [arccos], examples: [{given: {x: [1, -1, 2]}, gives: {y: [0, 3.1415927, .nan]}}]}
  atan: {summary: The inverse tangent., reference: "numpy:arctan", mirrors: {torch: torch.atan},
    aliases: [arctan], examples: [{given: {x: [1, -.inf]}, gives: {y: [0.7853982, -1.5707964]}}]}
  sinh: {summary: The hyperbolic sine., reference: "numpy:sinh", mirrors: {torch: torch.sinh},
    examples: [{given: {x: [0, 1, -89]}, gives: {y: [0, 1.1752012, -2.2448064e38]}}]}
  cosh: {summary: The hyperbolic cosine., reference: "numpy:cosh", mirrors: {torch: torch.cosh},
    examples: [{given: {x: [0, 1, -89]}, gives: {y: [1, 1.5430807, 2.2448064e38]}}]}
  tanh: {summary: The hyperbolic tangent., reference: "numpy:tanh", mirrors: {torch: torch.tanh},
    examples: [{given: {x: [0, 1, -1000]}, gives: {y: [0, 0.7615942, -1]}}]}
  asinh: {summary: The inverse hyperbolic sine., reference: "numpy:arcsinh", mirrors: {torch: torch.asinh},
    aliases: [arcsinh], examples: [{given: {x: [0, 1, -1e30]}, gives: {y: [0, 0.8813736, -69.7707]}}]}
  acosh: {summary: "The inverse hyperbolic cosine, which is NaN below 1.", reference: "numpy:arccosh", mirrors: {torch: torch.acosh},
    aliases: [arccosh], examples: [{given: {x: [1, 2, 1e30, 0]}, gives: {y: [0, 1.316958, 69.7707, .nan]}}]}
  atanh: {summary: "The inverse hyperbolic tangent, which is NaN beyond -1 and 1.", reference: "numpy:arctanh", mirrors: {torch: torch.atanh},
    aliases: [arctanh], examples: [{given: {x: [0.5, -1, 2]}, gives: {y: [0.5493062, -.inf, .nan]}}]}
  erf: {summary: The error function., reference: "scipy.special:erf", mirrors: {torch: torch.erf},
    examples: [{given: {x: {dtype: float64, data: [0, 1, -1e300]}}, gives: {y: {dtype: float64, data: [0, 0.8427007929497149, -1]}}}]}
  sigmoid: {summary: "The logistic function, `1 / (1 + exp(-x))`.", reference: "scipy.special:expit", mirrors: {torch: torch.sigmoid},
    aliases: [expit, logistic], examples: [{given: {x: [-1000, 0, 1, 1000]}, gives: {y: [0, 0.5, 0.7310586, 1]}}]}
  silu: {summary: "`x * sigmoid(x)`, which is NaN for -inf.", mirrors: {torch: torch.nn.functional.silu},
    aliases: [swish], examples: [{given: {x: [-1000, 0, 1, 1000]}, gives: {y: [0, 0, 0.7310586, 1000]}}]}
