"""`score`, `stress`, `to_sql` and `refresh` agree on which loans are valid, and on their figures."""

from math import inf, nan

import pandas as pd
import pyarrow as pa
import pytest
from engine_projects import JANUARY, EngineProject

from creditsql import AuditError, DataError

PROJECT_FILE = """
[data]
portfolio = "$bank.loans"
id = "id"
[pd]
given = "risk"
horizon = 12
[lgd]
given = "severity"
[ead]
balance = "owed"
limit = "line"
ccf = "usage"
[loan]
interest_rate = "rate"
remaining_term = 12
payment_months = 12
[provision]
standard = "cecl"
"""
# One annual period remains, so EAD = 1000 + 0.5 x 1000, EL = 0.1 x 0.4 x EAD, and ECL = EL / (1 + rate).
LOAN = {"risk": 0.1, "severity": 0.4, "owed": 1000.0, "line": 2000.0, "usage": 0.5, "rate": 0.2}
# A change to `LOAN`, and the expected ECL.
VALID_CASES = [
    ({}, 50),
    ({"rate": 0.0}, 60),
    ({"risk": 1.0}, 500),
    ({"owed": -5000.0}, 0),
    ({"owed": nan}, nan),
    ({"line": None}, nan),
    ({"rate": None}, nan),
]
# A change to `LOAN`, and the setting that the error must name.
INVALID_CASES = [
    ({"owed": -inf}, "`balance` in"),
    ({"owed": inf}, "`balance` in"),
    ({"line": -inf}, "`limit` in"),
    ({"line": inf, "usage": 0.0}, "`limit` in"),
    ({"usage": 50.0}, "The given CCF"),
    ({"risk": 2.0}, "The given PD"),
    ({"severity": 45.0}, "The given LGD"),
    ({"rate": -0.003}, "`interest_rate` in"),
    ({"rate": 1.2}, "`interest_rate` in"),
]
NO_CHANGE = {"risk": "risk"}


def build_loans(changes):
    return pa.Table.from_pylist([{"id": index} | LOAN | change for index, change in enumerate(changes)])


def run_exported_sql(fixture, project):
    """Return the result of `to_sql` on the project's engine, in order of id."""
    with project.open_engine() as engine:
        dialect = engine.dialect
    query = project.model().to_sql(f"{fixture.source_schema}.loans", dialect, ["id", "el", "ecl"])
    rows = sorted(map(tuple, fixture.run_sql(query, database_file="bank.duckdb")))
    return pd.DataFrame(rows, columns=["id", "el", "ecl"], dtype=float)


def assert_interfaces_return(fixture, project, loans, expected_ecls):
    expected = pytest.approx(expected_ecls, nan_ok=True)
    model = project.model()
    assert model.score(loans)["ecl"].tolist() == expected
    assert [model.score(loan)["ecl"].astype(float).item() for loan in loans.to_pylist()] == expected
    assert run_exported_sql(fixture, project)["ecl"].tolist() == expected
    stress_totals = project.stress(NO_CHANGE, by="id").query("measure == 'ecl'")
    assert stress_totals["base"].tolist() == expected
    assert stress_totals["stressed"].tolist() == expected
    project.refresh(JANUARY)
    assert project.query("SELECT ecl FROM loan_scores ORDER BY id")["ecl"].tolist() == expected


@pytest.fixture
def fixture(engine_address, tmp_path):
    return EngineProject(engine_address, tmp_path)


def test_valid_loans_have_same_ecl_in_every_interface(fixture):
    loans = build_loans(change for change, _ in VALID_CASES)
    fixture.load_table("loans", loans)
    assert_interfaces_return(fixture, fixture.write_project(PROJECT_FILE), loans, [ecl for _, ecl in VALID_CASES])


def test_invalid_loans_have_no_ecl_in_any_interface(fixture):
    loans = build_loans(change for change, _ in INVALID_CASES)
    fixture.load_table("loans", loans)
    project = fixture.write_project(PROJECT_FILE)
    model = project.model()

    exported = run_exported_sql(fixture, project)
    assert exported["ecl"].isna().all()
    assert exported["el"].isna().tolist() == ["rate" not in change for change, _ in INVALID_CASES]
    with pytest.raises(AuditError, match="valid_figures") as blocked:
        project.refresh(JANUARY)
    failures_by_audit = {audit.audit: audit.failures for audit in blocked.value.run.audits}
    assert failures_by_audit["valid_figures"] == len(INVALID_CASES)
    with pytest.raises(DataError, match="must"):
        project.stress(NO_CHANGE)
    for change, setting in INVALID_CASES:
        for data in (LOAN | change, build_loans([{}, change])):
            with pytest.raises(DataError, match=setting):
                model.score(data)


@pytest.mark.parametrize(("change", "setting"), INVALID_CASES, ids=str)
def test_stress_rejects_change_to_invalid_value(tmp_path, change, setting):
    fixture = EngineProject(None, tmp_path)
    fixture.load_table("loans", build_loans([{}]))
    with pytest.raises(DataError, match=setting):
        fixture.write_project(PROJECT_FILE).stress(
            {name: f"CAST('{value}' AS DOUBLE)" for name, value in change.items()}
        )


def test_confirmed_rates_have_same_ecl_in_every_interface(fixture):
    loans = build_loans([{"rate": -0.003}, {"rate": 1.2}])
    fixture.load_table("loans", loans)
    with pytest.raises(AuditError, match=r"accept_changes = \[.interest_rate.\]"):
        fixture.write_project(PROJECT_FILE).refresh(JANUARY)
    project = fixture.write_project(PROJECT_FILE.replace("[pd]", 'accept_changes = ["interest_rate"]\n[pd]'))
    assert_interfaces_return(fixture, project, loans, [60 / 0.997, 60 / 2.2])


def test_missing_markers_are_null_in_every_interface(fixture):
    """`owed` has a known type, `line` is stored as text, and `rate` has no type, being read only by an expression."""
    changes = [
        {"id": 365243},
        {"id": 365244, "owed": 365243.0},
        {"id": 365245, "line": "?"},
        {"id": 365246, "rate": -1.0},
    ]
    loans = build_loans({"line": "2000"} | change for change in changes)
    fixture.load_table("loans", loans)
    text = PROJECT_FILE.replace("[pd]", 'missing = ["365243", "?", "-1"]\n[pd]').replace('"rate"', '"ABS(rate)"')
    assert_interfaces_return(fixture, fixture.write_project(text), loans, [50, nan, nan, nan])


def test_repeated_id_stops_every_interface_that_can_stop(fixture):
    loans = build_loans([{"id": 7}, {"id": 8}, {"id": 7}])
    fixture.load_table("loans", loans)
    project = fixture.write_project(PROJECT_FILE)
    with pytest.raises(DataError, match="'7' in 'id' is repeated on 2 rows"):
        project.model().score(loans)
    with pytest.raises(DataError, match="'7' in 'id' is repeated on 2 rows"):
        project.stress(NO_CHANGE)
    with pytest.raises(AuditError, match="unique_ids"):
        project.refresh(JANUARY)
