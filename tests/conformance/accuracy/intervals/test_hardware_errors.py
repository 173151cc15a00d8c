"""Each allowance admits a simulation of its hardware, which fails without it, and no planted fault."""

import functools
import runpy
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import scipy.special

from opspec.conformance.accuracy.arithmetic import NAMES, STANDARD, Arithmetic
from opspec.conformance.accuracy.bounds import IntervalBound
from opspec.conformance.accuracy.intervals.derivation import derive, derive_gradients
from opspec.conformance.accuracy.precision import Precision
from opspec.conformance.accuracy.verdict import Status, judge

SIMULATIONS = Path(__file__).parents[4] / "benchmarks/simulated_hardware.py"
simulated = SimpleNamespace(**runpy.run_path(str(SIMULATIONS)))
BFLOAT16, FLOAT8 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
PASS, FAIL = Status.PASS, Status.FAIL


def normal(shape, dtype="float32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def matrices(dtype, inner=64):
    return [normal((16, inner), dtype, 1), normal((inner, 16), dtype, 2)]


def precision_of(inputs, names=()):
    dtypes = [x.dtype.name for x in inputs]
    return Precision.of(dtypes, [], "float32", Arithmetic.of(names))


def status(found, reference, inputs, names=()):
    (interval,) = derive(lambda x: [reference(*x)], inputs, precision_of(inputs, names)).spans
    return judge("y", found, IntervalBound(interval)).status


def gradient_status(found, reference, inputs, cotangent, names=(), by_tangents=False):
    precision = precision_of(inputs, names)
    (interval,) = derive_gradients(
        lambda x: [reference(*x)], inputs, precision, [0], [cotangent], by_tangents
    ).spans
    return judge("the gradient", found, IntervalBound(interval)).status


PRODUCTS = [
    ("tfloat32", "float32", simulated.cut_matmul),
    ("bfloat16", "float32", functools.partial(simulated.cut_matmul, format="bfloat16")),
    ("split-k", BFLOAT16, functools.partial(simulated.split_k_matmul, splits=16)),
    ("split-k", "float16", functools.partial(simulated.split_k_matmul, in_place=True)),
    ("float8-sums", FLOAT8, simulated.float8_matmul),
    ("float8-sums", FLOAT8, functools.partial(simulated.float8_matmul, promote_every=32)),
]


@pytest.mark.parametrize(("name", "dtype", "matmul"), PRODUCTS)
def test_a_product_passes_only_with_its_allowance_and_all_its_terms(name, dtype, matmul):
    a, b = matrices(dtype)
    assert status(matmul(a, b), np.matmul, [a, b]) is FAIL
    assert status(matmul(a, b), np.matmul, [a, b], name) is PASS
    assert status(matmul(a[:, 1:], b[1:]), np.matmul, [a, b], name) is FAIL


@pytest.mark.parametrize(("name", "dtype", "matmul"), PRODUCTS)
def test_a_long_product_whose_errors_have_one_sign_passes(name, dtype, matmul):
    a, b = map(abs, matrices(dtype, 1024))
    assert status(matmul(a, b), np.matmul, [a, b], name) is PASS


@pytest.mark.parametrize("by_tangents", [False, True])
@pytest.mark.parametrize(("name", "dtype", "matmul"), PRODUCTS[:2])
def test_a_backward_product_cuts_its_operands_too(name, dtype, matmul, by_tangents):
    inputs, cotangent = matrices(dtype), normal((16, 16))
    check = functools.partial(
        gradient_status, reference=np.matmul, inputs=inputs, cotangent=cotangent
    )
    right = matmul(cotangent, inputs[1].T)
    assert check(right, by_tangents=by_tangents) is FAIL
    assert check(right, names=name, by_tangents=by_tangents) is PASS
    assert check(right * 1.1, names=name, by_tangents=by_tangents) is FAIL


def test_tensor_float_does_not_allow_bfloat16():
    inputs = matrices("float32")
    assert status(simulated.cut_matmul(*inputs, "bfloat16"), np.matmul, inputs, "tfloat32") is FAIL


def test_split_sums_do_not_allow_an_accumulator_in_half_precision():
    inputs = list(map(abs, matrices(BFLOAT16, 2048)))
    found = simulated.split_k_matmul(*inputs, splits=512, in_place=True)
    assert status(found, np.matmul, inputs, "split-k") is FAIL


def test_float8_sums_apply_where_the_reference_quantizes_and_nowhere_else():
    inputs = matrices("float32")
    found = simulated.float8_matmul(*(x.astype(FLOAT8) for x in inputs))

    def quantized(a, b):
        return a.astype(FLOAT8) @ b.astype(FLOAT8)

    assert status(found, quantized, inputs) is FAIL
    assert status(found, quantized, inputs, "float8-sums") is PASS
    assert status(np.matmul(*inputs) * 1.0002, np.matmul, inputs, "float8-sums") is FAIL


NEAR_ONE, USUAL = np.linspace(0.99, 1.01, 500, dtype="float32"), 3 * normal(500)


def on_tpu(chip, function):
    return functools.partial(simulated.on_tpu, chip, function)


@pytest.mark.parametrize(
    ("name", "reference", "kernel", "x"),
    [
        ("fast-math", np.log2, simulated.fast_log2, NEAR_ONE),
        ("fast-math", np.log, simulated.fast_log, NEAR_ONE),
        ("fast-math", np.tanh, simulated.fast_tanh, USUAL),
        ("fast-math", np.sin, simulated.fast_sin, np.concatenate([USUAL / 100, USUAL * 100])),
        ("fast-math", scipy.special.expit, simulated.fast_sigmoid, USUAL),
        ("fast-math", lambda x: x**100.5, lambda x: simulated.fast_power(x, 100.5), NEAR_ONE),
        *(
            (chip, getattr(np, function), on_tpu(chip, function), abs(USUAL))
            for chip, functions in simulated.TPU_ULPS.items()
            for function in functions
        ),
        ("tpu-v5e", lambda x: 3 / x, lambda x: 3 * on_tpu("tpu-v5e", "reciprocal")(x), USUAL),
        (
            "tpu-v5e",
            lambda x: x**7.5,
            lambda x: on_tpu("tpu-v5e", "exp")(7.5 * on_tpu("tpu-v5e", "log")(x)),
            abs(USUAL),
        ),
    ],
)
def test_a_function_passes_only_with_its_allowance_and_without_a_fault(name, reference, kernel, x):
    assert status(kernel(x), reference, [x]) is FAIL
    assert status(kernel(x), reference, [x], name) is PASS
    assert status(kernel(x) * 1.01, reference, [x], name) is FAIL


def test_the_table_of_a_v5p_does_not_allow_a_v5e():
    assert status(simulated.on_tpu("tpu-v5e", "tanh", USUAL), np.tanh, [USUAL], "tpu-v5p") is FAIL


@pytest.mark.parametrize(
    ("name", "reference", "slope"),
    [
        ("fast-math", np.tanh, lambda x: 1 - simulated.fast_tanh(x) ** 2),
        ("tpu-v5e", np.log, on_tpu("tpu-v5e", "reciprocal")),
    ],
)
def test_a_backward_pass_has_the_same_functions(name, reference, slope):
    x, ones = abs(USUAL), np.ones_like(USUAL)
    assert gradient_status(slope(x), reference, [x], ones) is FAIL
    assert gradient_status(slope(x), reference, [x], ones, name) is PASS
    assert gradient_status(slope(x) * 1.01, reference, [x], ones, name) is FAIL


def test_a_cotangent_that_is_handed_on_in_float16_may_underflow():
    x, cotangent = normal(500, "float16"), normal(500, "float16", 1)
    handed_on = (cotangent.astype("float32") * 1e-6).astype("float16").astype("float32")
    check = functools.partial(
        gradient_status, reference=lambda x: x * 1000 * 1e-6, inputs=[x], cotangent=cotangent
    )
    assert check(handed_on * 1000) is PASS
    assert check(handed_on * 1100) is FAIL


def test_float64_gets_no_allowance():
    assert precision_of(matrices("float64"), NAMES).arithmetic == STANDARD


@pytest.mark.parametrize(("dtype", "expected"), [(BFLOAT16, PASS), (FLOAT8, FAIL)])
def test_an_operand_of_a_product_may_be_rounded_to_half_precision_inputs(dtype, expected):
    a, b = matrices(dtype)
    found = np.tanh(a.astype("float32")).astype(dtype).astype("float32") @ b.astype("float32")
    assert status(found, lambda a, b: np.tanh(a) @ b, [a, b]) is expected


@pytest.mark.parametrize("names", [(), "tfloat32"])
def test_operands_that_the_format_holds_lose_nothing(names):
    inputs = matrices(BFLOAT16)
    found = np.matmul(*(x.astype("float32") for x in inputs))
    assert status(found * 1.0002, np.matmul, inputs, names) is FAIL


@pytest.mark.parametrize(
    ("dtype", "unrounded"), [("float16", PASS), (BFLOAT16, PASS), (FLOAT8, FAIL)]
)
def test_a_cast_to_16_bits_may_round_and_one_to_8_bits_must(dtype, unrounded):
    def reference(x):
        return x.astype(dtype).astype("float32") * 3

    assert status(reference(USUAL), reference, [USUAL]) is PASS
    assert status(USUAL * 3, reference, [USUAL]) is unrounded


def test_a_tangent_may_be_rounded_to_a_narrow_output_but_a_backward_pass_may_not():
    x, cotangent = normal(200), np.ones(200, np.float16)
    rounded = np.exp(x).astype(np.float16).astype(np.float32)
    assert gradient_status(rounded, np.exp, [x], cotangent, by_tangents=True) is PASS
    assert gradient_status(rounded * 1.002, np.exp, [x], cotangent, by_tangents=True) is FAIL
    assert gradient_status(rounded, np.exp, [x], cotangent) is FAIL
