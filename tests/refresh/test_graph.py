import duckdb
import pandas as pd
import pytest
from project_fixtures import FEBRUARY, FITTED_PD_TOML, JANUARY, SUPPLIED_PD_TOML, ProjectFixture, generate_loans

import creditsql

CONVERT_TO_EUROS_SQL = """
SELECT loans.* REPLACE (lent * rate AS lent, income * rate AS income)
FROM {{ ref('loans') }} AS loans JOIN {{ ref('rates') }} USING (currency)
ORDER BY rate
"""


@pytest.fixture
def workspace(tmp_path):
    workspace = ProjectFixture(tmp_path)
    workspace.write_file("models/order.sql", "SELECT 2 * loans AS loans FROM {{ ref('Counted') }}")
    workspace.write_file("models/marts/counted.sql", "SELECT COUNT(*) AS loans FROM {{ ref('loan_scores') }}")
    workspace.write_file("models/other.sql", "SELECT MAX(as_of) AS as_of FROM {{ ref('portfolio_summary') }}")
    workspace.write_snapshot(JANUARY, generate_loans(10))
    return workspace


@pytest.fixture
def currency_workspace(tmp_path):
    workspace = ProjectFixture(
        tmp_path, FITTED_PD_TOML.replace("[pd]", 'prepare = "in_euros"\n[sources]\nrates = "rates.csv"\n[pd]')
    )
    workspace.write_file("models/in_euros.sql", CONVERT_TO_EUROS_SQL)
    workspace.write_file("rates.csv", "currency,rate\nEUR,1\nSEK,0.125\n")
    return workspace


def convert_to_mixed_currencies(loans):
    scale = (loans.id % 2) * 7 + 1
    return loans.assign(currency=scale.map({1: "EUR", 8: "SEK"}), lent=loans.lent * scale, income=loans.income * scale)


def test_models_run_in_dependency_order_and_are_timed(workspace):
    result = workspace.run_command("refresh")
    names = [line.split(" (")[0] for line in result.err.splitlines() if line.endswith(" s)")]
    steps = ["staged_loans", "scored_loans", "loan_scores", "counted", "order", "Published"]
    assert [name for name in names if name in steps] == steps
    assert workspace.fetch_value('FROM "order"') == 20


def test_editing_or_deleting_user_model_does_not_rescore(workspace):
    workspace.run_refresh()
    workspace.write_file("models/order.sql", "SELECT 3 * loans AS loans FROM {{ ref('counted') }}")
    (workspace.directory / "models" / "other.sql").unlink()
    run = workspace.run_refresh()
    assert (run.due, workspace.fetch_value('FROM "order"'), ("other",) in workspace.fetch_rows("SHOW TABLES")) == (
        {},
        30,
        False,
    )
    workspace.project.rollback()
    assert (workspace.fetch_value('FROM "order"'), ("other",) in workspace.fetch_rows("SHOW TABLES")) == (20, True)


def test_change_in_column_read_only_by_user_model_is_detected(workspace):
    workspace.write_file("models/incomes.sql", "SELECT MAX(income) FROM {{ ref('loans') }}")
    workspace.run_refresh()
    assert workspace.run_refresh().status == "unchanged"
    workspace.write_snapshot(JANUARY, generate_loans(10).assign(income=7.0))
    assert (workspace.run_refresh().due, workspace.fetch_value("FROM incomes")) == ({}, 7)


def test_select_runs_model_and_dependents(workspace):
    workspace.run_refresh()
    workspace.write_snapshot(FEBRUARY, generate_loans(15))
    run = workspace.run_refresh(select="counted")
    assert (set(run.timings) - {"Read the portfolio"}, run.due) == ({"counted", "order"}, {})
    assert (
        workspace.fetch_value("SELECT COUNT(*) FROM portfolio_summary"),
        str(workspace.fetch_value("FROM other")),
    ) == (1, JANUARY)
    assert workspace.run_refresh(select=["portfolio_summary"]).due == {}
    workspace.run_refresh(select=["+order"])
    assert (workspace.fetch_value('FROM "order"'), str(workspace.fetch_value("FROM other"))) == (30, FEBRUARY)


def test_select_on_first_run_builds_dependencies(workspace):
    workspace.run_refresh(select=["counted"])
    assert workspace.fetch_value("FROM counted") == 10


