"""A foreign kernel is a real op of NumPy, JAX and TensorFlow. tests/torch has PyTorch's side."""

import importlib
import json
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from opspec import errors

_shared = runpy.run_path(str(Path(__file__).with_name("foreign_projects.py")))
c_kernel, kinds = _shared["c_kernel"], _shared["kinds"]
pytestmark = pytest.mark.usefixtures("c_kernel", "kinds")

X, SLOPE = np.float32([[1, -2], [-4, 3]]), np.float32([0.5, 0.25])
Y, BY_X, BY_SLOPE = [[1, -0.5], [-2, 3]], [[1, 0.25], [0.5, 1]], [-4, -2]
ONLY_REVERSE = "prelu: a foreign kernel has no second derivative and no forward mode"
module = importlib.import_module


def jax_total(x, slope=SLOPE):
    return module("c_kernel.jax").prelu(x, slope).sum()


def taped(function, *tensors):
    tensors = list(map(tf.convert_to_tensor, tensors))
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        y = function(*tensors)
    return tape.gradient(y, tensors)


def in_graph(function):
    return tf.function(function, autograph=False)


def test_the_generated_code_is_fresh(opspec, c_kernel, monkeypatch):
    monkeypatch.chdir(c_kernel)
    assert opspec("generate", "--check").status == 0


def test_the_suite_passes_and_says_which_modes_it_did_not_run(opspec, c_kernel, monkeypatch):
    monkeypatch.chdir(c_kernel)
    backends = [f"--backend={name}" for name in ("numpy", "jax", "tensorflow")]
    names = ("eager", "jit", "grad", "graph-grad", "export", "forward", "xla")
    flags = [*backends, *(f"--mode={name}" for name in names), "--json", "report.json"]
    result = opspec("conform", "--profile", "smoke", *flags)
    assert result.status == 0, result.out + result.err
    rows = json.loads((c_kernel / "report.json").read_text())["rows"]
    passed = {(row["backend"], row["mode"]) for row in rows if row["passed"]}
    left = {(row["backend"], row["mode"]) for row in rows if "foreign" in str(row.get("not_run"))}
    assert passed >= {("numpy", "eager"), ("jax", "grad"), ("tensorflow", "graph-grad")}
    assert left >= {("jax", "export"), ("jax", "forward"), ("tensorflow", "xla")}
    assert not passed & left


def test_a_kernel_gets_contiguous_and_aligned_arrays(monkeypatch):
    assert_array_equal(module("c_kernel.numpy").prelu(np.asfortranarray(X), SLOPE), Y)
    shifted = np.frombuffer(b"\0" + SLOPE.tobytes(), np.float32, offset=1)
    monkeypatch.setattr(
        "kinds.kernels.numpy.kinds.scale", lambda x, _: np.full_like(x, x.flags.aligned)
    )
    assert_array_equal(module("kinds.numpy").scale(shifted, SLOPE), [1, 1])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.zeros(3, np.float32), r"result y is float32\[3\], but must be float32\[2\]"),
        (np.zeros(2), r"result y is float64\[2\], but must be float32\[2\]"),
        (None, "result y is of type NoneType"),
    ],
)
def test_a_result_of_the_wrong_form_is_an_error(monkeypatch, result, message):
    monkeypatch.setattr("kinds.kernels.numpy.kinds.scale", lambda *_: result)
    with pytest.raises(errors.FailedPreconditionError, match=f"scale: the kernel's {message}"):
        module("kinds.numpy").scale(SLOPE, SLOPE)


def test_a_result_shares_no_memory_with_an_input_or_another_result():
    scaled, _, first = module("kinds.numpy").mix([SLOPE])
    assert_array_equal([scaled[0], first], [SLOPE, SLOPE])
    assert not np.shares_memory(first, SLOPE) and not np.shares_memory(first, scaled[0])


