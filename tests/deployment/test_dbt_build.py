"""Real `dbt build`s, whose tables must equal those of the native refresh."""

import shutil
from datetime import date
from importlib.util import find_spec

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from edge_case_portfolio import FINANCE, KEEP_ALL, format_edge_case_project, generate_edge_case_loans
from engine_projects import EngineProject
from shared_files import skip_or_fail

import creditsql
from creditsql.backends.registry import open_engine

JANUARY, FEBRUARY = date(2024, 1, 31), date(2024, 2, 29)
PUBLISHED_RELATIONS = [
    *("loan_scores", "loan_scores_history", "portfolio_summary", "segment_summary", "rating_summary"),
    *("score_summary", "scorecard", "scorecard_history", "models", "stability", "segment_stability"),
    *("bin_counts", "rating_migration", "backtest"),
]


@pytest.fixture
def run_dbt(monkeypatch):
    """A function that runs a dbt command in this process, and returns the status of each node."""
    if not (find_spec("dbt") and find_spec("dbt.adapters.duckdb") and find_spec("dbt.adapters.postgres")):
        skip_or_fail("needs dbt-core, dbt-duckdb and dbt-postgres")
    for name, value in {"SEND_ANONYMOUS_USAGE_STATS": "false", "VERSION_CHECK": "false"}.items():
        monkeypatch.setenv(f"DBT_{name}", value)
    from dbt.adapters.duckdb.connections import DuckDBConnectionManager
    from dbt.cli.main import dbtRunner

    def run_command(directory, *arguments):
        directory_options = ["--project-dir", str(directory), "--profiles-dir", str(directory)]
        quiet_options = [
            "--log-level=none",
            "--log-level-file=none",
            "--no-write-json",
            "--warn-error-options={error: [Deprecations]}",
        ]
        result = dbtRunner().invoke([*arguments, *directory_options, *quiet_options])
        DuckDBConnectionManager.close_all_connections()
        if result.exception:
            raise result.exception
        assert [node_result.message for node_result in result.result if node_result.status == "error"] == []
        return {node_result.node.name: str(node_result.status) for node_result in result.result}

    return run_command


def list_failures(statuses):
    return [name for name, status in statuses.items() if status == "fail"]


def fetch_dbt_rows(project, directory, name):
    if not project.settings.data.engine:
        with duckdb.connect(directory / "dbt.duckdb") as connection:
            return connection.sql(f"FROM {name}").to_arrow_table().to_pylist()
    with open_engine(project.settings.data.engine, directory) as engine:
        return engine.fetch_arrow(f"SELECT * FROM {project.settings.data.schema_name}_dbt.{name}").to_pylist()


def assert_same_tables(project, directory, names=PUBLISHED_RELATIONS):
    def sort_rows(rows):
        return sorted(rows, key=lambda row: [str(value) for value in row.values() if not isinstance(value, float)])

    with project.open_warehouse() as engine:
        native = {name: engine.fetch_arrow(f"SELECT * FROM {name}").to_pylist() for name in names}
    for name, rows in native.items():
        dbt_rows = fetch_dbt_rows(project, directory, name)
        assert len(dbt_rows) == len(rows), name
        for row, dbt_row in zip(sort_rows(rows), sort_rows(dbt_rows), strict=True):
            approximate_floats = {key: pytest.approx(x, rel=1e-12) for key, x in row.items() if isinstance(x, float)}
            assert dbt_row == row | approximate_floats, name


