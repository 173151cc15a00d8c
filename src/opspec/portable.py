"""What a portable kernel may import. The manual's page on kernels describes them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

__all__ = ["unwidened"]

_F = TypeVar("_F", bound=Callable[..., Any])


def unwidened(kernel: _F) -> _F:
    """Let a portable kernel take half precision and float8 as they come, and not as float32."""
    vars(kernel)["is_unwidened"] = True
    return kernel