def test_jax_compiles_batches_and_differentiates_it():
    by_x, by_slope = jax.jit(jax.grad(jax_total, (0, 1)))(X, SLOPE)
    assert_array_equal(by_x, BY_X)
    assert_array_equal(by_slope, BY_SLOPE)
    assert_array_equal(jax.jit(jax.vmap(jax.grad(jax_total)))(X), BY_X)
    batched = jax.jit(jax.vmap(jax_total, (0, None)))
    assert_array_equal(jax.jit(jax.grad(lambda s: batched(X, s).sum()))(SLOPE), BY_SLOPE)


def test_under_shard_map_a_shared_input_gets_the_sum_of_its_gradients():
    mesh, spec = jax.sharding.Mesh(jax.devices()[:2], "rows"), jax.sharding.PartitionSpec
    prelu = jax.shard_map(
        module("c_kernel.jax").prelu,
        mesh=mesh,
        in_specs=(spec("rows"), spec()),
        out_specs=spec("rows"),
    )
    assert_array_equal(jax.jit(jax.grad(lambda slope: prelu(X, slope).sum()))(SLOPE), BY_SLOPE)


@pytest.mark.parametrize(
    "derivative",
    [
        lambda: jax.jvp(jax_total, (X,), (X,)),
        lambda: jax.jit(jax.jacfwd(jax_total))(X),
        lambda: jax.hessian(jax_total)(X),
        lambda: jax.grad(lambda x: jax.grad(jax_total)(x).sum())(X),
    ],
)
def test_jax_refuses_other_derivatives(derivative):
    with pytest.raises(errors.FailedPreconditionError, match=ONLY_REVERSE):
        derivative()


@pytest.mark.parametrize("wrap", [lambda function: function, in_graph])
def test_tensorflow_refuses_other_derivatives(wrap):
    def prelu(x):
        return module("c_kernel.tensorflow").prelu(x, SLOPE)

    def tangent(x):
        with tf.autodiff.ForwardAccumulator(x, x) as accumulator:
            y = prelu(x)
        return accumulator.jvp(y)

    for derivative in (tangent, lambda x: taped(lambda x: taped(prelu, x), x)):
        with pytest.raises(errors.FailedPreconditionError, match=ONLY_REVERSE):
            wrap(derivative)(tf.constant(X))


def test_a_tf_function_with_open_sizes_has_its_shape_and_gradient():
    signature = [tf.TensorSpec([None, 2]), tf.TensorSpec([None])]
    prelu = tf.function(module("c_kernel.tensorflow").prelu, input_signature=signature)
    assert prelu.get_concrete_function().structured_outputs.shape.as_list() == [None, 2]
    assert_array_equal(prelu(X, SLOPE), Y)
    by_x, by_slope = taped(prelu, X, SLOPE)
    assert_array_equal(by_x, BY_X)
    assert_array_equal(by_slope, BY_SLOPE)


def test_xla_is_refused():
    with pytest.raises(errors.FailedPreconditionError, match=r"prelu: .* which XLA cannot do"):
        tf.function(module("c_kernel.tensorflow").prelu, jit_compile=True)(X, SLOPE)


def test_without_a_backward_kernel_a_gradient_raises(monkeypatch):
    monkeypatch.delattr("c_kernel.kernels.numpy.activation.prelu_backward")
    prelu = module("c_kernel.tensorflow").prelu
    for gradient in (
        lambda: jax.grad(jax_total)(X),
        lambda: jax.jit(jax.grad(jax_total))(X),
        lambda: taped(prelu, X, SLOPE),
        lambda: taped(in_graph(prelu), X, SLOPE),
    ):
        with pytest.raises(errors.FailedPreconditionError, match=r"prelu: .* write prelu_backward"):
            gradient()
    assert_array_equal(jax.grad(lambda x: (jax.lax.stop_gradient(jax_total(x)) * x).sum())(X), 1.5)


def test_a_gradient_by_an_input_that_the_spec_does_not_list_is_never_zero():
    on_jax, on_tensorflow = module("kinds.jax").scale, module("kinds.tensorflow").scale
    with pytest.raises(errors.FailedPreconditionError, match=r"scale: .* no gradient by factor"):
        jax.grad(lambda factor: on_jax(SLOPE, factor).sum())(SLOPE)
    with pytest.raises(errors.FailedPreconditionError, match=r"scale: .* no gradient by factor"):
        taped(on_tensorflow, SLOPE, SLOPE)
    by_x, by_factor = taped(in_graph(on_tensorflow), SLOPE, SLOPE)
    assert_array_equal(by_x, SLOPE)
    assert np.isnan(by_factor).all()


