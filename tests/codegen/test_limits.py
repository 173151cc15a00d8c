"""A spec that would take without end is refused, and YAML reads the same with either parser."""

import pytest
import yaml

RULE = "errors:\n  big: {{require: '{} >= 0', raise: ShapeError, message: no}}"


@pytest.mark.parametrize("bound", ["1000000000", "1000 * 1000 * 1000"])
def test_a_huge_range_is_a_located_mistake(scratch, opspec, bound):
    scratch.edit_spec("errors:", RULE.format(f"sum(range({bound}))"))
    assert "pick.yaml:15:" in (error := opspec("check").err)
    assert "at most 100,000 items" in error


@pytest.mark.parametrize(
    ("first", "step", "rule"),
    [
        ("1000000000", "a", "sum(range(z))"),
        ("2000", "a", "sum([sum([sum(range(z)) for i in range(z)]) for j in range(z)])"),
        ("range(2)", "a + a", "len(z)"),
        ("3", "a * a", "z"),
    ],
)
def test_what_grows_only_as_it_runs_is_refused_then(scratch, opspec, first, step, rule):
    lets = [f"  a{n + 1}: {step.replace('a', f'a{n}')}" for n in range(40)]
    scratch.edit_spec(
        "errors:", "\n".join(["let:", f"  a0: {first}", *lets, "  z: a40", RULE.format(rule)])
    )
    result = opspec("conform")
    assert (result.status, "in a rule has at most" in result.err) == (1, True)


@pytest.mark.parametrize("key", ["min_count", "count"])
def test_a_huge_list_of_tensors_is_a_located_mistake(scratch, opspec, key):
    scratch.edit_spec("shape: [rows],", f"shape: [rows], list: true, {key}: 1000000000,")
    assert "at most 1,000" in opspec("check").err


def test_an_octal_number_is_a_number(scratch, opspec):
    scratch.edit_spec("default: 1,", "default: 0o17,")
    opspec("generate")
    assert "scale: int = 15" in "".join(scratch.generated().values())


def test_without_libyaml_specs_give_the_same_code_and_mistakes_their_place(
    scratch, opspec, monkeypatch
):
    opspec("generate")
    monkeypatch.setattr("opspec.codegen.reading.yaml_nodes._LOADER", yaml.SafeLoader)
    assert opspec("generate", "--check").status == 0
    for mistake in ("\x01", "\t- ["):
        scratch.edit_spec("attrs:", f"{mistake}\nattrs:")
        assert "pick.yaml:9:" in opspec("check").err
        scratch.edit_spec(f"{mistake}\n", "")
