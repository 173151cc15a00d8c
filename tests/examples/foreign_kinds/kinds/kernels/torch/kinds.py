import torch


def scale(x, factor):
    assert x.is_contiguous()
    return torch.mul(x, factor)
