"""JAX kernels for the ops of one tensor that `jax.numpy` lacks or gets wrong."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from opspec._base.dtypes import LOW_PRECISION
from opspec.runtimes.common import unary as common
from opspec.runtimes.jax._algorithms.compiling import jitted
from opspec.runtimes.jax._algorithms.rows import accumulator

_Function = Callable[[Array], Array]


def _rounding_once(function: _Function) -> _Function:
    """Return a kernel that computes half precision in float32."""

    @functools.wraps(function)
    def kernel(x: Array) -> Array:
        return function(x.astype(accumulator(x.dtype))).astype(x.dtype)

    return jitted()(kernel)


def _with_derivative(function: _Function, derivative: _Function) -> _Function:
    result = jax.custom_jvp(function)
    result.defjvps(lambda tangent, _, x: tangent * derivative(x))
    return result


def _bits(x: Array) -> Array:
    return lax.bitcast_convert_type(x, np.dtype(f"int{8 * x.dtype.itemsize}"))


def _log1p(x: Array) -> Array:
    if x.dtype != np.float64:
        return lax.log1p(x)
    # On a CPU, XLA's is off by up to 128 ULPs near -0.41. There 1 + x loses next to nothing.
    return jnp.where(x < -0.25, lax.log(1 + x), lax.log1p(x))


def _atanh(x: Array) -> Array:
    return (_log1p(x) - _log1p(-x)) / 2 if x.dtype == np.float64 else lax.atanh(x)


def _log2(x: Array) -> Array:
    """`jnp.log2` is a quotient of logarithms, which is not whole for every power of two."""
    y = jnp.log2(x)
    return jnp.where(common.is_power_of_two(_bits(x), jnp.finfo(x.dtype).nmant), jnp.rint(y), y)


rsqrt = _rounding_once(lax.rsqrt)
log1p = _rounding_once(_log1p)
log2 = _rounding_once(_with_derivative(_log2, lambda x: 1 / (x * math.log(2))))
atanh = _rounding_once(_atanh)
erf = _rounding_once(lax.erf)
sigmoid = _rounding_once(lax.logistic)
silu = _rounding_once(jax.nn.silu)
# The gradient of `jnp.abs` at zero is 1.
_abs = _with_derivative(jnp.abs, jnp.sign)
_rounded_to_odd = _with_derivative(
    lambda x: lax.bitcast_convert_type(common.rounded_to_odd(_bits(x)), x.dtype), jnp.ones_like
)


@jitted()
def abs(x: Array) -> Array:
    return _abs(x) if jnp.issubdtype(x.dtype, jnp.floating) else jnp.abs(x)


@jitted()
def relu(x: Array) -> Array:
    return jnp.where(x <= 0, 0, x)


@jitted("dtype")
def astype(x: Array, dtype: str) -> Array:
    if x.dtype == np.float64 and dtype == "float16":
        x = _rounded_to_odd(x)
    if dtype in LOW_PRECISION and x.dtype != dtype:
        x = x.astype(np.float32)
    if dtype == "bool" and jnp.iscomplexobj(x):
        return x != 0
    return jnp.astype(x, jax.dtypes.canonicalize_dtype(dtype), copy=True)
