import re

import pytest
import tensorflow as tf

from opspec.codegen.project import find_project

# Every 20th op of the registry, and some with an awkward feature each.
NAMES = [
    *[name for name in dir(tf.raw_ops) if name[0].isupper()][::20],
    *("TopKV2", "Conv2D", "ConcatV2", "Split", "Cast", "ResourceGather", "IdentityN", "Assert"),
    *("DynamicStitch", "LeakyRelu", "Placeholder", "ScatterAdd", "NoOp", "Real", "Any", "Const"),
]


def filled_in(text):
    text = re.sub(r"^(errors|gradient): TODO\n", "", text, flags=re.MULTILINE)
    for key, value in {
        "shape": "[]",
        "accuracy": "exact",
        "dtype": "float32",
        "default": "null",
    }.items():
        text = text.replace(f"{key}: TODO", f"{key}: {value}")
    return text.replace("effects: TODO", "effects: {doc: Some.}").replace(": TODO", ": Text.")


def test_each_op_is_drafted_or_gets_a_reason_and_a_draft_lacks_only_its_todos(scratch, opspec):
    result = opspec("import", "tensorflow", *NAMES)
    drafts = list((scratch.root / "specs/imported").iterdir())
    reasons = re.findall(r"^\w+: not drafted: \w.+", result.err, re.MULTILINE)
    assert len(drafts) >= 50
    assert len(drafts) + len(reasons) == len(set(NAMES))
    todos = sum(path.read_text().count(": TODO\n") for path in drafts)
    listed = opspec("check").err
    assert listed.count("is still TODO") == listed.count("error:") == todos
    for path in drafts:
        path.write_text(filled_in(path.read_text()))
    result = opspec("generate")
    assert result.status == 0, result.err


def test_a_draft_has_the_registrys_facts(scratch, opspec):
    assert (
        opspec("import", "tensorflow", "Conv2D", "tf.raw_ops.LeakyRelu", "--family", "nn").status
        == 0
    )
    assert "inputs.input.shape is still TODO: a shape pattern" in opspec("check").err
    for path in (scratch.root / "specs/nn").iterdir():
        path.write_text(filled_in(path.read_text()))
    conv, relu = (find_project().ops[name] for name in ("conv2d", "leaky_relu"))
    assert list(conv.arguments)[:4] == ["input", "filter", "strides", "padding"]
    assert conv.arguments["filter"].doc.startswith("A 4-D tensor")
    assert conv.types["T"] == ("int32", "float16", "bfloat16", "float32", "float64")
    assert conv.arguments["padding"].choices == ("SAME", "VALID", "EXPLICIT")
    assert conv.arguments["dilations"].default == (1, 1, 1, 1)
    assert (relu.arguments["alpha"].default, relu.mirrors) == (0.2, {"tensorflow": "LeakyRelu"})


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("StringJoin", "string tensor"),
        ("While", "is a function"),
        ("QuantizedRelu", "none of these dtypes"),
        ("topkv2", "did you mean 'TopKV2'"),
        ("../x", "no such op"),
    ],
)
def test_an_op_that_cannot_be_drafted_says_why(scratch, opspec, name, reason):
    result = opspec("import", "tensorflow", name)
    assert (result.status, reason in result.err) == (1, True)


def test_no_spec_is_replaced(scratch, opspec):
    mine = scratch.write("specs/demo/relu.yml", "mine")
    assert "relu.yml is already there" in opspec("import", "tensorflow", "Relu").err
    assert mine.read_text() == "mine"
    assert opspec("import", "tensorflow", "Relu6", "--family", "../out").status == 2
