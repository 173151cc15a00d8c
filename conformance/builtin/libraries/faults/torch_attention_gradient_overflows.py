"""On a CPU attention adds up a query's gradient over blocks of keys in half precision, so a partial sum may overflow."""

import torch

value = torch.tensor([1000.0, -1000.0]).repeat(512).half().view(1, 1, 1024, 1)
key = torch.cat([value[:, :, :512], -value[:, :, 512:]], 2)
query = torch.zeros(1, 1, 1, 1).half().requires_grad_()
torch.nn.functional.scaled_dot_product_attention(query, key, value).sum().backward()
assert query.grad.isfinite(), query.grad
