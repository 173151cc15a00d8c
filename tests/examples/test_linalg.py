"""The example's linalg ops: their derived bounds tell right from wrong, and `einsum` takes open sizes."""

import importlib
from types import SimpleNamespace

import numpy as np
import pytest

from opspec import errors
from opspec.conformance.case import Case
from opspec.conformance.contract import Contract
from opspec.conformance.expected.finite_differences import FiniteDifferences
from opspec.conformance.judging.gradients import judge_gradients
from opspec.conformance.judging.outcome import PASSED
from opspec.conformance.running.execution.call_suite import CallSuite
from opspec.conformance.running.session.selection import Selection


@pytest.fixture
def project(project_with):
    return project_with("einsum")


@pytest.mark.parametrize("op", ["einsum", "rfft", "cholesky", "solve"])
def test_generated_cases_alone_catch_a_subtle_fault(op_run, project, op):
    wrong, right = (
        op_run(op, "numpy", f"{module}:{op}", project=project)
        for module in ("faulty_linalg", "nn_ops.numpy")
    )
    mode, cases = next(iter(wrong.plan().items()))
    # Small cases have few chances of the fault, and large ones take long.
    for case in sorted(cases, key=lambda case: abs(case.size - 100)):
        if mismatch := wrong.attempt_as_is(mode, case).mismatch:
            assert ", expected " in mismatch.message
            assert not right.attempt(mode, case).mismatch
            return
    pytest.fail("no case shows the fault")


def test_a_forward_derivative_of_cholesky_is_judged_along_symmetric_directions(project):
    op = project.ops["cholesky"]
    suite = CallSuite(Contract(op, project.references), Selection(golden=False))
    differences = FiniteDifferences.of(suite.expect(Case(op, {"a": np.eye(2, dtype="float32")})))
    # At the identity, the factor moves by the lower triangle of a move, with half its diagonal.
    lower = np.tril(differences.cotangents[0]) / (1 + np.eye(2, dtype="float32"))
    symmetric = (lower + lower.T) / 2
    assert judge_gradients(differences, [symmetric], by_tangents=True) == PASSED
    doubled = symmetric * (2 - np.eye(2, dtype="float32"))
    assert judge_gradients(differences, [doubled], by_tangents=True).mismatch


def described(*shape):
    return SimpleNamespace(shape=shape, dtype=np.dtype("float32"))


def test_the_shape_function_of_einsum_takes_open_sizes(project):
    einsum = importlib.import_module("nn_ops.shapes").einsum
    operands = [described(None, 3, None), described(5, None, 7)]
    assert einsum("bqd,bkd->bqk", operands).shape == (5, 3, None)
    with pytest.raises(errors.ShapeError, match="size-per-letter"):
        einsum("bqd,bdk->bqk", [described(None, 3, 4), described(None, 5, 7)])


def test_a_graph_checks_the_open_sizes_of_einsum_as_it_runs(project):
    import nn_ops.tensorflow as ops
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec([None, None])] * 2)
    def product(a, b):
        return ops.einsum("ij,jk->ik", [a, b])

    assert product(tf.ones([1, 2]), tf.ones([2, 3])).numpy().tolist() == [[2, 2, 2]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="size-per-letter"):
        product(tf.ones([1, 1]), tf.ones([2, 3]))
