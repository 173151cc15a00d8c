import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from opspec._base.diagnostics import FileErrors
from opspec.codegen.emit.rendering import render
from opspec.codegen.project import find_project

MISTAKES = [
    ("summary:", "sumary:", "3:1", "did you mean 'summary'?"),
    ("types:", "summary: Again.\ntypes:", "4:1", "duplicate key 'summary'"),
    ("< rows\n", "< row\n", "16:25", "unknown name 'row'; did you mean 'rows'?"),
    ("0 <= ids < rows", "rows + 1", "16:14", "expected a condition, found int"),
    ("0 <= ids < rows", "side < 3", "16:14", "expected a number, found str"),
    ("0 <= ids < rows", "__import__('os')", "16:14", "unknown function '__import__'"),
    ("0 <= ids < rows", "x.shape[0] > 0", "16:14", "use shape(x)"),
    ("0 <= ids < rows", "0 <= <", "16:19", "not an expression"),
    (
        "shape: [picks...], acc",
        "shape: [pick...], acc",
        "13:25",
        "nothing binds the dimension 'pick'",
    ),
    ("shape: [picks...], acc", "shape: [picks], acc", "13:25", "write '...' after a run"),
    ("shape: [picks...], doc", "shape: [picks..., more...], doc", "8:3", "is ambiguous"),
    ("default: left", "default: lefty", "11:30", "not among the choices; did you mean 'left'?"),
    ("default: 1,", "default: 0,", "10:31", "the default is outside"),
    ("default: 1,", "default: one,", "10:31", "expected a value of type int"),
    ("  side:", "  lambda:", "11:3", "is a Python keyword"),
    ("  side:", "  my-side:", "11:3", "did you mean 'my_side'?"),
    ("  side:", "  name:", "11:3", "every op has a 'name' argument"),
    ("  side:", "  x:", "11:3", "already names this spec's input"),
    ("[float32,", "[flaot32,", "5:7", "did you mean 'float32'?"),
    ("raise: OutOfRangeError", "raise: OutOfRange", "17:12", "did you mean 'OutOfRangeError'?"),
    ("{rows})", "{rowz})", "18:46", "did you mean 'rows'?"),
    ("{rows})", "{rows)", "18:45", "write {{ or }}"),
    ("    compiled: unspecified\n", "", "15:3", "needs the key 'compiled'"),
    ("  id-in-range:", "  x-dtype:", "15:3", "the compiler derives a rule 'x-dtype'"),
    ("[float32,", "[FLOAT32,", "5:7", "did you mean 'float32'?"),
    ("[rows], doc", "[rows], takes_int: true, doc", "7:43", "one tensor of integers"),
    ("[picks...], doc", "[picks...], takes_int: true, doc", "8:53", "can read the values"),
    ("[picks...], doc", "[picks...], hints: {padding: ids < 0}, doc", "8:59", "one floating"),
    ("examples:", "hints: {opt_in: {sizes: {row: rows > 1}}}\nexamples:", "20:26", "'rows'?"),
    ("format: 1", "format:\xa01", "1:8", "a no-break space"),
    ("format: 1", "```yaml\nformat: 1", "1:1", "a Markdown fence"),
    ("format: 1", "format: '1'", "1:9", "without quotes"),
    ("0 <= ids < rows", "|\n      0 <= ids  # Not too low\n      < rows", "17:17", "a comment"),
    ("< rows\n", "< sum(picks[...:])\n", "16:29", "open end empty"),
    ("shape: [rows]", "shape: [rows, -1]", "7:31", "cannot be negative"),
    ("y: {dtype: T,", "y: {kind: bool, dtype: T,", "13:26", "a bool output has none"),
    ("x: [1, 2, 3]", "x: null", "21:16", "expected a number"),
    ("[1, 2, 3]", "{dtype: int8, data: [128]}", "21:37", "int8 cannot hold"),
    ("[1, 2, 3]", "{dtype: uint8, data: [0.5]}", "21:38", "uint8 cannot hold"),
    ("  side:", "  Scale:", "11:3", "the same rule ids"),
    ("op: pick", "op: pluck", "2:5", "rename one"),
    ("format: 1", "format: 2", "1:9", "upgrade"),
    ("doc: The values.", "doc: The values, all of them", "7:49", "quote text that holds a comma"),
    ("ids: [2, 0]", "idz: [2, 0]", "21:27", "did you mean 'ids'?"),
    ("[1, 2, 3]", "[[1], [2, 3]]", "21:16", "one shape"),
    ("format: 1", "format: 1\ninclude: _absent", "2:10", "no fragment '_absent'"),
    ("0 <= ids < rows", "sorted(side) == ids", "16:14", "found str"),
    ("0 <= ids < rows", "result_type(rows) == T", "16:14", "found int"),
    ("examples:", "sizes: {net: {rowz: 5}}\nexamples:", "20:15", "did you mean 'rows'?"),
    ("examples:", "hints: {where: rows}\nexamples:", "20:16", "expected a condition"),
    ("[rows], doc", "[rows], hints: {matrix: nice}, doc", "7:48", "well-conditioned"),
    ("types:\n  T", "types:\n\tT", "5:1", "tabs"),
    ("examples:", "---\nexamples:", "21:1", "a second YAML document"),
    (
        "Pick elements by index.",
        "!!python/object/apply:os.getcwd []",
        "3:10",
        "tags are not allowed",
    ),
]


