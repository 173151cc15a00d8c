"""Between NumPy's arrays and PyTorch's tensors, which do not share a bfloat16."""

from typing import Any

import ml_dtypes
import numpy as np
import torch


def from_numpy(array: Any) -> torch.Tensor:
    """A copy. Raises TypeError for a dtype that PyTorch lacks."""
    if array.dtype == ml_dtypes.bfloat16:
        return from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array.copy())


def to_numpy(tensor: torch.Tensor) -> Any:
    if tensor.dtype == torch.bfloat16:
        return to_numpy(tensor.view(torch.int16)).view(ml_dtypes.bfloat16)
    return tensor.numpy(force=True)
