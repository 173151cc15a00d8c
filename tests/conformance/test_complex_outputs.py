"""A gradient mode on an op with a complex output has an outcome, and claims no pass."""

import pytest

from opspec.conformance.reports.report import read_json

SPEC = """\
format: 1
op: turn
summary: Put each number on the imaginary axis.
inputs:
  x: {dtype: float32, shape: [n], doc: The numbers.}
outputs:
  z: {dtype: complex64, shape: [n], accuracy: rounded, doc: The turned numbers.}
MORE
gradient: [x]
hints:
  where: [n <= 20]
"""
KERNELS = {
    "jax": "import jax\ndef turn(x):\n    z = jax.lax.complex(jax.numpy.zeros_like(x), x)",
    "tensorflow": "import tensorflow as tf\ndef turn(x):\n    z = tf.complex(tf.zeros_like(x), x)",
}


@pytest.mark.parametrize("with_real", [False, True], ids=["alone", "beside a real one"])
def test_its_gradient_is_unchecked(scratch, opspec, with_real):
    scratch.replace("pyproject.toml", '"numpy"', '"jax", "tensorflow"')
    (scratch.root / "specs/demo/pick.yaml").unlink()
    real = "  y: {dtype: float32, shape: [n], accuracy: rounded, doc: Twice the numbers.}"
    scratch.write("specs/demo/turn.yaml", SPEC.replace("MORE", real if with_real else ""))
    result = "\n    return z, 2 * x\n" if with_real else "\n    return z\n"
    reference = "def turn(x):\n    z = x.astype(complex)\n    z.real, z.imag = 0, x"
    scratch.write("PACKAGE/references/demo.py", reference + result)
    for backend, kernel in KERNELS.items():
        scratch.write(f"PACKAGE/kernels/{backend}/demo.py", kernel + result)
    opspec("generate")
    modes = [f"--mode={mode}" for mode in ("eager", "grad", "second-grad")]
    result = opspec("conform", *modes, "--json", "report.json")
    assert result.status == 0, result.out
    rows = [row for row in read_json(scratch.root / "report.json").rows if "grad" in row.mode]
    assert len(rows) == 4
    for row in rows:
        assert not row.passed and "complex output" in " ".join(row.unchecked)
