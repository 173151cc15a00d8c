"""The example's op that works in place: what its bindings write, and the faults that the suite catches."""

import importlib

import numpy as np
import pytest

from opspec import errors

STEP = {"learning_rate": 0.25, "momentum": 0.5}
PARAM, VELOCITY = [[1.0, 2.0], [3.0, 4.0]], [[2.0, 0.0], [1.0, 1.0]]
GRAD, ACTIVE = [[1.0, 4.0], [8.0, 8.0]], [True, False]
AFTER = [[[0.5, 1], [3, 4]], [[2, 4], [1, 1]]]


@pytest.fixture
def step_on(project_with):
    return lambda backend: importlib.import_module(f"nn_ops.{backend}").momentum_step


def values(*tensors):
    return [np.asarray(tensor[...]).tolist() for tensor in tensors]


@pytest.mark.parametrize(
    ("fault", "check", "words"),
    [
        ("stale_velocity", "not-written", "the argument velocity["),
        ("stale_if_strided", "not-written", "the argument param["),
        ("wrong_row", "value", "new_param["),
        ("extra_rows", "stray-write", "went from -0.0 to 0.0"),
        ("clears_grad", "input-modified", "changed its input grad"),
    ],
)
def test_generated_cases_catch_a_fault(op_run, project_with, fault, check, words):
    project = project_with("momentum_step")
    run = op_run("momentum_step", "numpy", f"faulty_optim:{fault}", project=project)
    ((mode, cases),) = run.plan().items()
    found = ((case, run.attempt(mode, case).mismatch) for case in cases if not case.is_large)
    case = next(c for c, m in found if m and m.check == check and words in m.message)
    right = op_run("momentum_step", "numpy", "nn_ops.numpy:momentum_step", project=project)
    assert not right.attempt(mode, case).mismatch


def test_a_failure_has_a_script_that_shows_the_argument(opspec, checkout, monkeypatch):
    monkeypatch.chdir(checkout / "examples/nn_ops")
    monkeypatch.syspath_prepend(checkout / "examples/nn_ops")
    flags = ["--op", "momentum_step", "--backend", "numpy", "--profile", "smoke"]
    result = opspec("conform", *flags, "--impl", "faulty_optim:stale_velocity")
    assert result.status == 1 and 'print("velocity is now:", tensors[1])' in result.out


def test_arrays_are_written_and_returned_themselves(step_on):
    both = np.stack([PARAM, VELOCITY], -1)
    param, velocity = both[..., 0], both[..., 1]
    result = step_on("numpy")(param, velocity, GRAD, ACTIVE, **STEP)
    assert result.new_param is param and result.new_velocity is velocity
    assert values(param, velocity) == AFTER


def test_another_byte_order_and_a_mapped_file_are_written(step_on, tmp_path):
    param, velocity = np.array(PARAM, ">f8"), np.memmap(tmp_path / "v", "f8", "w+", shape=(2, 2))
    velocity[...] = VELOCITY
    result = step_on("numpy")(param, velocity, GRAD, ACTIVE, **STEP)
    assert result[0] is param and result[1] is velocity and values(param, velocity) == AFTER


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda param, grad: VELOCITY, "it is a list"),
        (lambda param, grad: np.frombuffer(bytes(32)).reshape(2, 2), "read-only"),
        (lambda param, grad: np.broadcast_to(np.ones(2), (2, 2)), "broadcast"),
        (lambda param, grad: np.ndarray((2, 2), "f8", np.ones(3), 0, (8, 8)), "overlap"),
        (lambda param, grad: param.T, "shares memory with velocity"),
        (lambda param, grad: grad[::-1], "shares memory with grad"),
    ],
)
def test_a_write_that_would_be_lost_is_refused_before_any_is_made(step_on, make, reason):
    param, grad = np.array(PARAM), np.array(GRAD)
    with pytest.raises(errors.InvalidArgumentError, match=f"cannot be written in place.*{reason}"):
        step_on("numpy")(param, make(param, grad), grad, ACTIVE)
    assert values(param, grad) == [PARAM, GRAD]


def test_jax_writes_refs_and_flax_variables_and_only_returns_for_arrays(step_on):
    import jax
    from flax import nnx

    from opspec.jax import checked

    def step(param, velocity):
        return step_on("jax")(param, velocity, GRAD, ACTIVE, **STEP)

    arrays = jax.numpy.array(PARAM), jax.numpy.array(VELOCITY)
    assert values(*step(*arrays)) == values(*checked(step)(*arrays)) == AFTER
    assert values(*arrays) == [PARAM, VELOCITY]
    for make, run in [(jax.new_ref, step), (jax.new_ref, jax.jit(step)), (nnx.Param, step)]:
        variables = list(map(make, arrays))
        assert values(*run(*variables)) == values(*variables) == AFTER
    ref = jax.new_ref(arrays[0])
    with pytest.raises(errors.InvalidArgumentError, match="`checked` can write no variable"):
        checked(step)(ref, arrays[1])
    with pytest.raises(errors.InvalidArgumentError, match="shares memory with velocity"):
        step(ref, ref)
    with pytest.raises(errors.InvalidArgumentError, match="it is a NumPy array"):
        step(ref, np.float32(VELOCITY))
    assert values(ref) == [PARAM]


def test_tensorflow_assigns_variables_unless_a_rule_refuses(step_on):
    import keras
    import tensorflow as tf

    step = step_on("tensorflow")
    param, velocity = tf.Variable(PARAM), keras.Variable(np.float32(VELOCITY))

    def run(grad):
        step(param, velocity, grad, ACTIVE, **STEP)  # Nothing reads the results.

    in_graph = tf.function(run, [tf.TensorSpec([None, None])], autograph=False)
    with pytest.raises(tf.errors.InvalidArgumentError):
        in_graph(tf.ones([1, 2]))
    assert values(param, velocity) == [PARAM, VELOCITY]
    for each in (run, in_graph):
        param.assign(PARAM), velocity.assign(VELOCITY)
        each(tf.constant(GRAD))
        assert values(param, velocity) == AFTER
    with pytest.raises(errors.InvalidArgumentError, match="it is a handle"):
        step(param.handle, velocity, GRAD, ACTIVE)
    with pytest.raises(errors.InvalidArgumentError, match="shares memory with velocity"):
        step(velocity.value, velocity, GRAD, ACTIVE)
