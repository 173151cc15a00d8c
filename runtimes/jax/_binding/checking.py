"""`checked`: compiled code that reports a broken rule after it has run.

Checks are emitted only under `checked`. A dormant one would stop `jax.export` from serializing, and
slow down the whole of the caller's function.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from opspec import errors
from opspec.runtimes.common.aliases import RuleValue
from opspec.runtimes.common.deferred import Deferred
from opspec.runtimes.common.literals import Array
from opspec.runtimes.jax._private import checkify, is_tracer

_P = ParamSpec("_P")
_R = TypeVar("_R")

# Part of JAX's cache keys, so that a jitted function is traced apart with and without checks.
checking = jax.make_user_context(False)
# Whether `checked` has replaced a variable among its arguments by its value.
reads_variables = jax.make_user_context(False)
_REPORT = re.compile("\x1e(.*?)\x1f(.*?)\x1f(.*?)\x1f(.*?)\x1e", re.DOTALL)


def unwrapped(value: Any) -> Any:
    """Return the array inside a Flax or a Keras variable, and anything else as it is."""
    if isinstance(value, jax.Array | jax.Ref):
        return value
    # Asked of the class, since Flax's variables pass unknown names on to what they hold.
    opener = getattr(type(value), "__jax_array__", None) or getattr(type(value), "unbox", None)
    return opener(value) if opener else value


def is_variable(value: Any) -> bool:
    """Say whether a value is a Ref, or a Flax or a Keras variable."""
    is_wrapper = not isinstance(value, jax.Array) and hasattr(type(value), "__jax_array__")
    return isinstance(value, jax.Ref) or is_wrapper


def unfit_message(name: str, array: Array) -> str | None:
    """What is wrong, if narrowing the host array as JAX does would change an integer in it."""
    narrow = jax.dtypes.canonicalize_dtype(array.dtype) if array.dtype.kind in "iu" else array.dtype
    if narrow == array.dtype or not array.size:
        return None
    limits = np.iinfo(narrow)
    worst = next(
        (int(v) for v in (array.max(), array.min()) if not limits.min <= v <= limits.max), None
    )
    return (
        None
        if worst is None
        else f"{name} holds {worst}, which does not fit {narrow}; turn on jax_enable_x64"
    )


def asarray(values: Any) -> jax.Array:
    """`jnp.asarray`, but it raises OutOfRangeError where that would wrap a 64-bit integer.

    Use it on ids before they enter a jitted function, where they would wrap before an op saw them.
    """
    if isinstance(values := unwrapped(values), jax.Array):
        return values
    array = np.asarray(values)
    if message := unfit_message("values", array):
        raise errors.OutOfRangeError("asarray", "values-fits", message)
    return jax.device_put(array)


def emit_check(
    op: str,
    rule: str,
    error: type[errors.OpError],
    ok: jax.Array,
    template: str,
    fields: Sequence[RuleValue],
) -> None:
    if not ok.size:
        return
    place = jnp.unravel_index(jnp.argmin(ok), ok.shape)
    shown: dict[str, Any] = {f"at{axis}": index for axis, index in enumerate(place)}
    at = "[" + ", ".join(f"\x01{key}\x02" for key in shown) + "]" if place else ""
    texts = []
    for field in fields:
        if isinstance(field, Deferred | np.ndarray | np.generic):
            values = jnp.asarray(field.tensor if isinstance(field, Deferred) else field)
            aligned = values.ndim <= ok.ndim and all(
                a in (1, b) for a, b in zip(values.shape[::-1], ok.shape[::-1], strict=False)
            )
            key = f"field{len(shown)}"
            shown[key] = jnp.broadcast_to(values, ok.shape)[place] if aligned else values
            field = f"\x01{key}\x02"
        texts.append(field)
    report = f"\x1e{error.__name__}\x1f{op}\x1f{rule}\x1f{template.format(*texts, at=at)}\x1e"
    form = report.replace("{", "{{").replace("}", "}}").replace("\x01", "{").replace("\x02", "}")
    checkify("check")(ok.all(), form, **shown)


def checked(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Compiles `function`, and after each run raises the first rule that an op in it broke.

    Arrays among the arguments are traced and everything else is static. Apply `checked` last,
    outside `jax.jit`, `jax.vmap` and `jax.grad`.
    """

    @functools.partial(jax.jit, static_argnums=(1, 2))
    def compiled(arrays: list[Any], static: tuple[Any, ...], structure: Any) -> Any:
        def call(arrays: list[Any]) -> _R:
            leaves = [
                other[1] if other else array for array, other in zip(arrays, static, strict=True)
            ]
            args, kwargs = jax.tree.unflatten(structure, leaves)
            return function(*args, **kwargs)

        return checkify("checkify")(call)(arrays)

    @functools.wraps(function)
    def run(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        leaves, structure = jax.tree.flatten((args, kwargs))
        arrays = [
            asarray(leaf) if isinstance(leaf, np.ndarray) else unwrapped(leaf) for leaf in leaves
        ]
        arrays = [array[...] if isinstance(array, jax.Ref) else array for array in arrays]
        static = tuple(None if isinstance(a, jax.Array) else (type(a), a) for a in arrays)
        with checking(True), reads_variables(any(map(is_variable, leaves))):
            failure, result = compiled(
                [None if other else a for a, other in zip(arrays, static, strict=True)],
                static,
                structure,
            )
        if any(map(is_tracer, jax.tree.leaves(failure))):
            raise TypeError(
                "checked cannot raise inside traced code; apply it outside jit, vmap and scan"
            )
        failure = jax.device_get(failure)  # After a shard_map it lies on the mesh.
        if report := _REPORT.search(failure.get() or ""):
            raise getattr(errors, report[1])(*report.groups()[1:])
        failure.throw()
        return result

    return run
