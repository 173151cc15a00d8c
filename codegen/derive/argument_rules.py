"""Derives the rules on dtypes and attributes."""

from __future__ import annotations

import re
from collections.abc import Mapping

from opspec._base import dtypes
from opspec.codegen.derive.steps import Steps, grouped, rule_id, verbatim
from opspec.codegen.model import (
    Attr,
    Convert,
    Input,
    Rule,
)

# The rule language has no name for these.
_INFINITIES = {"inf": "1e999", "-inf": "-1e999"}


def check_dtypes(steps: Steps, inputs: list[Input]) -> None:
    binders: dict[str, str] = {}
    for tensor in inputs:
        name, variable = tensor.name, tensor.type_variable
        steps.steps.append(Convert(tensor))
        steps.bound.add(name)
        if tensor.kind == "nested":
            continue
        if tensor.is_list and tensor.min_count:
            message = f"{name} has {{len({name})}} tensors, but needs at least {tensor.min_count}"
            guard = steps.items(name, False, tensor.optional)[2]
            steps.rule(
                name,
                "min-count",
                "InvalidArgumentError",
                f"len({name}) >= {tensor.min_count}",
                message,
                guard,
            )
        item, shown, when, loop = steps.items(name, tensor.is_list, tensor.optional)
        has = f"{shown} has dtype {{dtype({item})}}, but"
        first = variable not in binders
        if first or steps.scope.symbols[variable or name].type.optional:
            require = f"dtype({item}) in [{', '.join(tensor.dtypes)}]"
            steps.rule(
                name,
                "dtype",
                "DTypeError",
                require,
                f"{has} must be {dtypes.describe(tensor.dtypes)}",
                when,
                loop,
            )
        if variable is None:
            continue
        if first:
            binders[variable] = f"{name}[0]" if tensor.is_list else name
            steps.bind(variable, steps.from_first(tensor, f"dtype({item})"), name)
        elif steps.scope.symbols[variable].type.optional:
            when = [*when, f"{variable} is not None"]
        if (tensor.is_list or not first) and len(tensor.dtypes) > 1:
            message = f"{has} {binders[variable]} has {{{variable}}}"
            steps.rule(
                name,
                "same-dtype",
                "DTypeError",
                f"dtype({item}) == {variable}",
                message,
                when,
                loop,
            )
        elif not first and not steps.scope.symbols[variable].type.optional:
            steps.rule(
                name,
                "dtype",
                "DTypeError",
                f"dtype({item}) == {variable}",
                f"{has} must be {{{variable}}}",
                when,
                loop,
            )


def check_attrs(steps: Steps, attrs: list[Attr], written: Mapping[str, Rule]) -> None:
    for attr in attrs:
        steps.steps.append(
            Convert(attr, None if attr.type == "object" else rule_id(attr.name, "type"))
        )
        steps.bound.add(attr.name)
    for attr in attrs:
        item, shown, when, loop = steps.items(attr.name, attr.is_list, attr.nullable)
        when += [attr.when.source] if attr.when else []
        has = f"{shown} is {{{item}}}, but must be"
        if attr.choices and attr.choices != dtypes.ALL:
            is_dtype = attr.item_type == "dtype"
            words = tuple(map(str if is_dtype else repr, attr.choices))
            has_choice = f"{shown} is '{{{item}}}', but must be" if attr.item_type == "str" else has
            message = f"{has_choice} {verbatim(dtypes.describe(words))}"
            error = "DTypeError" if is_dtype else "InvalidArgumentError"
            steps.rule(
                attr.name,
                "choice",
                error,
                f"{item} in [{', '.join(_INFINITIES.get(word, word) for word in words)}]",
                message,
                when,
                loop,
            )
        low, high = (grouped(bound.source) if bound else "" for bound in (attr.min, attr.max))
        least, most = (b if re.fullmatch(r"-?[\d.]+", b) else f"{{{b}}}" for b in (low, high))
        if low and high:
            require, wanted = f"{low} <= {item} <= {high}", f"in [{least}, {most}]"
        else:
            require, wanted = (
                (f"{item} >= {low}", f"at least {least}")
                if low
                else (f"{item} <= {high}", f"at most {most}")
            )
        if low or high:
            steps.rule(
                attr.name,
                "range",
                "InvalidArgumentError",
                require,
                f"{has} {wanted}",
                when,
                loop,
            )
        if attr.name in written:
            steps.add(written[attr.name], attr.name)
