import pytest

from opspec.conformance.tpu.calls import plain_value


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("[1, 2]", (1, 2)), ("1.2.3e4", "1.2.3e4"), ("2020-13-45", "2020-13-45")],
)
def test_what_only_looks_like_a_number_or_a_date_stays_text(text, value):
    assert plain_value(text) == value