@pytest.mark.parametrize(("old", "new", "place", "message"), MISTAKES)
def test_a_mistake_is_located_and_explained(scratch, opspec, old, new, place, message):
    scratch.edit_spec(old, new)
    result = opspec("check")
    assert result.status == 1
    assert re.search(f"specs/demo/pick.yaml:{place}: error: .*{re.escape(message)}", result.err)


def test_a_message_shows_the_source_line_with_carets(scratch, opspec):
    scratch.edit_spec("< rows\n", "< row\n")
    assert opspec("check").err.splitlines()[1:3] == [
        "      require: 0 <= ids < row",
        " " * 26 + "^^^",
    ]


def test_one_run_reports_every_mistake_of_every_file(scratch, opspec):
    for old, new in (
        ("< rows\n", "< row\n"),
        ("default: left", "default: up"),
        ("[picks...], doc", "[picks..., b...], doc"),
    ):
        scratch.edit_spec(old, new)
    scratch.write("specs/demo/empty.yaml", "# nothing\n")
    assert opspec("check").err.endswith("4 errors\n")


def test_an_optional_name_must_be_tested_before_use(scratch, opspec):
    scratch.edit_spec("default: 1, min: 1", "default: null")
    scratch.edit_spec("< rows\n", "< rows * scale\n")
    assert "'scale' may be None" in opspec("check").err
    scratch.edit_spec("require: 0", "require: scale is None or 0")
    assert opspec("check").status == 0


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"# é\n---\n{text}---\n".encode(),
        lambda text: text.replace("\n", "  \n\n").rstrip().encode(),
        lambda text: (
            text.replace("x: {dtype: T,", "x: {<<: &typed {dtype: T},")
            .replace("y: {dtype: T,", "y: {<<: *typed,")
            .encode()
        ),
        lambda text: text.replace(
            "require: 0 <= ids < rows", "require: |\n      0 <= ids\n      < rows"
        ).encode(),
    ],
)
@pytest.mark.parametrize("suffix", [".yaml", ".yml"])
def test_a_spec_as_people_save_it_gives_the_same_bindings(scratch, save, suffix):
    clean, path = render(find_project()), scratch.root / "specs/demo/pick.yaml"
    saved = save(path.read_text())
    path.unlink()
    path.with_suffix(suffix).write_bytes(saved)
    assert render(find_project()) == clean


