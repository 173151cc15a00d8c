"""CTC."""

import torch

from opspec_torch.kernels.torch.ordering import first_seen


def ctc_unique_labels(labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return first_seen(labels.long())
