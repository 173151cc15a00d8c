"""Rules on traced JAX arrays."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.deferred import Deferred


def _signed(values: Any) -> Any:
    """Integers at JAX's widest signed dtype, saturating where that is too narrow."""
    limits = np.iinfo(jax.dtypes.canonicalize_dtype(np.int64))
    if values.dtype.kind == "b" or np.can_cast(values.dtype, limits.dtype):
        return values.astype(limits.dtype)
    low = max(limits.min, np.iinfo(values.dtype).min)
    return values.clip(values.dtype.type(low), values.dtype.type(limits.max)).astype(limits.dtype)


class Traced(Deferred):
    @property
    def dtype(self) -> str:
        return str(self.tensor.dtype.name)

    def apply(self, function: str, *operands: RuleValue) -> Deferred:
        plain = [
            operand.tensor if isinstance(operand, Deferred) else operand for operand in operands
        ]
        if function == "subscript":
            return Traced(plain[0][plain[1]])
        if function == "position":
            return Traced(
                jax.lax.broadcasted_iota(np.int32, plain[0].shape, plain[1] % plain[0].ndim)
            )
        if function == "widen":
            return Traced(_signed(plain[0])) if plain[0].dtype.kind in "biu" else self
        # Without a dtype of its own, a symbolic size would wrap to that of a narrow operand.
        plain = [jnp.asarray(p).astype(int) if jax.export.is_symbolic_dim(p) else p for p in plain]
        integers = [p for p in plain if getattr(p, "dtype", np.dtype(float)).kind in "iu"]
        if len({p.dtype for p in integers}) > 1:
            plain = [_signed(p) if any(p is i for i in integers) else p for p in plain]
        elif integers:
            # JAX reads a Python number as signed, which the top half of uint32 is not.
            scalar = integers[0].dtype.type
            plain = [
                scalar(p) if type(p) is int and p >= 2**31 and function != "where" else p
                for p in plain
            ]
        # The rule language broadcasts and promotes, whatever the caller allows in its own code.
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            return Traced(getattr(jnp, function)(*plain))
