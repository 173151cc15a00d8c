"""The operators on complex tensors that rotary embeddings use, as steps on their two parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch


def _parts(x: Any) -> Any:
    if isinstance(x, torch.Tensor) and x.is_complex():
        return torch.view_as_real(x).unbind(-1)
    return x.real, 0 if isinstance(x, torch.Tensor) else x.imag


def _joined(real: Any, imaginary: Any) -> Any:
    return torch.view_as_complex(torch.stack(torch.broadcast_tensors(real, imaginary), -1))


def _product(x: Any, y: Any) -> Any:
    (a, b), (c, d) = _parts(x), _parts(y)
    return _joined(a * c - b * d, a * d + b * c)


#: The operators that make a complex tensor from real ones.
MAKERS: dict[str, Callable[..., Any]] = {
    "complex": _joined,
    "polar": lambda size, angle: _joined(size * angle.cos(), size * angle.sin()),
}
STEPS: dict[str, Any] = MAKERS | {"mul": _product, "clone": lambda x, **_: _joined(*_parts(x))}
