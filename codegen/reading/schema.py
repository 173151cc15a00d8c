"""A JSON Schema for specs, for editors. Keys, their meanings and the choices come from the checker's tables.

It cannot say what expressions mean, so a spec that it accepts may still fail `opspec check`.
"""

from __future__ import annotations

import json

from opspec._base import dtypes
from opspec.codegen.model import ERRORS, MATRICES
from opspec.codegen.reading import spec_keys
from opspec.codegen.reading.records import Keys

Schema = dict[str, object]

# The checker reads a number or a flag as text wherever it wants text.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_FLAG: Schema = {"type": "boolean"}
_DTYPE: Schema = {"enum": [*dtypes.ALL, *dtypes.GROUPS]}


def _either(*options: Schema) -> Schema:
    return {"anyOf": list(options)}


def _list(item: Schema) -> Schema:
    return {"type": ["array", "null"], "items": item}


def _one_or_more(item: Schema) -> Schema:
    return _either(item, _list(item))


def _named(value: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": value}


def _without(*keys: str) -> Schema:
    return {"not": {"anyOf": [{"required": [key]} for key in keys]}}


def _spec(whole: bool) -> Schema:
    """Return a spec's schema. With `whole` no fragment supplies a key, so required ones must be there."""

    def record(keys: Keys, **values: Schema) -> Schema:
        properties = {
            name: {"description": f"{meaning[0].upper()}{meaning[1:]}.", **values.pop(name, _TEXT)}
            for name, meaning in (keys.required | keys.optional).items()
        }
        assert not values, values
        required = list(keys.required) * whole
        return {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": False,
        }

    words, dtype_set = _one_or_more(_TEXT), _one_or_more(_DTYPE)
    branches = {"then": _list(_TEXT), "else": _list(_TEXT)}
    shape = _either(_list(_TEXT), record(spec_keys.CONDITIONAL_SHAPE, **branches))
    tensor = record(
        spec_keys.INPUT,
        dtype=_either(dtype_set, {"type": "string"}),
        shape=shape,
        kind={"enum": spec_keys.INPUT_KINDS},
        sharded=_FLAG,
        ragged=_FLAG,
        may_be_float32=_FLAG,
        takes_int=_FLAG,
        optional=_FLAG,
        list={"enum": [True, False, "or-single"]},
        min_count={"type": "integer", "minimum": 0},
        each=words,
        hints=record(
            spec_keys.HINTS, sorted=_FLAG, finite=_FLAG, distinct=_FLAG, matrix={"enum": MATRICES}
        ),
    )
    attr = record(
        spec_keys.ATTR,
        type=_either({"enum": spec_keys.ATTR_TYPES}, {"type": "string", "pattern": r"\|"}),
        default={},
        takes_none=_FLAG,
        choices=words,
    )
    output = record(
        spec_keys.OUTPUT,
        dtype=_either({"enum": dtypes.ALL}, {"type": "string"}),
        shape=shape,
        accuracy=_either(
            {"enum": spec_keys.ACCURACIES},
            record(spec_keys.ACCURACY) | {"minProperties": 1, "maxProperties": 1},
        ),
        nonfinite={"enum": spec_keys.SAME_OR_ANY},
        zero_sign={"enum": spec_keys.SAME_OR_ANY},
        kind={"enum": spec_keys.OUTPUT_KINDS},
    )
    outcomes: dict[str, Schema] = {
        "raise": {"enum": ERRORS},
        "compiled": {"enum": list(spec_keys.COMPILED)},
    }
    values = {"given": _named({}), "gives": _named({})}
    sequence = record(
        spec_keys.SEQUENCE,
        calls=_list(record(spec_keys.EXAMPLE_CALL, **values)),
        objects=_named(record(spec_keys.EXAMPLE_OBJECT)),
    )
    return record(
        spec_keys.SPEC,
        format={"const": spec_keys.FORMAT},
        ops=_named(_either({"$ref": "#/definitions/entry"}, {"type": "null"})),
        autocast={"enum": spec_keys.AUTOCAST},
        reference={"type": ["string", "null"]},
        version={"type": "integer", "minimum": 1},
        **dict.fromkeys(
            ("include", "aliases", "departures", "signature", "data_dependent", "gradient"), words
        ),
        **dict.fromkeys(("mirrors", "let", "ranks"), _named(_TEXT)),
        types=_named(dtype_set),
        inputs=_named(tensor),
        attrs=_named(attr),
        outputs=_named(output),
        errors=_named(record(spec_keys.RULE, **outcomes)),
        effects=record(spec_keys.EFFECTS, in_graphs=_FLAG),
        queries=_named(record(spec_keys.QUERY, takes=words, state=_FLAG)),
        kernel=record(
            spec_keys.KERNEL, takes=_list(_TEXT), paths=_named(_TEXT), on_host=_FLAG, foreign=_FLAG
        ),
        hints=record(
            spec_keys.CALL_HINTS,
            where=words,
            opt_in=record(spec_keys.OPT_IN, arguments=words, sizes=_named(_TEXT)),
        ),
        sizes=_named(_named(_one_or_more(words))),
        examples=_list(_either(record(spec_keys.EXAMPLE, **values), sequence)),
    )


def schema_text() -> str:
    # A fragment has neither 'op' nor 'summary'.
    stands_alone = {
        "not": _either({"required": ["include"]}, {"required": ["ops"]}),
        **_either({"required": ["op"]}, {"required": ["summary"]}),
    }
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "An opspec spec",
        **_spec(whole=False),
        "definitions": {"entry": _spec(whole=False) | _without("op", "ops")},
        "dependencies": {"ops": _without("op")},
        "if": stands_alone,
        "then": _spec(whole=True),
    }
    return json.dumps(schema, indent=1) + "\n"
