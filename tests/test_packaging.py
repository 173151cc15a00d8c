import ast
import re
import subprocess
import sys
import zipfile

import pytest

FRAMEWORKS = r"jax|tensorflow|scipy|torch"
# What each folder must not import.
FORBIDDEN = {
    "codegen": rf"numpy|{FRAMEWORKS}|opspec\.(runtimes|conformance|numpy|jax|tensorflow|shapes)",
    "generated": r"yaml|jinja2|opspec\.(?!runtimes|errors)",
    "runtimes/common": rf"{FRAMEWORKS}|opspec\.(codegen|conformance|runtimes\.(?!common))",
    "runtimes/numpy": r"jax|tensorflow|opspec\.(codegen|conformance|runtimes\.(jax|tensorflow))",
    "runtimes/jax": r"scipy|tensorflow|opspec\.(codegen|conformance|runtimes\.(numpy|tensorflow))",
    "runtimes/tensorflow": r"scipy|jax|opspec\.(codegen|conformance|runtimes\.(numpy|jax))",
    "conformance": r"opspec\.(runtimes|numpy|jax|tensorflow)",
    "conformance/references": FRAMEWORKS,
}


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_layer_imports_only_what_it_may(checkout, folder):
    imported = set()
    for path in (checkout / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {prefix + alias.name for alias in node.names}
    assert imported
    assert not {name for name in imported if re.match(FORBIDDEN[folder], name)}


def python(code, cwd):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=cwd)


def test_numpy_bindings_load_no_other_framework_and_no_compiler(tmp_path):
    loaded = python(
        "import sys, opspec.numpy, opspec.shapes; print(*sys.modules)", tmp_path
    ).stdout.split()
    assert "opspec.numpy" in loaded
    assert not {"jax", "tensorflow", "yaml", "jinja2", "opspec.codegen"} & set(loaded)


@pytest.mark.parametrize("backend", ["jax", "tensorflow"])
def test_a_missing_framework_gets_the_install_command(tmp_path, backend):
    hide = f"import sys; sys.modules['{backend}'] = None; "
    assert f"opspec[{backend}]" in python(f"{hide}import opspec.{backend}", tmp_path).stderr
    result = python(
        f"{hide}from opspec._cli import main; sys.exit(main(['conform', '--backend', '{backend}']))",
        tmp_path,
    )
    assert (result.returncode, f"opspec[{backend}]" in result.stderr) == (2, True)


def test_the_wheel_holds_every_source_file_under_opspec_alone(checkout, wheel):
    folders = {"src/opspec": "", "generated": ""}
    folders |= {name: f"{name}/" for name in ("codegen", "conformance", "runtimes", "specs")}
    wanted = {
        f"opspec/{prefix}{path.relative_to(checkout / folder)}"
        for folder, prefix in folders.items()
        for path in (checkout / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name
    } == wanted
