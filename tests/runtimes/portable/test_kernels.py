"""Which kernel a binding finds, and what a portable one is given."""

import importlib

import ml_dtypes
import numpy as np
import pytest

SPEC = """\
format: 1
op: pick
summary: Scale, and count.
types: {T: floating}
inputs:
  x: {dtype: T, shape: [rows], doc: The values.}
attrs:
  by: {type: float, default: 2.0, doc: A factor.}
  dtype: {type: dtype, default: int8, choices: [int8, bfloat16], doc: That of the counts.}
outputs:
  y: {dtype: T, shape: [rows], accuracy: derived, doc: The products.}
  bits: {dtype: dtype, shape: [rows], accuracy: exact, doc: The bits that the kernel saw.}
"""
KERNEL = """\
def pick(xp, x, by, dtype):
    bits = xp.finfo(x.dtype).bits + 0 * xp.arange(x.shape[0], device=x.device)
    return xp.where(x > 0, x, 0) * by, xp.astype(bits, dtype)
"""
OWN, PORTABLE = "PACKAGE/kernels/numpy/demo.py", "PACKAGE/kernels/portable/demo.py"
X = np.array([1, -2], ml_dtypes.bfloat16)


@pytest.fixture
def pick(scratch, opspec):
    """Gives a backend's binding. The project has a portable kernel, and an empty module for NumPy."""
    scratch.replace("pyproject.toml", '["numpy"]', '["numpy", "jax", "tensorflow"]')
    scratch.write("specs/demo/pick.yaml", SPEC)
    scratch.write(OWN, "")
    scratch.write(PORTABLE, KERNEL)
    assert opspec("generate").status == 0
    return lambda backend="numpy": importlib.import_module(f"{scratch.package}.{backend}").pick


@pytest.mark.parametrize("backend", ["numpy", "jax", "tensorflow"])
@pytest.mark.parametrize(
    ("decorator", "bits"), [("", 32), ("from opspec.portable import unwidened\n@unwidened\n", 16)]
)
def test_half_precision_is_widened_and_cast_back(scratch, pick, backend, decorator, bits):
    scratch.write(PORTABLE, decorator + KERNEL)
    for dtype in ("int8", "bfloat16"):
        found = [np.asarray(each) for each in pick(backend)(X, dtype=dtype)]
        assert [(each.dtype.name, each.tolist()) for each in found] == [
            ("bfloat16", [2, 0]),
            (dtype, [bits, bits]),
        ]


def test_nothing_is_widened_for_exact_outputs(scratch, pick, opspec):
    scratch.edit_spec("derived", "exact")
    opspec("generate")
    assert pick()(X).bits.tolist() == [16, 16]


def test_jax_tells_the_two_zeros_apart_and_gives_other_tracers_no_device(pick):
    import jax

    assert [np.signbit(pick("jax")([1.0], by).y[0]) for by in (0.0, -0.0)] == [False, True]
    assert not jax.jit(lambda x: hasattr(x, "device"))(1.0)


def test_a_backends_own_kernel_comes_first(scratch, pick):
    scratch.write(OWN, "def pick(x, by, dtype): return x, x")
    assert pick()(X).y is X


@pytest.mark.parametrize("path", [OWN, PORTABLE])
def test_an_import_error_inside_a_kernel_module_is_raised(scratch, pick, path):
    scratch.write(path, "import no_such_library")
    with pytest.raises(ModuleNotFoundError, match="no_such_library"):
        pick()


def test_a_missing_kernel_says_where_it_belongs(scratch, pick):
    scratch.write(PORTABLE, "").unlink()
    with pytest.raises(NotImplementedError, match=r"pick has no kernel: .*portable\.demo or .*jax"):
        pick("jax")(X)


@pytest.mark.parametrize(("result", "said"), [("x", "a tuple of 2 outputs"), ("x, 1", "not int")])
def test_a_result_of_the_wrong_kind_is_named(scratch, pick, result, said):
    scratch.write(PORTABLE, f"def pick(xp, x, by, dtype): return {result}")
    with pytest.raises(TypeError, match=f"the portable kernel of pick must return .*{said}"):
        pick()(X)


def test_mutate_plants_faults_in_a_portable_kernel(scratch, opspec):
    scratch.write(OWN, "")
    scratch.write(PORTABLE, "def pick(xp, x, ids, scale, side): return x[ids] * scale + 0 * 0")
    opspec("generate")
    assert "kernels/portable/demo.py:1: pick: " in opspec("mutate", "--min-score", "0").out
