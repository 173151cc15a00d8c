"""A package imports each family on first use, and nothing that worked before depends on when."""

import subprocess
import sys
import textwrap

import pytest


def run(code):
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=True)


def test_only_the_family_in_use_is_imported_and_every_name_completes():
    run("""
        import sys
        import opspec.numpy as ops

        families = lambda: [name for name in sys.modules if name.startswith("opspec.numpy.")]
        assert not families() and "scipy" not in sys.modules
        assert {"gather", "UniqueResult"} <= set(dir(ops)) == set(ops.__all__)
        assert type(ops.unique([1])) is ops.UniqueResult
        assert families() == ["opspec.numpy._ordering"]
        assert not hasattr(ops, "gathr")
        from opspec.numpy import *
        assert ctc_loss is ops.ctc_loss
    """)


def test_an_exported_program_loads_before_any_op_is_used(tmp_path):
    import jax

    import opspec.jax as ops
    from opspec.tpu_embedding import DeduplicationData

    function = jax.jit(lambda x: (ops.unique(x), DeduplicationData([[x]], 1)))
    (tmp_path / "saved").write_bytes(jax.export.export(function)(jax.numpy.ones(2)).serialize())
    run(f"""
        import sys, jax, opspec.jax as ops

        loaded = jax.export.deserialize(bytearray(open({str(tmp_path / "saved")!r}, "rb").read()))
        assert type(loaded.call(jax.numpy.ones(2))[0]) is ops.UniqueResult
        assert "opspec.jax._ordering" not in sys.modules
    """)


@pytest.mark.parametrize(
    ("backend", "make"), [("jax", "jax.numpy.ones"), ("tensorflow", "tensorflow.ones")]
)
def test_a_first_use_inside_a_trace_leaves_a_kernels_constants_usable(
    scratch, opspec, backend, make
):
    scratch.replace("pyproject.toml", "numpy", backend)
    kernel = f"import {backend}\nONE = {make}(1) + 0\ndef pick(x, *_):\n    return x[0] + ONE\n"
    scratch.write(f"PACKAGE/kernels/{backend}/demo.py", kernel)
    opspec("generate")
    ops, framework = __import__(f"{scratch.package}.{backend}", fromlist=["_"]), __import__(backend)
    trace = framework.jit if backend == "jax" else framework.function
    assert trace(lambda: ops.pick([1.0], [0]))()[0] == ops.pick([1.0], [0])[0] == 2


def test_a_kernel_modules_own_attribute_error_is_not_taken_for_a_missing_op(scratch, opspec):
    scratch.edit_kernel("import numpy as np", "import numpy as np\nnp.gone")
    opspec("generate")
    with pytest.raises(ImportError, match="no attribute 'gone'"):
        exec(f"from {scratch.package}.numpy import pick")
