import shutil
import subprocess

import pytest

from opspec._authoring.drawn_calls import DrawnCalls
from opspec.codegen.diff.breaks import breaks
from opspec.codegen.project import built_in_project

SPEC = "specs/demo/pick.yaml"
SCALE = "  scale: {type: int, default: 1, min: 1, doc: A factor.}\n"
SIDE = "  side: {type: str, default: left, choices: [left, right], doc: Unused.}\n"
NEW = "  k: {{type: int, default: {}, doc: K.}}\n"
RULE = "errors:\n  {}:\n    {}\n    raise: ShapeError\n    message: No.\n"


def git(*arguments):
    identity = [
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


@pytest.fixture
def committed(scratch):
    """The project lies below the repository's root."""
    text = (
        (scratch.root / SPEC).read_text().partition("examples:")[0].replace("unspecified", "zero")
    )
    scratch.write(SPEC, text + "gradient: [x]\n")
    scratch.replace("pyproject.toml", "[tool", '[project]\nversion = "1.2.0"\n[tool')
    git("init", ".."), git("add", "."), git("commit", "-m", "Start")
    return scratch


def edit(project, edits):
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        project.edit_spec(old, new)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (("[float32, int32]", "float32"), "x no longer takes int32"),
        (("[left, right]", "[left]"), "side no longer takes 'right'"),
        (("  scale:", "  factor:"), "scale is renamed to factor"),
        (("ids", "places"), "ids is renamed to places"),
        ((SCALE + SIDE, SIDE + SCALE), "scale moves from position 3 to 4"),
        ((SCALE, SIDE.replace("side", "first") + SCALE), "scale moves"),
        ((SIDE, ""), "side is removed"),
        (
            ("outputs:", "signature: [x, ids, scale, '*', side]\noutputs:"),
            "side is now keyword-only",
        ),
        ((SIDE, SIDE + "  more: {type: int, doc: More.}\n"), "more has no default"),
        (("default: 1,", "default: 2,"), "scale changes its default from 1 to 2"),
        (("default: 1,", ""), "scale loses its default"),
        (("type: int, default: 1, min: 1", "type: 'list[int]', default: [1]"), "changes its type"),
        (("min: 1", "min: 1, max: 9"), "scale-range may refuse more"),
        (("  y: {", "  z: {"), "outputs change from y to z"),
        (
            ("errors:", "  n: {dtype: T, shape: [], accuracy: exact, doc: N.}\nerrors:"),
            "from y to y, n",
        ),
        (("y: {dtype: T", "y: {dtype: float32"), "y changes its dtype from T to float32"),
        (("[picks...], accuracy", "[1, picks...], accuracy"), "y changes its shape"),
        (("accuracy: rounded", "accuracy: {terms: 3}"), "y is no longer rounded"),
        (("accuracy: rounded", "accuracy: derived"), "y is no longer rounded"),
        (("accuracy: rounded", "accuracy: rounded, nonfinite: any"), "NaN from infinity"),
        (("[picks...], doc", "[picks..., 1], doc"), "ids-rank is new"),
        (
            ("OutOfRangeError", "InvalidArgumentError"),
            "raises InvalidArgumentError in place of OutOfRangeError",
        ),
        (("errors:\n", RULE.format("short", "require: rows < 9")), "short is new: rows < 9"),
        (("0 <= ids", "1 <= ids"), "id-in-range may refuse more"),
        (("id-in-range", "id-valid"), "id-valid is new"),
        (("compiled: zero", "compiled: nan"), "compiled result from zero to nan"),
        (
            ("min: 1, ", "", "errors:\n", RULE.format("big", "require: scale >= 1")),
            "had another rule's id",
        ),
        (
            (SIDE, SIDE + NEW.format(0), "errors:\n", RULE.format("k-fits", "require: k > 0")),
            "k-fits is new",
        ),
        (("gradient: [x]\n", ""), "no longer a gradient by x"),
        (
            (
                SIDE,
                SIDE + "  k: {type: int, default: 1, doc: K.}\n",
                "errors:\n",
                RULE.format("k-fits", "require: k <= rows"),
            ),
            "k-fits is new",
        ),
    ],
)
def test_a_break_fails_until_the_version_goes_up(committed, opspec, edits, message):
    edit(committed, edits)
    result = opspec("diff", "HEAD")
    assert (result.status, message in result.out) == (1, True), result.out + result.err
    committed.edit_spec("op: pick", "op: pick\nversion: 2")
    result = opspec("diff", "HEAD")
    assert (result.status, message in result.out) == (0, True)


