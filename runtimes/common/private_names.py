"""Looks up a framework's private names when they are first needed, and not at import."""

from __future__ import annotations

import functools
import pkgutil
from importlib import import_module
from typing import Any


@functools.cache
def find(name: str) -> Any:
    """Return what "module:attribute" names, or None if this release of the framework lacks it."""
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


def missing(name: str, feature: str) -> str:
    """Return the message for a feature that a missing name stops."""
    framework = import_module(name.replace(":", ".").partition(".")[0])
    return (
        f"{feature} needs {name.replace(':', '.')}, which {framework.__name__} "
        f"{framework.__version__} does not have; upgrade opspec, or install an earlier {framework.__name__}"
    )


def require(name: str, feature: str) -> Any:
    """Return what "module:attribute" names, or raise NotImplementedError for `feature`."""
    if (found := find(name)) is None:
        raise NotImplementedError(missing(name, feature))
    return found
