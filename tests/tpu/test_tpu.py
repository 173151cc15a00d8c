"""These need libtpu, so they run in its own tox environment."""

import json

import pytest

from opspec.conformance.tpu.results import read_tpu_report

GIB = 2**30
LOOKUP = [
    "--op",
    "embedding_lookup_unique",
    "--arg",
    "params=float32[100_000_000, 128]",
    "--arg",
    "ids=int32[64,26]",
]
STEP = [
    "--op",
    "tpu_embedding_step",
    "--arg",
    "rows=100000000",
    "--arg",
    "optimizers=sgd",
    "--arg",
    "batch=64",
]


@pytest.mark.parametrize("call", [LOOKUP, STEP], ids=["lookup", "step"])
def test_a_table_too_large_for_one_chip_fits_four_and_is_never_gathered(no_project, opspec, call):
    result = opspec("tpu", "--topology", "v5e", *call, "--json", "tpu.json")
    assert result.status == 0, result.out
    one, four = (p for p in read_tpu_report(no_project / "tpu.json").programs if not p.gradient)
    assert (one.devices, one.too_large, four.devices, four.ok) == (1, True, 4, True)
    assert "has 15.75 GiB; 31.9" in result.out
    assert 11.9 * GIB < four.memory < 12.1 * GIB
    assert {kind for kind, _ in four.collectives} == {"all-reduce"}
    assert max(size for _, size in four.collectives) < 2**20


def test_a_call_that_no_layout_holds_fails_and_says_by_how_much(no_project, opspec):
    call = ["--op", "one_hot", "--arg", "indices=int32[131072]", "--arg", "depth=65536"]
    result = opspec("tpu", "--topology", "v5e:2x2", *call)
    assert (result.status, "16.25 GiB too much" in result.out) == (1, True)
    assert opspec("tpu", "--topology", "v5p", *call).status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--topology v9:2x2 --op unique --profile quick", "no topology 'v9:2x2'"),
        ("--op uniq", "did you mean 'unique'"),
        ("--op recv_tpu_embedding_activations", "--op tpu_embedding_step"),
        ("--arg k=1", "name one --op"),
        ("--op top_k --arg k", "NAME=VALUE"),
        ("--op top_k --arg k=2", "needs --arg input=DTYPE[SHAPE]"),
        ("--op top_k --arg inputs=float32[3]", "did you mean 'input'"),
        ("--op top_k --arg input=float32(3)", "as in float32[1000,128]"),
        ("--op top_k --arg input=flaot32[3]", "did you mean 'float32'"),
        ("--op top_k --arg input=float32[3] --arg k=4", "top_k refuses this call"),
        ("--op top_k --arg input=float32[3] --arg k=many", "[k-type]"),
        ("--op top_k --arg input=float32[99999999999,99999999999]", "2**56 elements"),
        ("--op tpu_embedding_step --arg row=3 --topology v5e", "rows=100000"),
    ],
)
def test_a_wrong_call_gets_a_message(no_project, opspec, arguments, message):
    result = opspec("tpu", *arguments.split())
    assert (result.status, message in result.err) == (2, True), result.err


def test_a_refusal_fails_unless_a_limitation_expects_it(scratch, opspec):
    scratch.replace("pyproject.toml", '["numpy"]', '["jax"]')
    kernel = """
        import jax

        def pick(x, ids, scale, side):
            if x.dtype == "int32":
                return jax.ffi.ffi_call("only_on_a_gpu", jax.ShapeDtypeStruct(ids.shape, x.dtype))(x)
            return x[ids] * scale
    """
    scratch.write("PACKAGE/kernels/jax/demo.py", kernel)
    opspec("generate")
    result = opspec("tpu", "--topology", "v5e")
    assert (result.status, "only_on_a_gpu" in result.out) == (1, True)
    record = {
        "op": "pick",
        "backend": "jax",
        "device": "tpu",
        "dtype": "int32",
        "message": "only_on_a_gpu",
        "reason": "No kernel.",
    }
    scratch.write("limitations.yaml", json.dumps({"format": 1, "limitations": [record]}))
    result = opspec("tpu", "--topology", "v5e")
    assert (result.status, "known: pick: No kernel." in result.out) == (0, True)
