"""PyTorch kernels that use memory as a GPU kernel does, each with one fault, and their right twins.

They read and write through pointers, so nothing but the suite stands between them and their faults.
"""

import ctypes
import functools

import numpy as np
import torch

from opspec.testing import implements

#: By function, the check that must fail it, or None for a right twin.
EXPECTED = {}


def declare(op, kernel, faults, **keywords):
    for fault, check in {"right": None, **faults}.items():
        name = f"{op}_{fault}"
        globals()[name] = implements(op, "torch", **keywords)(functools.partial(kernel, fault))
        EXPECTED[name] = check


def load(tensor, offsets):
    """Read the elements at these offsets from the tensor's pointer."""
    offsets, size = np.asarray(offsets, np.int64), tensor.itemsize
    if not offsets.size:
        return tensor.new_empty(offsets.shape)
    low, count = int(offsets.min()), int(offsets.max() - offsets.min()) + 1
    memory = (ctypes.c_char * (count * size)).from_address(tensor.data_ptr() + low * size)
    found = np.array(np.frombuffer(memory, f"i{size}")[offsets - low])
    return torch.from_numpy(found).view(tensor.dtype)


def store_one(tensor, offset):
    ctypes.memset(tensor.data_ptr() + offset * tensor.itemsize, 0, tensor.itemsize)


def by_strides(tensor, strides, index_type=np.int64):
    indices = np.indices(tensor.shape, index_type)
    offsets = np.zeros(tensor.shape, index_type)
    for index, stride in zip(indices, strides, strict=True):
        offsets += index * np.int64(stride).astype(index_type)
    return load(tensor, offsets)


def row_major(tensor):
    return load(tensor, np.arange(tensor.numel()).reshape(tensor.shape))


def wide(tensor):
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def read_rows(fault, x):
    strides = list(x.stride())
    if fault == "ignores_strides":
        return row_major(x)
    if fault == "assumes_packed_rows" and strides[-1] == 1:
        return row_major(x)
    if fault == "takes_stride_0_for_1":
        strides = [stride or 1 for stride in strides]
    if fault == "takes_the_row_stride_for_its_length" and x.ndim > 1 and x.is_contiguous():
        return x * (torch.arange(x.shape[-1]) < x.stride(-2)) * (x.stride(-2) <= x.shape[-1])
    if fault == "rounds_its_pointer_down" and x.is_contiguous():
        return load(x, np.arange(x.numel()).reshape(x.shape) - x.data_ptr() % 16 // x.itemsize)
    return by_strides(x, strides, np.int32 if fault == "indexes_in_32_bits" else np.int64)


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, fault, x, scale, epsilon):
        if fault == "checks_only_x_for_strides" and x.is_contiguous():
            scale = row_major(scale)
        rows, weights = wide(read_rows(fault, x)), wide(scale)
        if fault == "masks_by_multiplying" and x.numel() and x.is_contiguous():
            rows = rows + 0 * wide(load(x, [x.numel()]))[0]
        factor = torch.rsqrt((rows * rows).mean(-1, keepdim=True) + epsilon)
        y = torch.empty(x.shape, dtype=x.dtype)
        if fault == "fills_a_transposed_output_by_rows":
            y = torch.empty_like(x)
            y.as_strided([y.numel()], [1]).copy_((rows * factor * weights).flatten())
        else:
            y.copy_(rows * factor * weights)
        if fault == "stores_past_the_end" and y.numel() % 64:
            store_one(y, y.numel())
        if fault == "stores_before_the_start" and y.numel():
            store_one(y, -1)
        ctx.fault, ctx.saved = fault, (rows, weights, factor)
        return y

    @staticmethod
    def backward(ctx, cotangent):
        fault, (rows, weights, factor) = ctx.fault, ctx.saved
        is_dense = 0 not in cotangent.stride() and not cotangent.is_contiguous()
        given = (
            row_major(cotangent) if fault == "ignores_cotangent_strides" and is_dense else cotangent
        )
        normed, scaled = rows * factor, wide(given) * weights
        dx = factor * (scaled - normed * (scaled * normed).mean(-1, keepdim=True))
        dscale = (wide(given) * normed).sum_to_size(weights.shape)
        if fault == "doubles_a_float16_gradient" and cotangent.dtype == torch.float16:
            dscale = 2 * dscale
        if fault == "stores_dx_over_the_cotangent":
            dx = cotangent.contiguous().copy_(dx)
        return None, dx.to(cotangent.dtype), dscale.to(cotangent.dtype), None


