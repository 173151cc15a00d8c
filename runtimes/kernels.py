"""Finds a family's kernels for a backend: op by op its own, or else the portable one."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NoReturn

from opspec.runtimes.common.call import BaseCall
from opspec.runtimes.common.portable import Kernel, Signature, for_backend

__all__ = ["Signature", "find_kernels"]


def _module_if_present(name: str) -> ModuleType | None:
    """Return None if a module or its package is missing. An error inside one that is there is raised."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            return None
        raise


def _missing(message: str) -> Kernel:
    def kernel(*_: object, **__: object) -> NoReturn:
        raise NotImplementedError(message)

    return kernel


def find_kernels(
    call: type[BaseCall],
    own: str,
    portable: str,
    namespace: str | None,
    wrapper: str | None,
    ops: Mapping[str, Signature | None],
) -> Any:
    """Return a module with a kernel for each of `ops`. One without a signature cannot be portable.

    `own` and `portable` name the family's two modules. `namespace` and `wrapper` are the backend's.
    """
    module = _module_if_present(own)
    lacking = {op: signature for op, signature in ops.items() if not hasattr(module, op)}
    if module is not None and not lacking:
        return module
    kernels = ModuleType(own)
    if module is not None:  # Not a copy, so that a test may replace a kernel in its own module.
        vars(kernels)["__getattr__"] = functools.partial(getattr, module)
    shared = _module_if_present(portable) if namespace else None
    for op, signature in lacking.items():
        if namespace and signature and hasattr(shared, op):
            xp = importlib.import_module(namespace)
            kernel = for_backend(getattr(shared, op), signature, xp, call(op))
            if wrapper:
                kernel = pkgutil.resolve_name(wrapper)(kernel, signature)
        else:
            places = f"{portable} or {own}" if namespace and signature else own
            advice = "`opspec scaffold` adds a skeleton"
            kernel = _missing(f"{op} has no kernel: define it in {places}; {advice}")
        setattr(kernels, op, kernel)
    return kernels
