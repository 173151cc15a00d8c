"""A framework's private names stay in one module, and a rename breaks one feature."""

import ast
import importlib.util
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
OURS = re.compile(r'"opspec\.[\w.:]+"')
PRIVATE = re.compile(
    r"__internal__|tensorflow\.python|jax\.(_src|core|experimental|extend|interpreters)\b"
    r"|(?<!self)(?<!cls)(?<!super\(\))\._(?!fields\b|replace\b|private\b)[a-z]\w*\b(?!\s+import|\.)"
)


def test_only_one_module_of_a_backend_uses_private_names():
    files = [
        p
        for b in ("jax", "tensorflow")
        for folder in (b, f"{b}/_binding")
        for p in (ROOT / "runtimes" / folder).glob("*.py")
    ]
    using = {
        f"{p.parent.name}/{p.name}" for p in files if PRIVATE.search(OURS.sub("", p.read_text()))
    }
    assert using == {"jax/_private.py", "tensorflow/_private.py"}


def private_torch_names(path):
    """Underscore names in imports from PyTorch and in attributes of anything but our own objects."""
    found = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        match node:
            case ast.Import():
                found |= {alias.name for alias in node.names if alias.name.startswith("torch.")}
            case ast.ImportFrom(module=str(module)) if module.split(".")[0] == "torch":
                found |= {f"{module}.{alias.name}" for alias in node.names}
            case ast.Attribute() if ast.unparse(node.value) not in ("self", "cls", "super()"):
                found.add(f".{node.attr}")
            case ast.Call(func=ast.Name("getattr" | "hasattr"), args=[_, ast.Constant(name), *_]):
                found.add(f".{name}")
            case ast.Constant(str(text)) if re.match(r"torch[.:]", text):
                found.add(text)
    named_tuples = {"._replace", "._fields", "._field_defaults", "._asdict", "._make"}
    return {name for name in found - named_tuples if re.search(r"[.:]_[A-Za-z]", name)}


def test_only_one_module_uses_pytorchs_private_names():
    files = [path for folder in ("runtimes", "src") for path in (ROOT / folder).rglob("*.py")]
    on_torch = [
        path
        for path in files
        if path.parent.name.endswith("torch")
        or re.search(r"^\s*(import|from) torch\b", path.read_text(), re.MULTILINE)
    ]
    using = {path.relative_to(ROOT).as_posix() for path in on_torch if private_torch_names(path)}
    assert using == {"runtimes/torch/_private.py"}


CHECKS = {
    "tensorflow": """
        table = tensorflow.Variable([[1.0], [2.0]])

        def step(ids):
            with tensorflow.GradientTape() as tape:
                found = ops.embedding_lookup_ragged(table, ids, [0, 2], combiner="sum")
            return found, tensorflow.convert_to_tensor(tape.gradient(found, table))

        with pytest.warns(UserWarning, match="Listing each row once in a gradient needs"):
            for run in (step, tensorflow.function(step), tensorflow.function(step, jit_compile=True)):
                found, gradient = run(tensorflow.constant([1, 1]))
                assert (found.numpy().tolist(), gradient.numpy().tolist()) == ([[4]], [[0], [2]])
        with pytest.raises(NotImplementedError, match="handle needs tensorflow.python.* does not have"):
            ops.resource_gather(table.handle, [0])
    """,
    "jax": """
        assert ops.unique([3, 3]).count == 1
        assert jax.jit(ops.gather)(jax.numpy.arange(3), 2) == 2
        assert jax.grad(lambda x: ops.gather(x, 1))(jax.numpy.ones(2)).tolist() == [0, 1]
        with pytest.raises(NotImplementedError, match="`checked` needs jax.experimental.checkify"):
            ops.checked(ops.gather)(jax.numpy.arange(3), 2)
    """,
    "torch": """
        from opspec.testing import assert_accurate

        x = torch.ones(2, requires_grad=True)
        with pytest.warns(UserWarning, match="Keeping autocast out of a backward pass needs"):
            ops.gather(x, torch.tensor(1)).backward()
        assert x.grad.tolist() == [0, 1]
        assert ops.unique(torch.tensor([3, 3])).count == 1
        with pytest.raises(NotImplementedError, match="Recording a reference needs torch"):
            assert_accurate(torch.exp, torch.exp, torch.ones(2))
    """,
}


@pytest.mark.parametrize("backend", CHECKS)
@pytest.mark.slow
def test_without_any_private_name_the_ops_import_and_run(backend):
    if importlib.util.find_spec(backend) is None:
        pytest.skip(f"{backend} is not installed")
    renamed = f"""
        import pytest, {backend}
        from opspec.runtimes.common import private_names

        private_names.find = lambda name: None
        import opspec.{backend} as ops
    """
    code = textwrap.dedent(renamed) + textwrap.dedent(CHECKS[backend])
    subprocess.run([sys.executable, "-c", code], check=True)