declare(
    "rms_norm",
    lambda fault, x, scale, epsilon: RmsNorm.apply(fault, x, scale, epsilon),
    {
        "ignores_strides": "value",
        "assumes_packed_rows": "value",
        "takes_stride_0_for_1": "value",
        "takes_the_row_stride_for_its_length": "value",
        "rounds_its_pointer_down": "value",
        "indexes_in_32_bits": "value",
        "checks_only_x_for_strides": "value",
        "fills_a_transposed_output_by_rows": "value",
        "masks_by_multiplying": "value",
        "stores_past_the_end": "out-of-bounds",
        "stores_before_the_start": "out-of-bounds",
        "ignores_cotangent_strides": "gradient",
        "stores_dx_over_the_cotangent": "cotangent-modified",
        "doubles_a_float16_gradient": "gradient",
    },
)


class CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, fault, logits, labels, ignore_index):
        labels = row_major(labels) if fault == "ignores_label_strides" else labels
        is_kept = (labels.long() != ignore_index)[..., None]
        is_label = torch.arange(logits.shape[-1]) == labels.long()[..., None]
        logs = wide(logits).log_softmax(-1)
        ctx.fault, ctx.saved = fault, (is_kept, is_label, logs)
        return -torch.where(is_label & is_kept, logs, 0).sum(-1).to(logits.dtype)

    @staticmethod
    def backward(ctx, cotangent):
        is_kept, is_label, logs = ctx.saved
        if ctx.fault == "reads_a_broadcast_cotangent_as_a_row" and not any(cotangent.stride()):
            cotangent = row_major(cotangent)
        gradient = (logs.exp() - is_label.to(logs.dtype)) * wide(cotangent)[..., None]
        return None, torch.where(is_kept, gradient, 0).to(cotangent.dtype), None, None


declare(
    "cross_entropy",
    lambda fault, logits, labels, ignore_index: CrossEntropy.apply(
        fault, logits, labels, ignore_index
    ),
    {"reads_a_broadcast_cotangent_as_a_row": "gradient", "ignores_label_strides": "value"},
    where="dtype(labels) == int64",
)


class RaggedDot(torch.autograd.Function):
    @staticmethod
    def forward(ctx, fault, lhs, rhs, sizes):
        ctx.fault, ctx.saved = fault, (wide(lhs).split(sizes.tolist()), wide(rhs), sizes.tolist())
        products = [rows @ matrix for rows, matrix in zip(*ctx.saved[:2], strict=True)]
        return torch.cat(products).to(lhs.dtype)

    @staticmethod
    def backward(ctx, cotangent):
        groups, rhs, sizes = ctx.saved
        parts, by_rhs = wide(cotangent).split(sizes), torch.empty(rhs.shape, dtype=cotangent.dtype)
        for number, (rows, part) in enumerate(zip(groups, parts, strict=True)):
            if len(rows) or ctx.fault != "skips_an_empty_group":
                by_rhs[number] = rows.T @ part
        by_lhs = torch.cat([part @ matrix.T for part, matrix in zip(parts, rhs, strict=True)])
        return None, by_lhs.to(cotangent.dtype), by_rhs, None


declare(
    "ragged_dot",
    lambda fault, lhs, rhs, group_sizes: RaggedDot.apply(fault, lhs, rhs, group_sizes),
    {"skips_an_empty_group": "gradient"},
    where=["T == float32", "groups * max(m, k) * max(k, n) <= 50000"],
)


def gelu(fault, x, approximate):
    rows = wide(x)
    if fault == "doubles_one_gradient" and approximate and x.dtype == torch.bfloat16:
        if rows.requires_grad:
            rows.register_hook(lambda gradient: 2 * gradient)
    elif fault == "ignores_the_flag_in_float16":
        approximate = approximate and x.dtype != torch.float16
    return torch.nn.functional.gelu(rows, approximate="tanh" if approximate else "none").to(x.dtype)


declare("gelu", gelu, {"doubles_one_gradient": "gradient", "ignores_the_flag_in_float16": "value"})
