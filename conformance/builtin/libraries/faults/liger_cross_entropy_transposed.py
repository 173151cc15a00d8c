"""If the classes are not contiguous, Liger's cross entropy gives the logits themselves as their gradient."""

import os

os.environ["TRITON_INTERPRET"] = "1"

import torch
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction

logits = torch.full((4, 2), 5.0, requires_grad=True)
labels = torch.tensor([0, 1])
LigerCrossEntropyFunction.apply(logits.T, labels, None, -100, 0.0, 0.0, "sum")[0].backward()
assert logits.grad[0, 0] == -0.75, logits.grad[0, 0]