@pytest.mark.parametrize(
    ("accuracy", "is_break"),
    [
        ("derived", True),
        ("derived, exact_if: scale == 2", True),
        ("{ulps: 2}, exact_if: 1 == scale", False),
        ("exact", False),
    ],
)
def test_an_output_must_stay_exact_where_it_was(committed, opspec, accuracy, is_break):
    before = "accuracy: derived, exact_if: scale == 1"
    committed.edit_spec("accuracy: rounded", before)
    git("commit", "-am", "Make it exact without a scale")
    committed.edit_spec(before, f"accuracy: {accuracy}")
    result = opspec("diff", "HEAD")
    assert result.status == is_break
    assert ("y may no longer be exact if scale == 1" in result.out) == is_break


@pytest.mark.parametrize(
    "edits",
    [
        (),
        (
            "Pick elements",
            "Choose elements",
            "is not in",
            "is outside",
            "The values",
            "Some values",
        ),
        ("[float32, int32]", "real", "ids: {dtype: int32", "ids: {dtype: [int32, int64]"),
        ("[left, right]", "[right, left, both]"),
        ("rows", "length", "picks", "places", "T:", "U:", "dtype: T", "dtype: U"),
        (
            "0 <= ids < rows",
            "ids < size_of_x and ids >= 0",
            "outputs:",
            "let: {size_of_x: rows}\noutputs:",
        ),
        ("0 <= ids", "-1 <= ids", "min: 1", "min: 0"),
        ("type: int, default: 1,", "type: float, default: 1.0,"),
        ("shape: [rows]", "shape: [rows, others...]"),
        ("accuracy: rounded", "accuracy: exact"),
        (SIDE, SIDE + NEW.format(0), "errors:\n", RULE.format("k-fits", "require: k <= rows")),
        (SIDE, SIDE + NEW.format(1), "errors:\n", RULE.format("k-fits", "require: rows % k == 0")),
        (
            SIDE,
            SIDE + NEW.format(0),
            "errors:\n",
            RULE.format("k-fits", "when: k in [1, 2]\n    require: rows > 4"),
        ),
        (
            SIDE,
            SIDE + NEW.format(0),
            "shape: [picks...], acc",
            "shape: {if: k > 0, then: [k], else: [picks...]}, acc",
        ),
        (
            "right]",
            "right, both]",
            "errors:\n",
            RULE.format("even", "when: side == 'both'\n    require: rows % 2 == 0"),
        ),
        (SIDE, SIDE + "  eps: {type: float, default: 1e-5, min: 0, doc: New.}\n"),
        (
            SIDE,
            SIDE + "  k: {type: int, default: null, doc: K.}\n",
            "errors:\n",
            RULE.format("k-fits", "when: k is not None\n    require: k <= rows"),
        ),
        (
            "attrs:",
            "  mask: {dtype: T, shape: [rows], optional: true, doc: New.}\nsignature: [x, ids, scale, side, mask]\nattrs:",
        ),
    ],
)
def test_other_changes_are_no_break(committed, opspec, edits):
    edit(committed, edits)
    result = opspec("diff", "HEAD")
    assert (result.status, result.out) == (0, "ok, against HEAD\n"), result.err


def test_a_removed_op_needs_a_new_major_version_and_a_moved_one_nothing(committed, opspec):
    shutil.move("specs/demo", "specs/other")
    assert opspec("diff", "HEAD").status == 0
    moved = committed.replace("specs/other/pick.yaml", "op: pick", "op: choose")
    moved.rename(moved.with_stem("choose"))
    assert "the op is removed" in opspec("diff", "HEAD").out
    for old, new, status in (("1.2.0", "1.3.0", 1), ("1.3.0", "2.0.0", 0)):
        committed.replace("pyproject.toml", old, new)
        assert opspec("diff", "HEAD").status == status


