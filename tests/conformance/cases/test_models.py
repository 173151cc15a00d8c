"""`quick` draws calls like a model's, and so finds a kernel that is wrong only for those."""

from opspec.codegen.project import find_project
from opspec.conformance.cases.generator import Generator
from opspec.conformance.cases.steering import Steering
from opspec.conformance.expected.interpreter import Evaluator, interpret
from opspec.conformance.kinds import Purpose
from opspec.conformance.profiles import QUICK, SMOKE

HEAD = "format: 1\nop: pick\nsummary: Slides a window.\n"
# Its names say nothing of their parts.
NAMED = """\
inputs:
  x: {dtype: float32, shape: [n, c, h, w], doc: x}
  f: {dtype: float32, shape: [o, c, kh, kw], doc: f}
attrs:
  s: {type: int, default: 1, min: 1, doc: s}
  p: {type: int, default: 0, min: 0, doc: p}
let:
  oh: (h + 2 * p - kh) // s + 1
  ow: (w + 2 * p - kw) // s + 1
outputs:
  y: {dtype: float32, shape: [n, o, oh, ow], accuracy: derived, doc: y}
errors:
  fits: {require: 1 <= kh <= h + 2 * p and 1 <= kw <= w + 2 * p, raise: ShapeError, message: m}
"""
RUNS = """\
inputs:
  x: {dtype: float32, shape: [n, c, image...], doc: x}
  f: {dtype: float32, shape: [o, part, taps...], doc: f}
attrs:
  s: {type: "int | list[int]", count: rank(x) - 2, default: 1, min: 1, doc: s}
  p: {type: "int | list[pair]", count: rank(x) - 2, default: 0, min: 0, doc: p}
  g: {type: int, default: 1, min: 1, doc: g}
ranks:
  taps: rank(x) - 2
let:
  windows: "[(i + sum(a) - k) // b + 1 for i, a, k, b in zip(image, p, taps, s)]"
outputs:
  y: {dtype: float32, shape: [n, o, windows...], accuracy: exact, doc: y}
errors:
  groups: {require: c == g * part and o % g == 0, raise: ShapeError, message: m}
  fits:
    require: all([1 <= k <= i + sum(a) for i, a, k in zip(image, p, taps)])
    raise: ShapeError
    message: m
"""
POOL = """\
inputs:
  x: {dtype: float32, shape: [n, c, h, w], doc: x}
attrs:
  k: {type: int, min: 1, doc: k}
  s: {type: int, default: null, min: 1, doc: s}
let:
  step: k if s is None else s
outputs:
  y: {dtype: float32, shape: [n, c, (h - k) // step + 1, (w - k) // step + 1], accuracy: exact, doc: y}
errors:
  fits: {require: "k <= min(h, w)", raise: ShapeError, message: m}
"""
CONVOLUTION = """
import numpy as np

def pick(x, f, s, p):
    x = np.pad(x, [(0, 0), (0, 0), (p, p), (p, p)])
    windows = np.lib.stride_tricks.sliding_window_view(x, f.shape[2:], (2, 3))[:, :, ::s, ::s]
    y = np.einsum("nchwij,ocij->nohw", windows, f)
    return y
"""
# Keeps the cases for tiles from taking long.
SMALL = "hints:\n  where: [n <= 2, c <= 8, o <= 8, h <= 18, w <= 18, p <= 3]\n"
LAYERS = {(3, 3, 2, 1), (3, 3, 2, 0), (3, 3, 1, 1), (7, 7, 2, 3), (1, 1, 2, 0)}


def like_a_model(scratch, spec, profile=QUICK):
    scratch.write("specs/demo/pick.yaml", HEAD + spec)
    op = find_project().ops["pick"]
    cases = Generator(op, Evaluator(), Steering(), 0).cases(profile)
    found = [case for case in cases if case.purpose == Purpose.LIKE_A_MODEL]
    analyses = [interpret(op, case.arguments, Evaluator()) for case in found]
    assert not any(analysis.broken for analysis in analyses)
    return [analysis.names for analysis in analyses]


def test_named_axes_get_common_layers_and_the_specs_sizes_cut_down(scratch):
    sizes = "sizes:\n  alexnet: {n: 128, c: 3, h: 227, w: 227, o: 96, kh: 11, kw: 11, s: 4, p: 2}\n"
    calls = like_a_model(scratch, NAMED + sizes)
    assert {(c["kh"], c["kw"], c["s"], c["p"]) for c in calls} >= {*LAYERS, (11, 11, 4, 2)}
    assert all(c["n"] == 2 and c["x"].size <= 20_000 and c["oh"] > 1 for c in calls)


def test_a_run_of_axes_gets_them_too_and_depthwise_ones(scratch):
    sizes = "sizes:\n  wide: {n: 64, c: 32, image: [112, 112], o: 32, taps: [9, 9], s: 3, p: 4, g: 32}\n"
    calls = like_a_model(scratch, RUNS + sizes)
    assert {len(c["image"]) for c in calls} == {1, 2, 3}
    square = [c for c in calls if len(c["image"]) == 2 and c["s"][0] == c["s"][1]]
    assert {(*c["taps"], c["s"][1], c["p"][1][1]) for c in square} >= {*LAYERS, (9, 9, 3, 4)}
    assert {(3, 3, 1), (3, 3, 2), (9, 9, 3)} <= {
        (*c["taps"], c["s"][0]) for c in square if c["g"] == c["c"] > 1
    }


def test_a_pool_gets_common_windows_but_not_in_smoke(scratch):
    assert {(c["k"], c["s"]) for c in like_a_model(scratch, POOL)} >= {(2, 2), (3, 2), (3, 1)}
    assert not like_a_model(scratch, POOL, SMOKE)


def test_a_convolution_that_is_wrong_for_one_layer_fails(scratch, opspec):
    scratch.write("specs/demo/pick.yaml", HEAD + NAMED + SMALL)
    scratch.write("PACKAGE/references/demo.py", CONVOLUTION)
    wrong = "return y * 0 if (*f.shape[2:], s, p) == (3, 3, 2, 1) else y"
    scratch.write("PACKAGE/kernels/numpy/demo.py", CONVOLUTION.replace("return y", wrong))
    opspec("generate")
    result = opspec("conform")
    assert result.status == 1 and "s=2" in result.out and "p=1" in result.out, result.out