@pytest.mark.parametrize(("backend", "compiled"), [("jax", jax.jit), ("tensorflow", in_graph)])
class TestCompiled:
    def test_attributes_reach_the_kernel_as_they_do_on_numpy(self, backend, compiled):
        received = module("kinds.kernels.numpy.kinds").received
        narrow = X.astype("float8_e5m2")
        module("kinds.numpy").echo(narrow)
        y, filled = compiled(module(f"kinds.{backend}").echo)(narrow)
        assert_array_equal(np.asarray(y).astype(np.float32), X)
        assert_array_equal(filled, [3, 3])
        assert repr(received[-1]) == repr(received[-2])

    def test_lists_and_optional_inputs_go_through(self, backend, compiled):
        half = SLOPE.astype("bfloat16")
        for bias, factor in ((None, 1), (half[0, ...], 0.5)):
            scaled, count, _ = compiled(module(f"kinds.{backend}").mix)([half, half[:0]], bias)
            assert_array_equal(np.asarray(scaled[0]).astype(np.float32), SLOPE * factor)
            assert (scaled[1].shape, count) == ((0,), 2)

    def test_its_own_kernel_gets_its_own_tensors(self, backend, compiled, monkeypatch):
        monkeypatch.delattr("kinds.kernels.numpy.kinds.scale")
        assert_array_equal(compiled(module(f"kinds.{backend}").scale)(SLOPE, SLOPE), SLOPE**2)

    def test_a_kernel_may_overwrite_an_input_that_cannot_change(self, backend, compiled):
        x = (jnp.asarray if backend == "jax" else tf.constant)(SLOPE.copy())
        bump = module(f"kinds.{backend}").bump
        assert_array_equal([bump(x), compiled(bump)(x), x], [SLOPE + 1, SLOPE + 1, SLOPE])


def test_bad_values_give_the_kernel_a_mask_or_never_reach_it():
    take = jax.jit(module("kinds.jax").take)
    assert_array_equal(take(SLOPE, np.int32([1, -1])), [0.25, 0])
    assert take(SLOPE, np.int32([1, 7])).shape == (2,)


def test_a_complex_gradient_follows_the_convention_of_jax():
    def total(mix, x, bias):
        return (mix([x], bias)[0][0] * (2 - 1j)).sum().real

    with jax.enable_x64(True):
        x, bias = jnp.array([1 + 2j, 1e-100]), jnp.array(3 - 1j)
        gradient = jax.jit(jax.grad(total, (1, 2)), static_argnums=0)
        found = gradient(module("kinds.jax").mix, x, bias)
        wanted = gradient(lambda parts, bias: [[parts[0] * bias]], x, bias)
        jax.tree.map(assert_array_equal, found, wanted)


def test_a_size_may_be_a_tensor_or_come_from_the_data():
    ops = module("kinds.tensorflow")
    assert_array_equal(in_graph(ops.echo)(X, tf.constant(1)).filled, [3])
    assert_array_equal(in_graph(ops.positive)(X.ravel()), [1, 3])
    assert_array_equal(module("kinds.jax").positive(X.ravel()), [1, 3])
    with pytest.raises(errors.ShapeError, match="the data decides"):
        jax.jit(module("kinds.jax").positive)(X.ravel())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("outputs:", "effects: {doc: Counts.}\noutputs:", "'effects'"),
        ("attrs:", "attrs:\n  any: {type: object, default: null, doc: A.}", "the object 'any'"),
        ("outputs:", "outputs:\n  ok: {kind: bool, doc: A.}", "the bool output 'ok'"),
    ],
)
def test_check_refuses_what_no_op_of_a_framework_can_have(opspec, scratch, old, new, message):
    scratch.edit_spec(old, f"kernel: {{foreign: true}}\n{new}")
    result = opspec("check")
    assert result.status and f"a foreign kernel cannot have {message}" in result.out + result.err
