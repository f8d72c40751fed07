"""Diagnostics as the model file stores them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from creditsql.diagnostics import EXCLUDED_COLUMNS, REJECTS_INFERRED, Diagnostic

MESSAGES = st.tuples(
    st.sampled_from(["", "Left out ", "Reject inference "]), st.text(), st.sampled_from(["", " [pd]"])
).map("".join)


@given(st.sampled_from([EXCLUDED_COLUMNS, REJECTS_INFERRED, "other"]), st.sampled_from(["info", "warning"]), MESSAGES)
def test_code_and_severity_survive_serialization_whatever_the_message(code, severity, message):
    diagnostic = Diagnostic(code, severity, message)
    assert Diagnostic.deserialize(diagnostic.serialize()) == diagnostic


@pytest.mark.parametrize(
    ("text", "code", "severity"),
    [
        ("Warning: Left out sex: appears to be sex.", EXCLUDED_COLUMNS, "warning"),
        ("Reject inference (fuzzy) added 10 applications.", REJECTS_INFERRED, "info"),
        ("Warning: age predicts suspiciously well.", "unclassified", "warning"),
    ],
)
def test_notice_without_a_code_is_classified_and_stored_unchanged(text, code, severity):
    diagnostic = Diagnostic.deserialize(text)
    assert (diagnostic.code, diagnostic.severity, diagnostic.serialize()) == (code, severity, text)
