"""JAX's reductions."""

from __future__ import annotations

import jax
import jax.numpy as jnp

from opspec.conformance.builtin.natives.reduction_differences import FLUSHES
from opspec.conformance.natives import table

_WIDENS = "With `jax_enable_x64`, by default it widens bools and integers to 64 bits."
_FLATTENS = "By default it flattens `x`."


def _total(x: jax.Array) -> str | None:
    """Return the dtype of a sum of bools or integers."""
    if x.dtype.kind not in "biu":
        return None
    return ("uint" if x.dtype.kind == "u" else "int") + ("64" if x.itemsize == 8 else "32")


OPS = table(
    sum=(lambda x, axis, keepdims: jnp.sum(x, axis, _total(x), keepdims=keepdims), _WIDENS),
    prod=(lambda x, axis, keepdims: jnp.prod(x, axis, _total(x), keepdims=keepdims), _WIDENS),
    mean=lambda x, axis, keepdims: jnp.mean(x, axis, keepdims=keepdims),
    var=lambda x, axis, correction, keepdims: jnp.var(x, axis, ddof=correction, keepdims=keepdims),
    max=lambda x, axis, keepdims: jnp.max(x, axis, keepdims=keepdims),
    min=lambda x, axis, keepdims: jnp.min(x, axis, keepdims=keepdims),
    any=(lambda x, axis, keepdims: jnp.any(x, axis, keepdims=keepdims), FLUSHES),
    all=(lambda x, axis, keepdims: jnp.all(x, axis, keepdims=keepdims), FLUSHES),
    logsumexp=lambda x, axis, keepdims: jax.nn.logsumexp(x, axis, keepdims=keepdims),
    argmax=(lambda x, axis, keepdims: jnp.argmax(x, axis, keepdims=keepdims), _FLATTENS, FLUSHES),
    argmin=(lambda x, axis, keepdims: jnp.argmin(x, axis, keepdims=keepdims), _FLATTENS, FLUSHES),
    cumulative_sum=(lambda x, axis: jnp.cumsum(x, axis, _total(x)), _FLATTENS),
    log_softmax=lambda x, axis: jax.nn.log_softmax(x, axis),
)
