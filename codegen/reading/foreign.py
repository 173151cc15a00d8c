"""What the spec of a foreign kernel cannot have, since no framework's op can."""

from __future__ import annotations

from collections.abc import Iterator

from opspec.codegen.model import Op


def foreign_problems(op: Op) -> Iterator[str]:
    cannot = "an op with a foreign kernel cannot have"
    if op.effects:
        yield f"{cannot} 'effects', since a framework may repeat, reorder or drop its calls"
    for tensor in op.inputs:
        if tensor.kind == "nested":
            yield f"{cannot} the nested input {tensor.name!r}; make it a list of tensors"
        if tensor.takes_int:
            yield f"{cannot} 'takes_int' on {tensor.name!r}, since the kernel gets tensors; remove it"
        if tensor.sharded:
            yield f"{cannot} the sharded input {tensor.name!r}, since the kernel gets whole tensors"
    for attr in op.attrs:
        if attr.item_type == "object":
            yield f"{cannot} the object {attr.name!r}, which no graph can hold; pass numbers or text"
    for output in op.outputs:
        if output.kind != "tensor":
            yield f"{cannot} the {output.kind} output {output.name!r}; make it a tensor or a list of them"
