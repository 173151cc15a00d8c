"""What the emitter knows of a backend."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """A package of bindings: a backend's, or with `computes` false the shape functions."""

    name: str
    title: str
    support: str
    open_shapes: bool
    computes: bool = True
    exports: tuple[str, ...] = ()
    requires: str = ""
    install: str = ""
    namespace: str | None = None
    portable_wrapper: str | None = None
    variables: bool = False
    autocasts: bool = False
    shards: bool = False
    differentiates: bool = False
    #: Its tensors are NumPy arrays, so it never traces and has no device to keep inputs from.
    is_host: bool = False