def test_renamed_bindings_break_and_a_moved_project_is_not_taken_for_a_new_one(
    committed, opspec, monkeypatch
):
    committed.replace("pyproject.toml", committed.package, "other")
    assert f"{committed.package}.numpy: BREAKS" in opspec("diff", "HEAD").out
    monkeypatch.chdir(shutil.copytree(committed.root, committed.root.with_name("moved")))
    assert "nothing to compare with" in opspec("diff", "HEAD").err


@pytest.mark.parametrize("revision", ["nowhere", "--output=x", "HEAD~5"])
def test_an_unknown_revision_is_a_wrong_call(committed, opspec, revision):
    result = opspec("diff", "--", revision)
    assert (result.status, "git has no revision" in result.err) == (2, True)


def test_no_built_in_op_breaks_itself():
    old, new = built_in_project().ops, built_in_project().ops
    for pair in zip(old.values(), new.values(), strict=True):
        calls = DrawnCalls(*pair)
        assert (breaks(*pair, calls), calls.agreed) == ([], 0), pair[0].name


def remove_an_op(project):
    project.write(
        "specs/demo/gone.yaml", (project.root / SPEC).read_text().replace("op: pick", "op: gone")
    )
    git("add", "."), git("commit", "-m", "Add an op")
    (project.root / "specs/demo/gone.yaml").unlink()


@pytest.mark.parametrize(
    ("table", "file"),
    [
        ('[tool.setuptools.dynamic]\nversion = {attr = "lib.__version__"}', "src/lib/__init__.py"),
        ('[tool.hatch.version]\npath = "about.py"', "about.py"),
    ],
)
def test_a_dynamic_version_is_read_from_its_file(committed, opspec, table, file):
    committed.replace("pyproject.toml", 'version = "1.2.0"', f'dynamic = ["version"]\n{table}')
    committed.write(file, '__version__ = "1.2.0"\n')
    remove_an_op(committed)
    assert opspec("diff", "HEAD").status == 1
    committed.write(file, '__version__ = "2.0"\n')
    assert opspec("diff", "HEAD").status == 0


def test_a_version_from_tags_is_raised_by_a_tag_or_by_naming_the_release(committed, opspec):
    committed.replace("pyproject.toml", 'version = "1.2.0"', 'dynamic = ["version"]')
    remove_an_op(committed)
    git("tag", "v1.2.0")
    assert "--release" in opspec("diff", "HEAD").out
    assert [opspec("diff", "HEAD", "--release", v).status for v in ("1.3", "2.0", "x")] == [1, 0, 2]
    git("commit", "-am", "Remove an op"), git("tag", "v2.0.0")
    assert opspec("diff", "v1.2.0").status == 0


@pytest.mark.parametrize("linked", [SPEC, "specs/demo", "specs"])
def test_a_link_is_followed_as_it_stood_at_the_revision(committed, opspec, linked):
    place = committed.root / linked
    place.rename(committed.root.parent / "kept")
    place.symlink_to("../" * len(linked.split("/")) + "kept")
    git("add", ".."), git("commit", "-m", "Link")
    assert opspec("diff", "HEAD").status == 0
    committed.edit_spec("[left, right]", "[left]")
    assert "side no longer takes 'right'" in opspec("diff", "HEAD").out


def test_an_op_may_move_under_ops_but_not_become_a_draft(committed, opspec):
    moved = committed.edit_spec("op: pick", "ops: {pick: {}}")
    moved.rename(moved.with_stem("many"))
    assert opspec("diff", "HEAD").out == "ok, against HEAD\n"
    committed.replace("specs/demo/many.yaml", "pick: {}", "pick: {doc: TODO, version: 2}, b: {}")
    result = opspec("diff", "HEAD", "--release", "9")
    assert (result.status, "the op is now a draft" in result.out) == (1, True)


def test_a_verdict_from_drawn_calls_says_so(committed, opspec):
    committed.edit_spec("[picks...], acc", '["(rows + scale - 1) // scale"], acc')
    git("commit", "-am", "Round up")
    committed.edit_spec("(rows + scale - 1) // scale", "(rows - 1) // scale + 1")
    result = opspec("diff", "HEAD")
    assert (result.status, "drawn calls, which is no proof" in result.out) == (0, True)
    committed.edit_spec("(rows - 1)", "rows")
    result = opspec("diff", "HEAD")
    assert (result.status, "; pick(x=" in result.out, ", not [" in result.out) == (1, True, True)
