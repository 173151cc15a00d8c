"""A small decoder of our ops, beside the same one in plain PyTorch.

It has partial RoPE, grouped heads, a window and sinks. Its weights stay float32 under autocast.
"""

import copy
import functools

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import opspec.torch as ops

WORDS, WIDTH, LENGTH, STEPS = 32, 32, 24, 20
HEADS, KV_HEADS, DIM, PAIRS, WINDOW, SMOOTHING = 4, 2, 8, 2, 5, 0.1


class Ours:
    norm, rope, swiglu = map(staticmethod, (ops.rms_norm, ops.rope, ops.swiglu))

    @staticmethod
    def attention(query, key, value, sinks, **place):
        return ops.attention(query, key, value, causal=True, window=WINDOW, sinks=sinks, **place)

    @staticmethod
    def losses(x, weight, labels):
        return ops.linear_cross_entropy(
            x, weight, labels, dtype=torch.float32, label_smoothing=SMOOTHING
        )


class Plain:
    @staticmethod
    def norm(x, scale):
        return F.rms_norm(x.float(), scale.shape, scale, 1e-6).to(x.dtype)

    @staticmethod
    def rope(x, cos, sin):
        a, b, rest = x.split([PAIRS, PAIRS, DIM - 2 * PAIRS], -1)
        cos, sin = cos[:, :, None], sin[:, :, None]
        return torch.cat([a * cos - b * sin, b * cos + a * sin, rest], -1).to(x.dtype)

    @staticmethod
    def swiglu(gate, up):
        return F.silu(gate) * up

    @staticmethod
    def attention(query, key, value, sinks):
        key, value = (x.repeat_interleave(HEADS // KV_HEADS, 2) for x in (key, value))
        scores = torch.einsum("bqhd,bkhd->bhqk", query, key).float() * DIM**-0.5
        behind = torch.arange(LENGTH)[:, None] - torch.arange(LENGTH)
        scores = scores.masked_fill((behind < 0) | (behind > WINDOW), -torch.inf)
        logits = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:3], 1)], -1)
        return torch.einsum("bhqk,bkhd->bqhd", logits.softmax(-1)[..., :-1], value)

    @staticmethod
    def losses(x, weight, labels):
        logits = F.linear(x, weight).float()
        return F.cross_entropy(logits, labels, reduction="none", label_smoothing=SMOOTHING)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = (WIDTH, WIDTH, DIM)
        self.scales = nn.ParameterList(1 + torch.randn(size) / 10 for size in sizes)
        self.sinks = nn.Parameter(torch.randn(HEADS))
        self.to_heads = nn.Linear(WIDTH, (HEADS + 2 * KV_HEADS) * DIM)
        self.from_heads = nn.Linear(HEADS * DIM, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, parts, x, start, cache):
        positions = start + torch.arange(x.shape[1])[None]
        angles = positions[..., None] * 100 ** (-torch.arange(PAIRS) / PAIRS)
        heads = self.to_heads(parts.norm(x, self.scales[0])).unflatten(-1, (-1, DIM))
        query, key, value = heads.split([HEADS, KV_HEADS, KV_HEADS], 2)
        query = parts.norm(query, self.scales[2])  # A norm right after a linear layer.
        query, key = (parts.rope(each, angles.cos(), angles.sin()) for each in (query, key))
        place = {}
        if cache is not None:
            slots = positions.expand(len(x), -1)
            key, value = map(ops.update_cache, cache, (key, value), (slots, slots))
            place = {"offset": start, "lengths": slots[:, -1] + 1}
        x = x + self.from_heads(parts.attention(query, key, value, self.sinks, **place).flatten(2))
        return x + self.down(parts.swiglu(*self.up(parts.norm(x, self.scales[1])).chunk(2, -1)))


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS, bias=False)
        self.layers = nn.ModuleList([Layer(), Layer()])

    def hidden(self, parts, words, start=0, caches=(None, None)):
        x = self.embedding(words)
        for layer, cache in zip(self.layers, caches, strict=True):
            x = layer(parts, x, start, cache)
        return x

    def forward(self, parts, words):
        x = self.hidden(parts, words[:, :-1]).flatten(0, 1)
        return parts.losses(x, self.head.weight, words[:, 1:].flatten()).mean()


@functools.cache
def untrained():
    """Return a model, and sentences in which each word repeats the third before it."""
    torch.manual_seed(0)
    return Decoder(), torch.randint(WORDS, (8, 3)).repeat(1, 9)[:, : LENGTH + 1]


@functools.cache
def trained(parts, compiled=False):
    """Return the model after training, its losses, and its first step's gradients."""
    model, words = copy.deepcopy(untrained())
    step = torch.compile(model, fullgraph=True) if compiled else model
    optimizer, losses, gradients = torch.optim.AdamW(model.parameters(), 3e-3), [], []
    for _ in range(STEPS):
        optimizer.zero_grad()
        with torch.autocast("cpu"):
            loss = step(parts, words)
        loss.backward()
        gradients = gradients or [each.grad.clone() for each in model.parameters()]
        optimizer.step()
        losses.append(loss.detach())
    return model, torch.stack(losses), gradients


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_training_under_autocast_follows_plain_pytorch(compiled):
    (_, found, gradients), (_, expected, plain_gradients) = trained(Ours, compiled), trained(Plain)
    print(
        f"{found[0]:.4f} to {found[-1]:.4f}, at most {(found / expected - 1).abs().max():.2%} apart"
    )
    assert found.dtype == torch.float32 and found[-1] < found[0] / 2
    # A bfloat16 is rounded by up to 0.4%, and the two round at different steps.
    torch.testing.assert_close(found, expected, rtol=0.004, atol=0)
    for ours, plain in zip(gradients, plain_gradients, strict=True):
        assert (ours - plain).norm() < 0.03 * plain.norm()


@pytest.mark.parametrize("autocast", [False, True])
@torch.no_grad()
def test_decoding_over_a_cache_gives_the_logits_of_one_pass(autocast):
    model, words = untrained()
    caches = torch.full((2, 2, len(words), LENGTH + 8, KV_HEADS, DIM), torch.nan)
    caches = [[each.clone() for each in pair] for pair in caches]
    # A prompt, a second chunk, and then a word at a time.
    starts = [0, 7, *range(10, LENGTH + 1)]
    with torch.autocast("cpu", enabled=autocast):
        chunks = zip(starts, words.tensor_split(starts[1:], 1), strict=True)
        pieces = [model.hidden(Ours, chunk, start, caches) for start, chunk in chunks]
        found, expected = model.head(torch.cat(pieces, 1)), model.head(model.hidden(Ours, words))
    torch.testing.assert_close(
        found, expected, **({"atol": 0.02, "rtol": 0.02} if autocast else {})
    )
