from opspec.conformance.reports.junit import write_junit
from opspec.conformance.reports.report import Report, Row


def test_a_mode_without_cases_is_no_known_limitation(tmp_path):
    rows = [Row("pick", "jax", "jit", known=1), Row("pick", "jax", "grad")]
    write_junit(Report("quick", 0, [1], 1, {}, rows=rows), tmp_path / "junit.xml")
    text = (tmp_path / "junit.xml").read_text()
    assert text.count('message="known limitation"') == text.count("no case in this selection") == 1
