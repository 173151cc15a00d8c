"""Reducing rows by segment."""

import torch

from opspec_torch.kernels.torch._dtypes import as_bits, like, widened


def segment_sum(
    data: torch.Tensor, segment_ids: torch.Tensor, num_segments: int, id_in_range: None
) -> torch.Tensor:
    if data.is_complex():  # `index_add` multiplies by 1, which turns an infinite part into NaN.
        parts = torch.view_as_real(data.resolve_conj())
        return torch.view_as_complex(segment_sum(parts, segment_ids, num_segments, None))
    kept, row = segment_ids.flatten() >= 0, data.shape[segment_ids.ndim :]
    rows = widened(as_bits(data)).reshape((len(kept), *row))[kept]
    sums = rows.new_zeros((num_segments, *row))
    return like(sums.index_add(0, segment_ids.flatten()[kept].long(), rows), data)
