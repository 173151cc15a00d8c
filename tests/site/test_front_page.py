import re

import pytest


@pytest.mark.parametrize("backend", ["numpy", "jax", "tensorflow"])
def test_the_example_runs_on_each_backend_that_it_names(checkout, backend):
    """tests/torch has the fourth."""
    (code,) = re.findall("```python\n(.*?)```", (checkout / "docs/index.md").read_text(), re.DOTALL)
    assert re.findall(r"opspec\.(\w+)", code) == ["numpy", "jax", "tensorflow", "torch"]
    exec(code.replace("import opspec.numpy", f"import opspec.{backend}"), names := {})
    assert names["ops"].__name__ == f"opspec.{backend}"
