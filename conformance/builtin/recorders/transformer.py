"""Recorders for the transformer ops. Each has vectors from PyTorch and from JAX.

Where a framework lacks the op, the source is the usual few lines in it, and its title says which.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

from opspec.codegen.project import built_in_project
from opspec.conformance.builtin.libraries import in_jax, in_torch
from opspec.conformance.builtin.recorders._torch_and_jax import of_jax, of_torch
from opspec.conformance.case import Case
from opspec.conformance.recording import Bench, Recording
from opspec.conformance.tensors import dtype_of, exact, is_inexact

Function = Callable[..., Any]
Recorder = Callable[[Bench], Iterator[Recording]]
_COUNT = 15


def _is_ordinary(case: Case) -> bool:
    """The frameworks' ops round half precision at each step, and differ on much that is not finite."""
    floats = [array for array in case.arrays if is_inexact(dtype_of(array))]
    return (
        "empty" not in case.kinds
        and all(array.itemsize != 2 and (abs(exact(array)) < 50).all() for array in floats)
        and case.arguments.get("epsilon") != 0
    )


def _recorder(
    op: str,
    on_torch: tuple[str, Function],
    on_jax: tuple[str, Function],
    *more: dict[str, Any],
    where: Callable[[Case], bool] = lambda _: True,
) -> Recorder:
    """Return a recorder of sampled calls, and of the calls in `more`."""

    def record(bench: Bench) -> Iterator[Recording]:
        spec = built_in_project().ops[op]
        defaults = {each.name: None for each in spec.inputs if each.optional}
        defaults |= {each.name: each.default for each in spec.attrs}
        for name, make, (title, function) in (
            ("torch", of_torch, on_torch),
            ("jax", of_jax, on_jax),
        ):
            source = make(title, functools.partial(function, **defaults), tuple(spec.gradient))
            yield from bench.sample(name, source, _COUNT, lambda c: _is_ordinary(c) and where(c))
            for number, arguments in enumerate(more, 1):
                yield Recording(f"{name}, written {number}", source, arguments)
            if name == "torch":
                yield Recording("torch, refused", source, _REFUSED[op])

    return record


def _normal(**shapes: tuple[int, ...]) -> dict[str, Any]:
    rng = np.random.RandomState(0)
    return {name: rng.standard_normal(s).round(2).astype(np.float32) for name, s in shapes.items()}


#: For each op, a call that PyTorch refuses too.
_REFUSED = {
    "softmax": _normal(x=(2,)) | {"axis": 1},
    "cross_entropy": _normal(logits=(1, 2)) | {"labels": np.array([2])},
    "linear_cross_entropy": _normal(x=(1, 2), weight=(2, 2)) | {"labels": np.array([2])},
    "layer_norm": _normal(x=(1, 2), scale=(3,), bias=(3,)),
    "rms_norm": _normal(x=(1, 2), scale=(3,)),
    "gelu": {"x": np.array([1j], np.complex64)},
    "swiglu": _normal(gate=(2,), up=(3,)),
    "rope": _normal(x=(1, 2, 1, 2), cos=(1, 3, 1), sin=(1, 3, 1)),
    "attention": _normal(query=(1, 1, 1, 2), key=(1, 1, 1, 3), value=(1, 1, 1, 3)),
    "paged_attention": _normal(query=(1, 1, 2), key_pages=(1, 1, 1, 2), value_pages=(1, 1, 1, 2))
    | {"page_table": np.array([[1]]), "lengths": np.array([1])},
    "matmul": _normal(a=(1, 2), b=(3, 1)),
    "ragged_dot": _normal(lhs=(2, 1), rhs=(1, 1, 1)) | {"group_sizes": np.array([3])},
    "quantize": _normal(x=(3,)) | {"block": 2},
    "dequantize": _normal(scales=(2,)) | {"values": np.ones(3, np.int8)},
}


def _torch_loss(function: Function) -> Function:
    """PyTorch's losses have no `dtype`, so their inputs are cast to it."""

    def loss(labels: torch.Tensor, dtype: str | None, **rest: Any) -> Any:
        if dtype:
            wide = getattr(torch, dtype)
            rest = {name: x.to(wide) if torch.is_tensor(x) else x for name, x in rest.items()}
        return function(labels=labels.long(), **rest)

    return loss


def _jax_cross_entropy(
    logits: jax.Array,
    labels: jax.Array,
    ignore_index: int,
    dtype: str | None,
    label_smoothing: float,
) -> jax.Array:
    logits, labels = logits.astype(dtype or logits.dtype), labels.astype(int)
    loss = in_jax.cross_entropy(logits, labels, ignore_index)
    if not label_smoothing:
        return loss
    spread = jnp.where(labels == ignore_index, 0, -jax.nn.log_softmax(logits).mean(-1))
    return (1 - label_smoothing) * loss + label_smoothing * spread