@pytest.mark.parametrize("server", [None, "postgres_url"], ids=["duckdb", "postgres"])
def test_snapshots_with_special_names_and_user_sql_match_refresh(run_dbt, server, request, tmp_path):
    workspace = EngineProject(request.getfixturevalue(server) if server else None, tmp_path)

    def load_table(name, *frames):
        workspace.load_table(name, pa.Table.from_pandas(pd.concat(frames).assign(currency="EUR"), preserve_index=False))

    def build_and_compare():
        project.refresh()
        statuses = run_dbt(directory, "build")
        assert set(statuses.values()) <= {"success", "pass", "warn"}
        assert_same_tables(project, directory, [*PUBLISHED_RELATIONS, "largest"])
        return statuses

    january, february = (generate_edge_case_loans(150, day.month).assign(month_end=day) for day in (JANUARY, FEBRUARY))
    load_table("history", generate_edge_case_loans(1500).assign(month_end=date(2022, 12, 31)))
    load_table("portfolio", january)
    workspace.load_table("rates", pa.table({"currency": ["EUR"], "rate": [1.25]}))
    workspace.write_file("models/converted.sql", """
        SELECT loans.*, "Loan Amt" * fx.rate AS dollars
        FROM {{ ref('loans') }} JOIN {{ ref('fx') }} ON fx.currency = loans.currency; -- one rate""")  # fmt: skip
    workspace.write_file(
        "models/largest.sql", "SELECT '{{ '{{x}}' }}' AS label, MAX(el) AS el FROM {{ ref('loan_scores') }}"
    )
    workspace.write_file("audits/large.sql", "SELECT * FROM {{ ref('largest') }} WHERE el > 0")
    data = 'snapshot = "month_end"\nprepare = "converted"'
    text = format_edge_case_project("$bank.history", "$bank.portfolio", data=data, pd=KEEP_ALL).replace(
        't = "Loan Amt"', 't = "dollars"'
    )
    text += '[sources]\nfx = "$bank.rates"\n[audits]\nwarn = ["large"]\n'
    project = workspace.write_project(text)
    first = project.fit().fingerprint
    directory = project.export_dbt()
    statuses = build_and_compare()
    assert statuses["creditsql_test_audit_large"] == "warn"
    assert statuses["creditsql_test_verify"] == statuses["creditsql_test_audit_prepared_whole"] == "pass"

    # A second month, and a new model with one input fewer and one more output. January stays as it was booked.
    load_table("portfolio", january, february)
    project = workspace.write_project(text.replace('"a.b", ', "") + "[strategy]\ncutoff_pd = 0.2\n")
    second = project.fit().fingerprint
    project.export_dbt()
    build_and_compare()
    assert sorted((row["as_of"], row["model"]) for row in fetch_dbt_rows(project, directory, "models")) == [
        (JANUARY, first),
        (FEBRUARY, second),
    ]

    # January is restated with as many loans as before: one is removed, and one added.
    load_table("portfolio", january.assign(**{"Loan Id": january["Loan Id"].replace(7, 999)}), february)
    build_and_compare()
    history = fetch_dbt_rows(project, directory, "loan_scores_history")
    assert [row["as_of"] for row in history if row["Loan Id"] == 7] == [FEBRUARY]


def test_exported_models_score_csv_in_another_dbt_project(run_dbt, tmp_path):
    def write_csv(loans, name="portfolio.csv"):
        formatted_columns = {
            "a.b": loans["a.b"].map("{:.1%}".format),
            "opened": pd.to_datetime(loans["opened"]).dt.strftime("%b-%y"),
        }
        loans.assign(**formatted_columns).to_csv(project_directory / name, index=False)

    def run_build(day, *options):
        return run_dbt(dbt_directory, "build", "--vars", f"{{as_of: {day}}}", *options)

    project_directory, dbt_directory = tmp_path / "it's {{a}} 5% [x]", tmp_path / "analytics"
    project_directory.mkdir()
    write_csv(generate_edge_case_loans(1500), "history.csv")
    january = generate_edge_case_loans(150, 1)
    write_csv(january)
    (project_directory / "creditsql.toml").write_text(
        format_edge_case_project("history.csv", "portfolio.csv", pd=KEEP_ALL)
    )
    project = creditsql.Project(project_directory)
    project.fit()
    shutil.copytree(project.export_dbt() / "models", dbt_directory / "models")
    (dbt_directory / "dbt_project.yml").write_text("name: analytics\nprofile: bank\nmodels: {+materialized: view}\n")
    output = f"{{type: duckdb, path: '{dbt_directory}/dbt.duckdb'}}"
    (dbt_directory / "profiles.yml").write_text(f"bank: {{target: dev, outputs: {{dev: {output}}}}}\n")

    for day, loans in ((JANUARY, january), (FEBRUARY, generate_edge_case_loans(160, 2))):
        write_csv(loans)
        project.refresh(day)
        assert list_failures(run_build(day)) == []

    # Neither duplicate ids nor an edited bin boundary reach the history.
    write_csv(pd.concat([january, january[:1]]))
    scoring = dbt_directory / "models/creditsql/scoring/scored_loans.sql"
    approved, cut = scoring.read_text(), project.model().spec.scorecard.features[0].binning.cuts[0]
    scoring.write_text(approved.replace(f"< {cut!r}e0", f"<= {cut!r}e0"))
    statuses = run_build(FEBRUARY, "--select", "+loan_scores_history")
    assert sorted(list_failures(statuses)) == ["creditsql_test_audit_unique_ids", "creditsql_test_verify"]
    assert statuses["loan_scores_history"] == "skipped"
    assert_same_tables(project, dbt_directory)
    scoring.write_text(approved.replace("THEN 500", "THEN 501"))
    assert run_build(FEBRUARY, "--select", "creditsql_verify") == {"creditsql_test_verify": "fail"}
    scoring.write_text(approved)

    # January is restated with one loan fewer, and with provisions, capital and prices.
    write_csv(january[1:])
    (project_directory / "creditsql.toml").write_text((project_directory / "creditsql.toml").read_text() + FINANCE)
    project = creditsql.Project(project_directory)
    project.refresh(JANUARY)
    project.export_dbt(dbt_directory)
    assert list_failures(run_build(JANUARY, "--full-refresh")) == []
    finance = ["provision_summary", "provision_by_scenario", "capital_summary", "pricing_summary"]
    assert_same_tables(project, dbt_directory, [*PUBLISHED_RELATIONS, *finance])
    assert len(fetch_dbt_rows(project, dbt_directory, "loan_scores_history")) == 149 + 160
