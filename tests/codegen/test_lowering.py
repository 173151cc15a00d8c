"""Lowered rules and the interpreter must agree on any expression, in every way that a rule is run."""

import types
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from opspec import errors
from opspec._base.diagnostics import FileErrors
from opspec.codegen.emit.rendering import render
from opspec.codegen.project import find_project
from opspec.conformance.expected.interpreter import Evaluator, interpret
from opspec.jax import checked

SPEC = """\
format: 1
op: pick
summary: Gives x back.
inputs:
  x: {{dtype: integer, shape: [rows, columns], doc: x}}
  w: {{dtype: floating, shape: [columns], doc: w}}
attrs:
  k: {{type: int, default: 2, doc: k}}
outputs:
  y: {{dtype: dtype(x), shape: [rows, columns], accuracy: exact, doc: y}}
errors:
  holds: {{require: "{require}", raise: InvalidArgumentError, message: "{message}"{compiled}}}
kernel:
  takes: [x]
  paths: {{numpy: "numpy:copy", jax: "jax.numpy:copy", tensorflow: "tensorflow:identity"}}
"""


def forms(templates, *operands):
    return st.builds(
        lambda form, *parts: form.format(*parts), st.sampled_from(templates), *operands
    )


def numbers(leaves):
    arithmetic = [
        "({} + {})",
        "({} - {})",
        "{} * {}",
        "{} // 3 - {}",
        "({} % 4 + {})",
        "min({}, {})",
        "max({}, -{})",
        "abs({} - {})",
        "({} if k > 1 else {})",
        "({} if rows > 1 else {})",
    ]
    return st.recursive(
        st.sampled_from(leaves), lambda inner: forms(arithmetic, inner, inner), max_leaves=3
    )


def conditions(number, atoms):
    compared = forms(
        ["{} < {}", "{} >= {}", "{} == {}", "{} != {}", "0 <= {} <= {}"], number, number
    )
    return st.recursive(
        compared | st.sampled_from(atoms),
        lambda c: forms(["({} and {})", "({} or {})", "(not {} or {})"], c, c),
        max_leaves=3,
    )


SIZES = [
    "rows",
    "columns",
    "k",
    "3",
    "300",
    "-1",
    "size(x)",
    "rank(w)",
    "prod(shape(x))",
    "sum(n * n for n in shape(x))",
    "max(shape(x))",
    "sorted(shape(x))[0]",
    "len([n for n in shape(x) if n > 1])",
    "sum(n for n in range(4) if n != k and n > 0)",
]
ON_SHAPES = conditions(
    numbers(SIZES),
    [
        "shape(w) == shape(x)[:1]",
        "shape(w) != [2]",
        "broadcastable(shape(x)[:1], shape(w))",
        "broadcast(shape(x), shape(w))[0] > 1",
        "any(n == 1 for n in shape(x))",
        "dtype(x) in [int8, int32]",
        "result_type(x, uint8) == int16",
        "result_type([dtype(w), dtype(x)]) == float32",
        "sorted(shape(x)) == shape(x)",
    ],
)
ON_VALUES = conditions(
    numbers([*SIZES[:6], "x", "x", "w", "x[:, :1]", "position(x, 1)", "sum(x)"]),
    [
        "isfinite(w)",
        "all(x > 0)",
        "fits(x, int8)",
        "any(w < 0)",
        "sorted(x) == x",
        "sorted(w) <= w",
    ],
)


def run_checked(pick, x, w):
    checked(pick)(x, w)


def run_graph(pick, x, w):
    tf.function(pick, [tf.TensorSpec([None] * a.ndim, a.dtype) for a in (x, w)], autograph=False)(
        x, w
    )


@pytest.mark.parametrize(
    ("backend", "run", "examples"),
    [
        ("numpy", None, 300),
        ("tensorflow", None, 60),
        ("jax", run_checked, 30),
        ("tensorflow", run_graph, 60),
    ],
    ids=["numpy", "tensorflow", "jax-checked", "tensorflow-graph-dynamic"],
)
def test_a_lowered_rule_agrees_with_the_interpreter(scratch, backend, run, examples):
    scratch.replace("pyproject.toml", '["numpy"]', f'["{backend}"]')

    @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
    @given(
        require=ON_SHAPES | ON_VALUES,
        seed=st.integers(0, 99),
        dtype=st.sampled_from(["int8", "uint8", "int32"]),
    )
    @example(require="(0 <= rows // 3 - rows <= x and isfinite(w))", seed=0, dtype="int8")
    @example(require="(all(x > 0) and fits(x, int8))", seed=0, dtype="int8")
    def agrees(require, seed, dtype):
        for compiled, message in (
            ("", "{rows} by {columns}"),
            (", compiled: unspecified", "{at} of {rows}"),
        ):
            scratch.write(
                "specs/demo/pick.yaml",
                SPEC.format(require=require, message=message, compiled=compiled),
            )
            try:
                project = find_project()
                text = render(project)[Path(backend, "_demo.py")]
                break
            except FileErrors:
                assert not compiled
        module = types.ModuleType("lowered")
        exec(text, vars(module))
        rng = np.random.RandomState(seed)
        x = rng.choice([0, 1, 2, 3, 100, 127], rng.randint(1, 4, 2)).astype(dtype)
        w = rng.choice([-1, 0, 2, 0.5], x.shape[1]).astype(np.float32)
        broken = interpret(project.ops["pick"], {"x": x, "w": w}, Evaluator()).broken
        try:
            run(module.pick, x, w) if run else module.pick(x, w)
        except (errors.OpError, tf.errors.InvalidArgumentError) as error:
            if run is run_graph and "[known-shape]" in str(error):
                # Open sizes cannot be put in order, or filtered.
                assert "sorted(shape(x))" in require or "shape(x) if" in require
                return
            assert broken and "[holds]" in str(error)
            assert run is run_graph or error.message == broken[0].message
        else:
            assert not broken

    agrees()
