format: 1
types:
  T: floating
attrs:
  scale:
    type: float
    default: null
    require: scale is None or isfinite(scale)
    message: "scale must be finite, not {scale}"
    doc: The factor of the scores. By default it is `dim ** -0.5`.
  softcap:
    type: float
    default: null
    require: softcap is None or (softcap > 0 and isfinite(softcap))
    message: "softcap must be positive and finite, not {softcap}"
    doc: Each scaled score s becomes `softcap * tanh(s / softcap)`.
errors:
  has-features:
    require: dim >= 1
    raise: ShapeError
    message: a head must have at least one feature
  heads-form-groups:
    require: kv_heads >= 1 and heads % kv_heads == 0
    raise: ShapeError
    message: "the {heads} heads of query are not a multiple of the {kv_heads} heads of the keys"