def test_a_choice_may_be_infinite_or_hold_a_hash(scratch, opspec):
    scratch.edit_spec(
        "type: int, default: 1, min: 1", "type: float, default: 1, choices: [1, .inf]"
    )
    scratch.edit_spec("[left, right]", "[left, '#1']")
    assert opspec("check").status == 0


def test_lets_that_share_others_take_no_exponential_time(scratch, opspec):
    lets = "".join(f"  a{n}: a{n - 1} + a{n - 2}\n" for n in range(2, 50))
    query = "queries: {q: {returns: int, doc: Any.}}"
    scratch.edit_spec("errors:", f"{query}\nlet:\n  a0: scale\n  a1: scale\n{lets}errors:")
    scratch.edit_spec("errors:", "ranks: {picks: a49}\nerrors:")
    scratch.edit_spec("shape: [picks...], acc", "shape: [a49], acc")
    assert opspec("generate").status == 0


def test_scalars_follow_yaml_1_2(scratch):
    scratch.edit_spec(
        "  side: {type: str, default: left, choices: [left, right]",
        "  on: {type: str, default: no, choices: [no, off]",
    )
    scratch.edit_spec("type: int, default: 1, min: 1", "type: float, default: 1e-5")
    scale, on = find_project().ops["pick"].attrs
    assert (scale.default, on.name, on.default, on.choices) == (1e-5, "on", "no", ("no", "off"))


_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 20)
)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format: 1", "#" * 300_000, "larger than 256 KiB"),
        ("format: 1", "format: " + "[" * 100 + "]" * 100, "nested more than 32 levels"),
        ("format: 1", _BOMB, "once aliases are expanded"),
        ("< rows\n", "< rows" + " + 1" * 400 + "\n", "longer than 1000 characters"),
        ("< rows\n", "< " + "-" * 900 + "rows\n", "nested more than 40 levels"),
    ],
    ids=["size", "nesting", "aliases", "length", "depth"],
)
def test_input_past_a_limit_is_refused(scratch, opspec, old, new, message):
    scratch.edit_spec(old, new)
    assert message in opspec("check").err


def test_a_file_that_is_not_utf_8_is_named(scratch, opspec):
    path = scratch.root / "specs/demo/pick.yaml"
    path.write_bytes(path.read_text().encode("utf-16"))
    assert "not UTF-8" in opspec("check").err


WORDS = [
    "",
    "~",
    "[]",
    "{}",
    "[[1]]",
    "{a: 1}",
    "-1",
    "1.5",
    "true",
    "None",
    "rows",
    "x",
    "T",
    "é",
    "a...",
    "'",
    "*a",
    "int",
    "if",
    "len(x)",
    "...",
    "0",
]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_damaged_spec_compiles_or_gets_a_located_message(scratch, checkout, data):
    original = data.draw(st.sampled_from(sorted((checkout / "specs").glob("*/[a-z]*.yaml"))))
    folder = scratch.root / "specs/demo"
    for stale in folder.iterdir():
        stale.unlink()
    files = {path.name: path.read_text() for path in (original, *original.parent.glob("_*.yaml"))}
    name = data.draw(st.sampled_from([original.name, *files]))
    tokens = re.findall(r"\w+|\W", files[name])
    words = [n for n, token in enumerate(tokens) if not token.isspace()]
    for _ in range(data.draw(st.integers(1, 3))):
        tokens[data.draw(st.sampled_from(words))] = data.draw(
            st.sampled_from(WORDS) | st.sampled_from(tokens)
        )
    for each, text in (files | {name: "".join(tokens)}).items():
        (folder / each).write_text(text)
    try:
        rendered = render(find_project())
    except FileErrors as errors:
        assert all(
            each.location.path.parent == folder and each.location.line >= 1
            for each in errors.diagnostics
        )
    else:
        assert all(compile(text, str(path), "exec") for path, text in rendered.items())
