"""The provision, capital and pricing relations that a refresh publishes, and stress tests on them."""

import io
from datetime import date

import pandas as pd
import pyarrow as pa
import pytest
from engine_projects import EngineProject
from project_fixtures import FEBRUARY, JANUARY, ProjectFixture

from creditsql import Project, ProjectError
from creditsql.demo.example import write_demo
from creditsql.errors import AuditError

BASE_SETTINGS = """
[data]
portfolio = "book/*.parquet"
id = "id"
snapshot = "month"
closed = "status = 'paid'"
[columns]
risk = "debt / income"
[pd]
given = "risk"
horizon = 12
[lgd]
given = 0.5
[ead]
balance = "owed"
"""
# Over two years with no interest, a PD of 10% and an LGD of 50% give an ECL of 5% in stage 1 and 9.5% in stage 2.
FINANCE_SECTIONS = """
[loan]
interest_rate = "rate"
remaining_term = 24
repayment = "bullet"
[provision]
days_past_due = "late"
[scenarios]
mild = { weight = 0.5, lgd_multiplier = 0.8 }
harsh = { weight = 0.5, lgd_multiplier = 1.2 }
[capital]
asset_class = "class"
[pricing]
funding_rate = 0.02
operating_cost = 0.01
return_on_capital = 0.1
"""
TYPICAL_LOAN = {
    "debt": 10.0,
    "income": 100.0,
    "owed": 1000.0,
    "rate": 0.0,
    "late": 0,
    "status": "open",
    "class": "qrre",
}


def build_portfolio(overrides_by_id):
    return pd.DataFrame([{"id": loan_id, **TYPICAL_LOAN, **override} for loan_id, override in overrides_by_id.items()])


JANUARY_LOANS = build_portfolio({1: {}, 2: {}, 3: {"late": 40}, 4: {}, 5: {"late": 40}, 6: {"status": "paid"}})
FEBRUARY_LOANS = build_portfolio(
    {1: {"owed": 800.0}, 2: {"late": 95}, 3: {}, 4: {"status": "paid"}, 7: {"owed": 2000.0}, 8: {"late": None}}
)


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    bank = ProjectFixture(tmp_path_factory.mktemp("bank"), BASE_SETTINGS + FINANCE_SECTIONS)
    bank.write_snapshot(JANUARY, JANUARY_LOANS)
    bank.write_snapshot(FEBRUARY, FEBRUARY_LOANS)
    bank.outcome = bank.run_command("refresh")
    return bank


def test_provision_movement_reconciles_exactly(bank):
    movements = "opening, new_loans, closed_loans, stage_transfers, remeasurement"
    assert bank.fetch_rows(f"SELECT {movements}, closing FROM provision_movement") == [(340, 100, -145, 405, -10, 690)]
    assert bank.fetch_value(f"SELECT {movements.replace(',', ' +')} = closing FROM provision_movement")
    transfers = (
        "SELECT from_stage, stage, ecl_change FROM stage_migration WHERE movement = 'stage transfers' ORDER BY 1"
    )
    assert bank.fetch_rows(transfers) == [(1, 3, 450), (2, 1, -45)]


def test_summaries_equal_sums_over_loans(bank):
    summary = bank.fetch_rows(
        "SELECT loans, exposure, ecl, coverage, unscored_loans, unscored_exposure FROM provision_summary"
    )
    assert summary[1] == pytest.approx((5, 5800, 690, 690 / 4800, 1, 1000))
    latest = f"WHERE as_of = '{FEBRUARY}'"
    for column, table in [
        ("ecl", "provision_by_stage"),
        ("rwa", "capital_by_class"),
        ("upfront_fee", "pricing_by_rating"),
    ]:
        total = bank.fetch_value(f"SELECT SUM({column}) FROM loan_scores")
        assert bank.fetch_value(f"SELECT SUM({column}) FROM {table} {latest}") == pytest.approx(total)
    scenarios = dict(bank.fetch_rows(f"SELECT scenario, ecl FROM provision_by_scenario {latest}"))
    assert scenarios == pytest.approx({"mild": 0.8 * 690, "harsh": 1.2 * 690})
    assert bank.fetch_rows(f"SELECT loans, below_break_even, interest_rate FROM pricing_summary {latest}") == [
        (5, 5, 0)
    ]


def test_refresh_prints_totals_and_excluded_loans(bank):
    assert "Provision (ECL) 690 (IFRS 9), leaving out 1 loans with no figure" in bank.outcome.out
    assert "(indicative)" in bank.outcome.out
    assert "all_provisioned, 1 row" in bank.outcome.err


def test_report_covers_every_finance_section(bank):
    report = bank.project.review(refits=False)
    attention = report.verdict().query("status == 'attention'")["topic"]
    assert {"Provision", "Capital", "Pricing"} <= set(attention)
    assert list(report["Movement in the provision"].frame["closing"]) == [690]
    for chart in ("Provision by stage", "Latest movement", "Rates by rating"):
        assert "<svg" in report[chart]._repr_html_()


