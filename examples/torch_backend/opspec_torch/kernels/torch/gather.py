"""Reading by index."""

from typing import Any

import torch

from opspec_torch.kernels.torch._dtypes import as_bits, like, widened


class _Read(torch.autograd.Function):
    """Indexing whose gradient is summed in float32 for a table in half precision."""

    @staticmethod
    def forward(
        context: Any, table: torch.Tensor, places: tuple[torch.Tensor, ...]
    ) -> torch.Tensor:
        context.shape, context.places = table.shape, places
        return like(as_bits(table)[places].clone(), table)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        terms = widened(gradient)
        sums = terms.new_zeros(context.shape).index_put_(context.places, terms, accumulate=True)
        return like(sums, gradient), None


def gather(
    params: torch.Tensor, indices: torch.Tensor, axis: int, batch_dims: int, index_in_range: None
) -> torch.Tensor:
    between = (1,) * (axis - batch_dims)
    indices = indices.reshape((*indices.shape[:batch_dims], *between, *indices.shape[batch_dims:]))
    leading = [
        torch.arange(size, device=indices.device).reshape((size, *(1,) * (indices.ndim - n - 1)))
        for n, size in enumerate(params.shape[:axis])
    ]
    found: torch.Tensor = _Read.apply(params, (*leading, indices))
    return found


def resource_gather(
    resource: torch.Tensor, indices: torch.Tensor, batch_dims: int, index_in_range: None
) -> torch.Tensor:
    return gather(resource, indices, batch_dims, batch_dims, index_in_range)


def one_hot(indices: torch.Tensor, depth: int, axis: int, dtype: str) -> torch.Tensor:
    # A uint64 past the signed range becomes negative, and so matches nothing, as it should.
    hot = indices.long()[..., None] == torch.arange(depth, device=indices.device)
    return hot.movedim(-1, axis).to(getattr(torch, dtype))
