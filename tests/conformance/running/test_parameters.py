"""A function is held only to the calls that its parameters can take."""

import pytest

from opspec.conformance.reports.report import read_json

#: It has only the first few of the op's arguments, and assumes one size for all heads.
ATTENTION = """
import opspec.numpy as ops
from opspec.conformance.natives import native
from opspec.testing import implements

MARK
def attention(query, key, value, mask=None, causal=False, window=None, scale=None):
    return ops.attention(query, key, value, mask, causal, window, scale).reshape(query.shape)
"""
MARKS = {
    '@implements("attention", "numpy")': ["mine"],
    '@native("attention", "mine")': ["mine", "--backend=numpy"],
    "": ["mine:attention", "--backend=numpy", "--op=attention"],
}


@pytest.fixture
def conform(no_project, opspec):
    def run(source, *flags):
        (no_project / "mine.py").write_text(source)
        result = opspec("conform", "--profile=smoke", "--json=report.json", "--impl", *flags)
        return result, read_json(no_project / "report.json")

    return run


@pytest.mark.parametrize("mark", MARKS)
def test_a_kernel_passes_without_the_arguments_that_it_lacks_and_the_report_names_them(
    conform, mark
):
    result, report = conform(ATTENTION.replace("MARK", mark), *MARKS[mark])
    assert result.status == 0, result
    assert "it has no parameter for offset, bias, softcap, sinks, lengths" in result.out
    assert "where value_dim == dim" in result.out
    assert all(row.passed > 20 for row in report.rows)


def test_a_kernel_that_names_the_values_size_is_tried_with_others(conform, monkeypatch):
    monkeypatch.setattr("opspec.conformance.running.session.selection.SHRINK_SECONDS", 0)
    mark = '@implements("attention", "numpy", where="value_dim <= 256")'
    result, report = conform(ATTENTION.replace("MARK", mark), "mine")
    assert result.status == 1 and "cannot reshape" in report.failures[0].message


@pytest.mark.parametrize("parameters", ["x, ids", "x, ids, factor=1", "x, ids, *rest"])
def test_a_function_fails_without_a_parameter_that_is_no_opt_in(scratch, opspec, parameters):
    source = f"""
from opspec.testing import implements

@implements("pick", "numpy")
def pick({parameters}):
    return x[ids]
"""
    scratch.write("mine.py", source)
    result = opspec("conform", "--impl=mine", "--profile=smoke")
    assert result.status == 1 and "unexpected keyword argument 'scale'" in result.out


def test_a_loss_needs_neither_dtype_nor_label_smoothing(conform):
    source = """
import opspec.numpy as ops

def loss(logits, labels, ignore_index=-100):
    return ops.cross_entropy(logits, labels, ignore_index)
"""
    result, _ = conform(source, "mine:loss", "--backend=numpy", "--op=cross_entropy")
    assert result.status == 0 and "it has no parameter for dtype, label_smoothing" in result.out
