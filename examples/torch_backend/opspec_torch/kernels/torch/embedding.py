"""Embedding lookups."""

from collections.abc import Sequence

import torch

from opspec_torch.kernels.torch._dtypes import as_bits, like
from opspec_torch.kernels.torch.gather import gather


def embedding_lookup_unique(
    params: Sequence[torch.Tensor],
    ids: torch.Tensor,
    partition_strategy: str,
    max_unique_ids: int | None,
    id_in_range: None,
) -> torch.Tensor:
    if len(params) == 1:
        return gather(params[0], ids, 0, 0, None)
    wanted, places = torch.unique(ids.long(), return_inverse=True)
    if partition_strategy == "mod":
        owners, rows = wanted % len(params), wanted // len(params)
    else:
        ends = wanted.new_tensor([0, *map(len, params)]).cumsum(0)
        owners = torch.bucketize(wanted, ends[1:], right=True)
        rows = wanted - ends[owners]
    parts = [gather(shard, rows[owners == n], 0, 0, None) for n, shard in enumerate(params)]
    fetched = like(torch.cat([as_bits(part) for part in parts]), params[0])
    return gather(fetched, owners.argsort(stable=True).argsort()[places], 0, 0, None)
