import json

import jsonschema
import pytest

from opspec.codegen.reading.yaml_nodes import read_yaml


@pytest.fixture
def problems(opspec):
    schema = json.loads(opspec("schema").out)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    return lambda path: [
        error.message for error in validator.iter_errors(read_yaml(path, []).plain())
    ]


def test_every_spec_and_fragment_is_valid(checkout, problems):
    paths = [*checkout.glob("specs/*/*.yaml"), *checkout.glob("examples/*/specs/*/*.yaml")]
    assert len(paths) > 60
    assert {path.name: found for path in paths if (found := problems(path))} == {}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("summary:", "sumary:"),
        ("op: pick\n", ""),
        ("format: 1", "format: 2"),
        ("float32,", "float31,"),
        (", doc: The values.", ""),
        ("type: int,", "type: integer,"),
        ("raise: OutOfRangeError", "raise: IndexError"),
        ("accuracy: rounded", "accuracy: {term: 3}"),
        ("shape: [rows]", "shape: rows"),
    ],
)
def test_what_the_schema_refuses_the_checker_does_too(scratch, opspec, problems, old, new):
    assert problems(scratch.edit_spec(old, new))
    assert opspec("check").status == 1
