import re

import opspec.torch


def test_the_example_runs_on_pytorch(checkout):
    (code,) = re.findall("```python\n(.*?)```", (checkout / "docs/index.md").read_text(), re.DOTALL)
    exec(code.replace("import opspec.numpy", "import opspec.torch"), names := {})
    assert names["ops"] is opspec.torch
