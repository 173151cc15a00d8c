import re
import subprocess
import sys

import pytest

from opspec.codegen import spec_keys
from opspec.codegen.functions import FUNCTIONS


def blocks(path, language):
    return re.findall(f"```{language}\n(.*?)```", path.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/index.md", "docs/using-the-ops.md", "docs/tpu-embedding.md"]
)
def test_a_pages_code_runs(checkout, tmp_path, page):
    code = "\n".join(blocks(checkout / page, "python"))
    assert "assert" in code
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_the_manual_names_every_key_and_function(checkout):
    text = (checkout / "docs/spec-language.md").read_text()
    tables = (
        spec_keys.SPEC,
        spec_keys.INPUT,
        spec_keys.HINTS,
        spec_keys.ATTR,
        spec_keys.OUTPUT,
        spec_keys.RULE,
    )
    names = [*FUNCTIONS, *(key for keys in tables for key in (*keys.required, *keys.optional))]
    assert not [name for name in names if f"`{name}" not in text]


def test_the_manuals_spec_conforms(checkout, scratch, opspec):
    scratch.write("specs/nn/conv1d.yaml", blocks(checkout / "docs/spec-language.md", "yaml")[0])
    reference = """
        import numpy as np

        def conv1d(x, filters, stride, windows, taps):
            products = [x[:, n * stride :][:, :taps, :, None] * filters for n in range(windows)]
            return np.stack(products, 1).sum((2, 3))
    """
    kernel = """
        import numpy as np

        def conv1d(x, filters, stride):
            wide = x.dtype if x.itemsize > 2 else np.float32
            windows = np.lib.stride_tricks.sliding_window_view(x.astype(wide), len(filters), 1)[:, ::stride]
            return np.einsum("bwct,tcf->bwf", windows, filters.astype(wide)).astype(x.dtype)
    """
    scratch.write("PACKAGE/references/nn.py", reference)
    scratch.write("PACKAGE/kernels/numpy/nn.py", kernel)
    opspec("generate")
    result = opspec("conform", "--op", "conv1d")
    assert result.status == 0, result.out
