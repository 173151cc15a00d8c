import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from opspec._base.backends import BUILT_IN
from opspec._cli import build_parser
from opspec.codegen.language.functions import FUNCTIONS
from opspec.codegen.reading import spec_keys
from opspec.conformance.external.results import read_results
from opspec.conformance.profiles import budget_table

ROOT = Path(__file__).parent.parent


def blocks(path, language):
    return re.findall(f"```{language}\n(.*?)```", path.read_text(), re.DOTALL)


# The tutorial's code has a test of its own, which follows its commands too.
PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if blocks(path, "python") and path.name != "your-own-op.md"
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_code_runs(tmp_path, page):
    code = "\n".join(blocks(page, "python"))
    assert "assert" in code
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_the_manual_names_every_command():
    text = (ROOT / "docs/command-line.md").read_text()
    commands = re.findall(r"^    (\w+) ", build_parser().format_help(), re.MULTILINE)
    assert len(commands) > 10
    assert not [name for name in commands if f"`opspec {name}" not in text]


def test_the_manual_names_every_mode():
    modes = {mode for backend in BUILT_IN.values() for mode in backend.modes}
    explained, tabled = (
        (ROOT / f"docs/{page}.md").read_text() for page in ("conformance", "transformations")
    )
    assert not [mode.name for mode in modes if f"`{mode.name}`" not in explained]
    assert not [mode.name for mode in modes if mode.optional and f"`{mode.name}`" not in tabled]


def test_the_manual_names_every_key_and_function(checkout):
    text = (checkout / "docs/spec-language.md").read_text()
    tables = (
        spec_keys.SPEC,
        spec_keys.INPUT,
        spec_keys.HINTS,
        spec_keys.CALL_HINTS,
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
            seen = x[:, stride * np.arange(windows)[:, None] + np.arange(taps)]
            return np.einsum("bwtc,tcf->bwf", seen, filters)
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


def test_the_kernel_of_the_task_page_passes_its_command(checkout, no_project, opspec):
    page = checkout / "docs/check-a-kernel.md"
    (no_project / "mykernels.py").write_text(blocks(page, "python")[1])
    assert opspec(*blocks(page, "sh")[0].split()[1:]).status == 0


def test_the_manual_prints_the_profiles_budgets():
    assert budget_table(BUILT_IN.values()) in (ROOT / "docs/conformance.md").read_text()


def test_the_readme_shows_the_real_spec():
    def without_texts(value):
        if not isinstance(value, dict):
            return value
        texts = ("format", "summary", "doc", "mirrors", "aliases", "examples")
        return {key: without_texts(each) for key, each in value.items() if key not in texts}

    real = yaml.safe_load((ROOT / "specs/transformer/softmax.yaml").read_text())
    assert yaml.safe_load(blocks(ROOT / "README.md", "yaml")[0]) == without_texts(real)


def test_the_readmes_kernel_fails_as_shown_and_passes_once_fixed(no_project, opspec):
    def without_numbers(text):  # The cases that a seed gives may change.
        return re.sub(r"-?\d[\d.,]*(e[-+]\d+)?", "0", text)

    kernel = blocks(ROOT / "README.md", "python")[1]
    command, *shown = blocks(ROOT / "README.md", "console")[0].splitlines()
    (no_project / "mykernels.py").write_text(kernel)
    result = opspec(*command.split()[2:])
    printed = without_numbers(result.out).splitlines()
    assert result.status == 1
    assert "golden pin" not in result.out  # That command needs a project.
    assert not [line for line in shown if line != "..." and without_numbers(line) not in printed]

    (no_project / "fixed.py").write_text(kernel.replace("initial=0", "initial=-np.inf"))
    assert opspec("conform", "--impl", "fixed").status == 0


@pytest.mark.parametrize(
    ("runtime", "title", "is_in_readme"),
    [
        ("onnxruntime", "ONNX Runtime", True),
        ("openvino", "OpenVINO", False),
        ("onnx-reference", "ONNX's reference evaluator", False),
        ("torch", "PyTorch", True),
        ("jax", "JAX", True),
        ("tensorflow", "TensorFlow", True),
        ("numpy", "NumPy", False),
    ],
)
def test_the_manual_counts_a_runtimes_faults_as_they_are_stored(runtime, title, is_in_readme):
    results = [each for each in read_results(ROOT / "docs/runtimes") if each.runtime == runtime]
    (version,) = {each.version.partition("+")[0] for each in results}
    ops, faulty = len(results), sum(bool(each.faults) for each in results)
    row = f"| {title} | {version} | {ops} | {faulty} |"
    assert row in (ROOT / "docs/test-a-backend.md").read_text()
    if is_in_readme:
        sentence = rf"\b{faulty} of {ops}( ops)?\s+of {title}"
        assert re.search(sentence, (ROOT / "README.md").read_text())


# Building the site checks the links among the manual's own pages.
@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("examples/*/README.md"))],
    ids=lambda path: path.relative_to(ROOT).as_posix(),
)
def test_a_page_outside_the_site_links_to_files_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