@pytest.mark.parametrize(
    ("override", "reported_value"), [({"rate": 12.0}, "gives 12.0"), ({"class": "boats"}, "gives boats")]
)
def test_invalid_value_blocks_refresh(tmp_path, override, reported_value):
    bank = ProjectFixture(tmp_path, BASE_SETTINGS + FINANCE_SECTIONS)
    bank.write_snapshot(JANUARY, build_portfolio({1: {}, 2: override}))
    with pytest.raises(AuditError, match=f"id 2, .*setting `.*{reported_value}, must "):
        bank.run_refresh()


def test_adding_section_leaves_published_dates_unchanged(tmp_path):
    bank = ProjectFixture(tmp_path, BASE_SETTINGS)
    bank.write_snapshot(JANUARY, JANUARY_LOANS)
    bank.write_snapshot(FEBRUARY, FEBRUARY_LOANS)
    bank.run_refresh()
    bank.write_file("creditsql.toml", BASE_SETTINGS + FINANCE_SECTIONS)
    assert "Provision" in set(bank.project.review(refits=False).verdict().query("status == 'untested'")["topic"])
    assert bank.run_refresh().summary["ecl"] == pytest.approx(690)
    assert bank.fetch_rows(
        "SELECT COUNT(*) FROM provision_summary UNION ALL SELECT COUNT(*) FROM provision_movement"
    ) == [
        (1,),
        (0,),
    ]
    bank.run_refresh(JANUARY)
    assert bank.fetch_rows("SELECT opening, closing FROM provision_movement") == [(340, 690)]


def test_stress_propagates_to_derived_columns_and_publishes_nothing(bank):
    outcome = bank.run_command("stress", "--set", "income = income / 2", "--as-of", JANUARY, "--format", "csv")
    table = pd.read_csv(io.StringIO(outcome.out), index_col="measure")
    assert list(table.loc["pd", ["base", "stressed"]]) == pytest.approx([0.1, 0.2])
    assert list(table.loc["ecl", ["base", "stressed"]]) == pytest.approx([340, 3 * 100 + 2 * 180])
    assert len(bank.project.runs()) == 1


def test_stress_clamps_pd_and_lgd_in_every_group(bank):
    changes = {"PD": "CASE WHEN late > 0 THEN pd * 20 ELSE pd END", "lgd": "lgd + 0.25", "late": "late * 2"}
    table = bank.project.stress(changes, by="late", as_of=JANUARY).query("measure == 'el'").set_index("value")
    assert table["stressed"].tolist() == pytest.approx([3 * 75, 2 * 750])
    assert [float(value) for value in table.index] == [0, 40]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"incme": "1"}, "Did you mean 'income'"), ({"risk": "1"}, "computed from: debt, income"), ({}, "at least one")],
)
def test_stress_without_effect_is_rejected(bank, changes, message):
    with pytest.raises(ProjectError, match=message):
        bank.project.stress(changes)


def test_stressed_value_is_validated(bank):
    outcome = bank.run_command("stress", "--set", "rate = rate + 2")
    assert (outcome.status, "write 0.12 for 12%" in outcome.err) == (1, True)


def test_postgres_refresh_and_stress_match_duckdb(bank, postgres_url, tmp_path):
    server_project = EngineProject(postgres_url, tmp_path)
    months = [
        loans.assign(month=date.fromisoformat(day))
        for day, loans in ((JANUARY, JANUARY_LOANS), (FEBRUARY, FEBRUARY_LOANS))
    ]
    server_project.load_table("loans", pa.Table.from_pandas(pd.concat(months), preserve_index=False))
    project = server_project.write_project(BASE_SETTINGS.replace("book/*.parquet", "$bank.loans") + FINANCE_SECTIONS)
    project.refresh()
    for table in ("provision_movement", "provision_summary", "capital_summary", "pricing_summary"):
        query = f"SELECT * FROM {table} ORDER BY as_of"
        pd.testing.assert_frame_equal(project.query(query), bank.project.query(query), check_dtype=False, rtol=1e-11)
    changes = {"income": "income / 2", "lgd": "lgd * 1.1"}
    pd.testing.assert_frame_equal(project.stress(changes, by="status"), bank.project.stress(changes, by="status"))


def test_lifetime_pd_without_months_on_book_warns(tmp_path):
    bank = ProjectFixture(tmp_path, BASE_SETTINGS.replace("horizon = 12", 'horizon = "lifetime"'))
    bank.write_snapshot(JANUARY, JANUARY_LOANS)
    assert "Set `term` and `months_on_book` in [loan]" in bank.run_command("refresh", "--dry-run").err


def test_demo_project_populates_every_finance_section(tmp_path):
    write_demo(tmp_path, 2_000)
    project = Project(tmp_path)
    assert project.fit().spec.default_curve
    totals = project.refresh().summary
    assert totals["unprovisioned_loans"] == totals["unweighted_loans"] == 0
    assert 0.04 < totals["target_rate"] < 0.2
    assert len(project.query("SELECT DISTINCT stage_reason FROM provision_by_reason")) == 5
    movements = project.query("SELECT * FROM provision_movement ORDER BY as_of")
    assert (movements != 0).all(axis=None)
    assert movements["closing"].iloc[-1] == pytest.approx(totals["ecl"])