def _keeps_its_dtype(case: Case) -> bool:
    return case.arguments.get("dtype") is None


def _jax_rms_norm(x: jax.Array, scale: jax.Array, epsilon: float) -> jax.Array:
    mean_square = jnp.square(x).mean(-1, keepdims=True)
    return (
        jax.nn.standardize(
            x, mean=jnp.zeros_like(mean_square), variance=mean_square, epsilon=epsilon
        )
        * scale
    )


def _rope_in(xp: ModuleType, make_complex: Function) -> Function:
    def rope(x: Any, cos: Any, sin: Any, interleaved: bool) -> Any:
        half = cos.shape[2]
        x, rest = x[..., : 2 * half], x[..., 2 * half :]
        a, b = (x[..., ::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])
        turned = make_complex(a, b) * make_complex(cos, sin)[:, :, None]
        y = xp.stack([turned.real, turned.imag], -1 if interleaved else -2).reshape(x.shape)
        return xp.concatenate([y, rest], -1)

    return rope


def _as_it_is(attention: Function) -> Function:
    """Leave out the arguments that are None, since the library's function does not have them all."""
    always = ("mask", "window", "scale")
    return lambda **given: attention(
        **{n: x for n, x in given.items() if x is not None or n in always}
    )


def _by_bias(attention: Function, xp: ModuleType) -> Function:
    """Work out the scores, and hand them to an attention as the bias of queries and keys that are zero."""

    def attend(query: Any, key: Any, value: Any, **given: Any) -> Any:
        (batch, q_len, heads, dim), (_, kv_len, kv_heads, _) = query.shape, key.shape
        key, value = (x[:, :, xp.arange(heads) // (heads // kv_heads)] for x in (key, value))
        scores = xp.einsum("bqhd,bkhd->bhqk", query, key)
        scores = scores * (dim**-0.5 if given.get("scale") is None else given["scale"])
        if softcap := given.get("softcap"):
            scores = softcap * xp.tanh(scores / softcap)
        offset, bias, sinks, lengths = map(given.get, ("offset", "bias", "sinks", "lengths"))
        behind = xp.arange(q_len)[:, None] - xp.arange(kv_len)
        behind = behind if offset is None else behind + offset.reshape(-1, 1, 1, 1)
        seen = (behind >= 0) | (not given.get("causal"))
        seen = seen if given.get("window") is None else seen & (abs(behind) <= given["window"])
        seen = (
            seen if lengths is None else seen & (xp.arange(kv_len) < lengths.reshape(-1, 1, 1, 1))
        )
        scores = xp.where(seen, scores if bias is None else scores + bias, -xp.inf)
        if sinks is not None:  # One more key, whose value is zero.
            last = xp.broadcast_to(sinks[:, None, None], (batch, heads, q_len, 1))
            scores = xp.concatenate([scores, last], 3)
            value = xp.concatenate([value, xp.zeros_like(value[:, :1])], 1)
        zeros = xp.zeros_like(value)
        rows = xp.broadcast_to(zeros[:, :1], (batch, q_len, *zeros.shape[2:]))
        return attention(rows, zeros, value, None, False, None, None, scores)

    return attend


def _paged_by(attention: Function, xp: ModuleType) -> Function:
    def paged(
        query: Any, key_pages: Any, value_pages: Any, page_table: Any, lengths: Any, **given: Any
    ) -> Any:
        outputs, window = [], given.pop("window", None)
        for number, length in enumerate(lengths.tolist()):
            own = page_table[number, : -(-length // key_pages.shape[1])]
            seen = slice(0 if window is None else max(length - 1 - window, 0), length)
            key, value = (
                p[own].reshape(1, -1, *p.shape[2:])[:, seen] for p in (key_pages, value_pages)
            )
            heads = {"query": query[None, number : number + 1], "key": key, "value": value}
            outputs.append(attention(**heads, mask=None, causal=False, window=None, **given))
        return xp.concatenate(outputs)[:, 0]

    return paged


def _and_by_bias(
    op: str,
    recorder: Recorder,
    wrap: Callable[[Function, ModuleType], Function],
    *calls: dict[str, Any],
) -> Recorder:
    """Add calls with the arguments that the frameworks' own attention lacks."""

    def record(bench: Bench) -> Iterator[Recording]:
        yield from recorder(bench)
        for name, make, title, attention, xp in (
            ("torch", of_torch, _SDPA, in_torch.attention, torch),
            ("jax", of_jax, _DPA, in_jax.attention, jnp),
        ):
            function, gradient = (
                wrap(_by_bias(attention, xp), xp),
                built_in_project().ops[op].gradient,
            )
            source = make(f"{title} with the scores as its bias", function, tuple(gradient))
            for number, arguments in enumerate(calls, 1):
                yield Recording(f"{name}, by bias {number}", source, arguments)

    return record


def _torch_ragged_dot(
    lhs: torch.Tensor, rhs: torch.Tensor, group_sizes: torch.Tensor
) -> torch.Tensor:
    return torch.bmm(lhs[:, None], rhs.repeat_interleave(group_sizes, 0))[:, 0]


def _torch_quantize(x: torch.Tensor, dtype: str, block: int) -> tuple[torch.Tensor, torch.Tensor]:
    narrow, blocks = getattr(torch, dtype), x.float().unflatten(-1, (-1, block))
    scales = blocks.abs().amax(-1) / (127 if dtype == "int8" else torch.finfo(narrow).max)
    values = (blocks / scales[..., None]).nan_to_num().flatten(-2)
    return (values.round() if dtype == "int8" else values).to(narrow), scales


def _jax_quantize(x: jax.Array, dtype: str, block: int) -> tuple[jax.Array, jax.Array]:
    blocks = x.astype("float32").reshape(*x.shape[:-1], -1, block)
    scales = abs(blocks).max(-1) / (127 if dtype == "int8" else float(jnp.finfo(dtype).max))
    values = jnp.nan_to_num(blocks / scales[..., None]).reshape(x.shape)
    return (values.round() if dtype == "int8" else values).astype(dtype), scales


def _torch_dequantize(values: torch.Tensor, scales: torch.Tensor, dtype: str) -> torch.Tensor:
    repeated = scales.repeat_interleave(values.shape[-1] // scales.shape[-1], -1)
    return (values.float() * repeated).to(getattr(torch, dtype))


def _jax_dequantize(values: jax.Array, scales: jax.Array, dtype: str) -> jax.Array:
    repeated = scales.repeat(values.shape[-1] // scales.shape[-1], -1)
    return (values.astype("float32") * repeated).astype(dtype)


_F = "torch.nn.functional"
_SDPA, _DPA = f"{_F}.scaled_dot_product_attention", "jax.nn.dot_product_attention"
_HEADS = _normal(query=(1, 3, 4, 2), key=(1, 4, 2, 2), value=(1, 4, 2, 2))
_LOGITS = _normal(logits=(3, 4)) | {"labels": np.array([3, -100, 0])}
_TOKENS = _normal(x=(3, 2), weight=(4, 2)) | {"labels": np.array([3, 1, 0]), "ignore_index": 1}
_ROPE = _normal(x=(2, 2, 2, 4), cos=(1, 2, 2), sin=(1, 2, 2))


def _is_float32(case: Case) -> bool:
    """`jax.nn.dot_product_attention` computes its softmax in float32, also for a float64."""
    return "float64" not in case.dtypes


softmax = _recorder(
    "softmax", (f"{_F}.softmax", in_torch.softmax), ("jax.nn.softmax", in_jax.softmax)
)
cross_entropy = _recorder(
    "cross_entropy",
    (f"{_F}.cross_entropy", _torch_loss(in_torch.cross_entropy)),
    ("jax.nn.log_softmax", _jax_cross_entropy),
    _LOGITS,
    _LOGITS | {"label_smoothing": 0.1},
    _LOGITS | {"logits": _LOGITS["logits"].astype(np.float16), "dtype": "float32"},
    where=_keeps_its_dtype,
)
linear_cross_entropy = _recorder(
    "linear_cross_entropy",
    (f"{_F}.linear_cross_entropy", _torch_loss(in_torch.linear_cross_entropy)),
    (
        "jax.nn.log_softmax of a product",
        lambda x, weight, **rest: _jax_cross_entropy(logits=x @ weight.T, **rest),
    ),
    _TOKENS,
    _TOKENS | {"label_smoothing": 0.1},
    _TOKENS | {"dtype": "float64"},
    where=_keeps_its_dtype,
)
layer_norm = _recorder(
    "layer_norm",
    (f"{_F}.layer_norm", in_torch.layer_norm),
    ("jax.nn.standardize", in_jax.layer_norm),
)
rms_norm = _recorder(
    "rms_norm", (f"{_F}.rms_norm", in_torch.rms_norm), ("jax.nn.standardize about 0", _jax_rms_norm)
)
gelu = _recorder("gelu", (f"{_F}.gelu", in_torch.gelu), ("jax.nn.gelu", in_jax.gelu))
swiglu = _recorder("swiglu", (f"{_F}.silu", in_torch.swiglu), ("jax.nn.silu", in_jax.swiglu))
rope = _recorder(
    "rope",
    ("a product of torch.complex", _rope_in(torch, torch.complex)),
    ("a product of jax.lax.complex", _rope_in(jnp, jax.lax.complex)),
    _ROPE,
    _ROPE | {"interleaved": True},
    _ROPE | _normal(x=(2, 2, 2, 7)),
    _ROPE | _normal(x=(2, 2, 2, 7)) | {"interleaved": True},
)
_BIAS, _SINKS = _normal(bias=(4, 1, 4)), _normal(sinks=(4,))
_CACHE = _normal(query=(2, 2, 4, 2), key=(2, 4, 2, 2), value=(2, 4, 2, 3))
_PAGES = _normal(query=(2, 4, 2), key_pages=(3, 2, 2, 2), value_pages=(3, 2, 2, 2))
_PAGES |= {"page_table": np.array([[2, 0], [1, -1]]), "lengths": np.array([3, 2])}


def _has_one_head_size(case: Case, *lacking: str) -> bool:
    """Say whether both frameworks' attention takes a call, if they lack these arguments."""
    is_lacking = any(case.arguments.get(name) is not None for name in lacking)
    return not is_lacking and len({array.shape[-1] for array in case.arrays[:3]}) == 1


attention = _and_by_bias(
    "attention",
    _recorder(
        "attention",
        (_SDPA, _as_it_is(in_torch.attention)),
        (_DPA, _as_it_is(in_jax.attention)),
        _HEADS,
        _HEADS | {"causal": True},
        _HEADS | {"window": 1, "scale": 0.25},
        _HEADS
        | {"causal": True, "mask": np.array([[[0, 1, 1, 1], [1, 1, 0, 1], [1, 0, 1, 0]]], bool)},
        _HEADS | _BIAS | {"causal": True},
        _HEADS | _normal(bias=(3, 4)),
        where=lambda case: (
            _is_float32(case) and _has_one_head_size(case, "offset", "softcap", "sinks", "lengths")
        ),
    ),
    lambda function, _: function,
    _CACHE | {"causal": True, "offset": np.array(2)},
    _CACHE | {"window": 1, "offset": np.array([0, 2])},
    _CACHE | {"lengths": np.array([3, 1])},
    _CACHE | _BIAS | {"softcap": 0.5},
    _CACHE | _SINKS | {"scale": 2.0},
    _CACHE
    | _BIAS
    | _SINKS
    | {
        "causal": True,
        "window": 2,
        "softcap": 1.5,
        "offset": np.array([2, -1]),
        "lengths": np.array([4, 2]),
    },
)
paged_attention = _and_by_bias(
    "paged_attention",
    _recorder(
        "paged_attention",
        (f"{_SDPA} of the gathered pages", _paged_by(_as_it_is(in_torch.attention), torch)),
        (f"{_DPA} of the gathered pages", _paged_by(_as_it_is(in_jax.attention), jnp)),
        _PAGES,
        _PAGES | {"window": 1},
        where=lambda case: (
            _is_float32(case)
            and _has_one_head_size(case, "softcap", "sinks")
            and np.all(case.arguments["lengths"]).item()
        ),
    ),
    _paged_by,
    _PAGES | {"softcap": 0.5},
    _PAGES | _SINKS | _normal(value_pages=(3, 2, 2, 3)),
    _PAGES | _SINKS | {"window": 0, "softcap": 1.5, "page_table": np.array([[-1, 0], [1, -1]])},
)
matmul = _recorder("matmul", ("torch.matmul", in_torch.matmul), ("jax.numpy.matmul", in_jax.matmul))
ragged_dot = _recorder(
    "ragged_dot",
    ("torch.bmm with each row's matrix", _torch_ragged_dot),
    ("jax.lax.ragged_dot", in_jax.ragged_dot),
    _normal(lhs=(5, 2), rhs=(3, 2, 3)) | {"group_sizes": np.array([2, 0, 3])},
)
quantize = _recorder(
    "quantize",
    ("torch.amax and a cast", _torch_quantize),
    ("jax.numpy.max and a cast", _jax_quantize),
)
dequantize = _recorder(
    "dequantize",
    ("torch.repeat_interleave and a product", _torch_dequantize),
    ("jax.numpy.repeat and a product", _jax_dequantize),
)
