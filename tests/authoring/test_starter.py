import tomllib

import pytest
import yaml

from opspec.codegen.project import find_project


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("folder", "package"),
    [
        ("My Ops-2", "my_ops_2"),
        ("numpy", "numpy_ops"),
        ("class", "class_ops"),
        ("2026", "my_ops"),
        ("été", "ete"),
        ("docs", "docs_ops"),
        ("数据", "my_ops"),
    ],
)
def test_the_package_is_named_after_the_folder(no_project, opspec, folder, package):
    assert opspec("init", folder, "--backend", "numpy").status == 0
    project = find_project(no_project / folder)
    assert (project.package, [b.name for b in project.backends]) == (package, ["numpy"])
    (hook,) = yaml.safe_load((project.root / ".pre-commit-config.yaml").read_text())["repos"][0][
        "hooks"
    ]
    assert hook["entry"] == "opspec generate --check"


def test_an_existing_library_keeps_all_that_it_had(no_project, opspec):
    had = {
        "pyproject.toml": b'\xef\xbb\xbf[project]\r\nname = "has-src"  # Mine.',
        "tox.ini": b"[tox]\n",
        "src/has_src/__init__.py": b"x = 1\n",
        "docs/theirs.md": b"[A link](nowhere.md)\n",
    }
    for name, data in had.items():
        (no_project / name).parent.mkdir(parents=True, exist_ok=True)
        (no_project / name).write_bytes(data)
    assert "kept tox.ini" in opspec("init", "--backend", "numpy").out
    settings = (no_project / "pyproject.toml").read_bytes()
    assert settings.startswith(had.pop("pyproject.toml"))
    assert settings.count(b"\n") == settings.count(b"\r\n")
    assert (
        tomllib.loads(settings.decode("utf-8-sig"))["tool"]["opspec"]["generated"]
        == "src/has_src/ops"
    )
    assert all((no_project / name).read_bytes() == data for name, data in had.items())
    assert opspec("conform").status == 0
    assert find_project().manual != no_project / "docs"


@pytest.mark.parametrize(
    "arguments", [["--package", "jax"], ["--package", "a-b"], ["--backend", "nunpy"]]
)
def test_a_wrong_call_writes_nothing(no_project, opspec, arguments):
    assert opspec("init", *arguments).status == 2
    assert not contents(no_project)


@pytest.mark.parametrize(
    ("theirs", "package"),
    [
        ("lib.py", "lib_ops"),
        ("lib/ops.py", "lib_ops"),
        ("lib/core.py", "lib.ops"),
        ("specs/openapi.yaml", "lib"),
    ],
)
def test_nothing_of_the_users_is_hidden_or_taken_over(no_project, opspec, theirs, package):
    root = no_project / "lib"
    for name in (theirs, "setup.py"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("mine")
    assert opspec("init", root, "--backend", "numpy").status == 0
    assert find_project(root).package == package
    assert list(tomllib.loads((root / "pyproject.toml").read_text())) == ["tool"]
    assert (root / "lib/__init__.py").exists() == (package == "lib")


def test_a_project_is_not_started_twice(scratch, opspec):
    before = contents(scratch.root)
    assert "already has [tool.opspec]" in opspec("init").err
    assert contents(scratch.root) == before


def second_op(scratch, family):
    spec = (scratch.root / "specs/demo/pick.yaml").read_text().replace("op: pick", "op: choose")
    return scratch.write(f"specs/{family}/choose.yaml", spec.replace("unspecified", "zero"))


@pytest.mark.parametrize("family", ["demo", "other"])
def test_skeletons_fail_the_suite_and_change_no_code(scratch, opspec, family):
    second_op(scratch, family)
    opspec("generate")
    before = contents(scratch.root)
    assert opspec("scaffold").out.count("added choose") == 2
    after = contents(scratch.root)
    assert all(after[path].startswith(data) for path, data in before.items())
    assert opspec("scaffold").out == "every op has its reference and its kernels\n"
    assert contents(scratch.root) == after
    result = opspec("conform")
    assert (
        result.status,
        "choose is not written yet" in result.out,
        "FAIL pick" in result.out,
    ) == (1, True, False)


def test_a_kernel_skeleton_takes_what_the_binding_passes(scratch, opspec):
    second_op(scratch, "other")
    reference = (scratch.root / scratch.package / "references/demo.py").read_text()
    scratch.write("PACKAGE/references/other.py", reference.replace("pick", "choose"))
    opspec("generate"), opspec("scaffold")
    stub = 'raise NotImplementedError("choose is not written yet")'
    scratch.replace("PACKAGE/kernels/portable/other.py", stub, "return x[ids] * scale")
    assert opspec("conform", "--op", "choose").status == 0


def test_a_kernel_named_by_its_path_needs_no_skeleton(scratch, opspec):
    spec = second_op(scratch, "other")
    spec.write_text(spec.read_text() + "kernel: {paths: {numpy: 'mine:choose'}}\n")
    assert "kernels" not in opspec("scaffold").out


def test_an_op_without_kernels_gets_one_skeleton_for_all_backends(scratch, opspec):
    scratch.replace("pyproject.toml", '["numpy"]', '["numpy", "jax", "tensorflow", "torch"]')
    scratch.edit_spec("examples:", "reference: 'numpy:take'\nexamples:")
    for part in ("references", "kernels/numpy"):
        (scratch.root / scratch.package / part / "demo.py").unlink()
    assert opspec("scaffold").out == f"{scratch.package}/kernels/portable/demo.py: added pick\n"


def test_the_workflow_runs_each_of_toxs_environments(no_project, opspec):
    opspec("init", "--backend", "numpy", "--backend", "torch")
    workflow = yaml.safe_load((no_project / ".github/workflows/opspec.yml").read_text())
    listed = workflow["jobs"]["tox"]["strategy"]["matrix"]["environment"]
    assert f"env_list = {', '.join(listed)}\n" in (no_project / "tox.ini").read_text()
    assert [path.parent.name for path in no_project.glob("*/kernels/*/basic.py")] == ["portable"]


def test_a_module_that_is_not_python_is_left_alone(scratch, opspec):
    second_op(scratch, "demo")
    scratch.edit_kernel("def pick(", "def pick((")
    before = contents(scratch.root)
    assert "demo.py:3:" in opspec("scaffold").err
    assert contents(scratch.root) == before


def test_the_project_depends_on_this_opspec_and_says_if_that_is_a_local_path(no_project, opspec):
    said = opspec("init", "new").out
    (needed,) = tomllib.loads((no_project / "new/pyproject.toml").read_text())["project"][
        "dependencies"
    ]
    assert needed.startswith("opspec @ file:")
    assert "pyproject.toml and tox.ini, opspec comes from a local path" in said
