"""Every use of a JAX API that is private or experimental.

Nothing here fails at import. A rename stops the one feature that needs it, with a message that names it.
"""

from __future__ import annotations

import warnings
from typing import Any

import jax

from opspec.runtimes.common.private_names import find, missing, require


def is_tracer(value: object) -> bool:
    """Say whether a value stands for an array that is being transformed."""
    tracer = find("jax.core:Tracer")
    return isinstance(value, tracer) if tracer else hasattr(type(value), "to_concrete_value")


def concrete_value(tracer: Any) -> Any:
    """Return the array behind a tracer of eager differentiation, or None if it has none."""
    if hasattr(tracer, "to_concrete_value"):
        return tracer.to_concrete_value()
    name = "jax.core:Tracer.to_concrete_value"
    warnings.warn(missing(name, "Raising for a bad value under an eager jax.grad"), stacklevel=2)
    return None


def outside_tracing() -> Any:
    """Return a context in which JAX runs eagerly, even while a caller is being traced."""
    return require("jax.core:eval_context", "The TPU embedding engine")()


def end_refs(refs: list[Any]) -> None:
    """Make compiled code that holds these Refs fail. It would go on using one that is only frozen."""
    try:
        for ref in refs:
            ref._refs._buf.delete()
    except AttributeError:
        jax.clear_caches()


def checkify(name: str) -> Any:
    """Return a function of JAX's module for checks in compiled code."""
    return require(f"jax.experimental.checkify:{name}", "`checked`")


def gather_across_processes(array: Any) -> Any:
    """Return, on the host, an array that spans several processes."""
    name = "jax.experimental.multihost_utils:process_allgather"
    return require(name, "Reading an array that spans processes")(array, tiled=True)


def topology_description(*arguments: object, **settings: object) -> Any:
    """Return devices that are not there, to compile for."""
    name = "jax.experimental.topologies:get_topology_desc"
    return require(name, "Compiling for a TPU")(*arguments, **settings)


def give_tracers(name: str, attribute: property) -> None:
    """Add an attribute that tracers lack. A tracer asks its abstract value for any such."""
    abstract = find("jax.core:ShapedArray")
    if abstract is not None and not hasattr(abstract, name):
        setattr(abstract, name, attribute)


def extreme_size(which: str, first: Any, second: Any) -> Any:
    """Return the "min" or the "max" of two sizes, which may be symbolic."""
    if isinstance(first, int) and isinstance(second, int):
        return {"min": min, "max": max}[which](first, second)
    return require(f"jax.core:{which}_dim", "Comparing symbolic sizes")(first, second)


def for_primitives(name: str) -> Any:
    """Return `Primitive`, or one of the modules that hold a primitive's rules: ad, batching and mlir."""
    path = "jax.extend.core:Primitive" if name == "Primitive" else f"jax.interpreters.{name}"
    return require(path, "A foreign kernel")