def test_dry_run_prints_plan_and_writes_nothing(workspace):
    before = sorted(workspace.directory.rglob("*"))
    lines = workspace.run_command("refresh", "--dry-run").out.splitlines()
    assert lines[:4] == ["Dates to score:", "  2024-01-31: new date", "Steps:", "  staged_loans"]
    assert ("  order" in lines, sorted(workspace.directory.rglob("*"))) == (True, before)


@pytest.mark.parametrize(
    ("file", "sql", "message"),
    [
        ("marts/counted", "FROM {{ ref('order') }}", "cycle: (counted -> order -> counted|order -> counted -> order)"),
        ("new", "FROM {{ ref('loan_score') }}", r"models/new.sql has ref\('loan_score'\).*Did you mean 'loan_scores'"),
        ("new", "SELECT 1; DROP TABLE x", "exactly one SELECT"),
        ("new", "SELECT {{ oops", "models/new.sql, line 1"),
        ("new", "FROM {{ source('a', 'b') }}", "'source' is undefined"),
        ("scorecard", "SELECT 1", "'scorecard' is taken"),
        ("runs", "SELECT 1", "'runs' is taken"),
        ("counted", "SELECT 1", "'counted' is taken"),
        ("my model", "SELECT 1", "cannot name a table"),
    ],
)
def test_invalid_graph_is_rejected(workspace, file, sql, message):
    workspace.write_file(f"models/{file}.sql", sql)
    with pytest.raises(creditsql.ProjectError, match=message):
        workspace.run_refresh()


def test_prepare_model_applies_to_fit_refresh_and_score(currency_workspace, tmp_path):
    model, loans = (
        currency_workspace.fit_model(convert_to_mixed_currencies(generate_loans(2_000))),
        generate_loans(50, 1),
    )
    reference_model = creditsql.fit(
        generate_loans(2_000), default="bad", id="id", features=["income", "home"], holdout=0
    )
    pd.testing.assert_frame_equal(model.scorecard(), reference_model.scorecard())
    currency_workspace.write_snapshot(JANUARY, convert_to_mixed_currencies(loans))
    currency_workspace.run_refresh()
    expected = list(zip(loans.id, reference_model.score(loans).score, loans.lent, strict=True))
    assert currency_workspace.fetch_rows("SELECT id, score, ead FROM loan_scores ORDER BY id") == expected
    currency_workspace.project.score(
        currency_workspace.portfolio_directory / f"{JANUARY}.parquet", tmp_path / "out.csv", ["id", "score", "ead"]
    )
    assert list(pd.read_csv(tmp_path / "out.csv").itertuples(index=False)) == expected
    with pytest.raises(creditsql.ProjectError, match="prepared=True"):
        model.score(convert_to_mixed_currencies(loans))
    currency_workspace.write_file("rates.csv", "currency,rate\nEUR,1\nSEK,0.1\n")
    assert list(currency_workspace.run_refresh().due.values()) == ["changed loans"]


def test_prepare_model_that_drops_loans_is_rejected(currency_workspace):
    currency_workspace.write_file("rates.csv", "currency,rate\nEUR,1\n")
    with pytest.raises(creditsql.DataError, match=r"turns the 2,000 rows of history\.parquet into 1,000"):
        currency_workspace.fit_model(convert_to_mixed_currencies(generate_loans(2_000)))


def test_database_tables_may_share_names_with_nodes(tmp_path):
    settings = SUPPLIED_PD_TOML.replace(
        'portfolio = "book/*.parquet"', 'database = "bank.duckdb"\nportfolio = "loans"\nprepare = "in_euros"'
    )
    workspace = ProjectFixture(tmp_path, settings + '[sources]\nrates = "rates"')
    workspace.write_file("models/in_euros.sql", CONVERT_TO_EUROS_SQL)
    with duckdb.connect(tmp_path / "bank.duckdb") as client:
        client.register("frame", convert_to_mixed_currencies(generate_loans(10)).assign(month=JANUARY))
        client.execute(
            "CREATE TABLE loans AS FROM frame; "
            "CREATE TABLE rates AS FROM (VALUES ('EUR', 1), ('SEK', 0.125)) t(currency, rate)"
        )
    assert workspace.run_refresh().summary["amount"] == generate_loans(10).lent.sum()
