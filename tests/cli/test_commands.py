import json
import subprocess
import sys

import duckdb
import pandas as pd
import pytest
from project_fixtures import FITTED_PD_TOML, JANUARY, SUPPLIED_PD_TOML, ProjectFixture, generate_loans, run_command
from shared_files import ROOT


@pytest.fixture(scope="module")
def built_workspace(tmp_path_factory):
    workspace = ProjectFixture(tmp_path_factory.mktemp("built"), FITTED_PD_TOML.replace("holdout = 0", ""))
    generate_loans(2_000).to_parquet(workspace.directory / "history.parquet")
    workspace.write_snapshot(JANUARY, generate_loans(200, 1))
    workspace.build_result = workspace.run_command("build")
    return workspace


def test_build_prints_summary_to_stdout(built_workspace):
    el = built_workspace.fetch_value("SELECT el FROM portfolio_summary")
    lines = {line[:18].strip(): line[18:] for line in built_workspace.build_result.out.splitlines()}
    assert (built_workspace.build_result.status, lines["Loans"]) == (0, "200")
    assert lines["Expected loss"] == f"{el:,.0f} (horizon 12 months)"
    assert lines["Holdout AUC"] == f"{built_workspace.project.model().holdout_auc:.4f}"
    assert "at origination" in lines["Exposure (EAD)"]
    assert (built_workspace.directory / "target" / "report.html").exists()


def test_query_prints_all_formats(built_workspace):
    sql = "SELECT SUM(loans) n, 'a,\"b' AS text, 'nan'::DOUBLE x, 0.5 d, MAX(as_of) AS day FROM portfolio_summary;"
    assert json.loads(built_workspace.run_command("query", sql, "--format", "json").out) == [
        {"n": 200, "text": 'a,"b', "x": None, "d": 0.5, "day": JANUARY}
    ]
    assert (
        built_workspace.run_command("query", sql, "--format", "csv").out
        == f'n,text,x,d,day\n200,"a,""b",nan,0.5,{JANUARY}\n'
    )
    assert built_workspace.run_command("query", sql).out.splitlines()[2].split() == [
        "200",
        'a,"b',
        "nan",
        "0.5",
        JANUARY,
    ]
    assert json.loads(built_workspace.run_command("query", "FROM runs WHERE false", "--format", "json").out) == []


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("DROP VIEW loan_scores", "one SELECT"),
        ("COPY (SELECT 1) TO 'x.csv'; SELECT 1", "one SELECT"),
        ("", "one SELECT"),
        ("FROM loan_score", "loan_score"),
        ("SELEC 1", "syntax error"),
    ],
)
def test_invalid_query_exits_with_usage_status(built_workspace, sql, message):
    result = built_workspace.run_command("query", sql)
    assert (result.status, result.out, message in result.err) == (2, "", True)


def test_runs_prints_full_record_as_json(built_workspace):
    (run,) = json.loads(built_workspace.run_command("runs", "--format", "json").out)
    assert (run["model"], run["rows"], run["status"]) == (built_workspace.project.model().fingerprint, 200, "published")
    assert "scored_loans" in run["timings"]
    assert json.loads(built_workspace.run_command("runs", "1").out) == run
    assert json.loads(built_workspace.run_command("refresh", "--format", "json").out)["status"] == "unchanged"


def test_compiled_sql_reproduces_warehouse_rows(built_workspace):
    assert built_workspace.run_command("compile").status == 0
    directory, client = built_workspace.directory / "target" / "duckdb", duckdb.connect()
    client.execute(
        "CREATE TABLE loans AS FROM read_parquet(?)", [str(built_workspace.portfolio_directory / "*.parquet")]
    )
    stored = built_workspace.fetch_rows("SELECT * EXCLUDE (as_of) FROM loan_scores")
    for name in ("loan_scores.sql", "loan_scores_plain.sql"):
        assert client.execute((directory / name).read_text()).fetchall() == stored
    for path in sorted(directory.glob("plan/*.sql")):
        client.execute(f"CREATE TABLE {path.stem.partition('_')[2]} AS {path.read_text()}")
    assert client.execute("FROM scorecard").fetchall() == built_workspace.fetch_rows("FROM scorecard")
    assert client.execute("SELECT el FROM portfolio_summary").fetchall() == [
        (pytest.approx(built_workspace.fetch_value("SELECT el FROM portfolio_summary")),)
    ]


def test_score_writes_selected_columns_in_input_order(built_workspace, tmp_path):
    loans = generate_loans(30, 3).iloc[::-1]
    loans.to_csv(tmp_path / "in.csv", index=False)
    assert (
        built_workspace.run_command(
            "score", tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--columns", "id, pd,home"
        ).status
        == 0
    )
    scores = pd.read_csv(tmp_path / "out.csv")
    assert (list(scores), scores.id.tolist()) == (["id", "pd", "home"], loans.id.tolist())
    assert built_workspace.run_command("score", tmp_path / "in.csv", "-o", tmp_path / "in.csv").status == 2


@pytest.mark.parametrize(
    ("settings", "arguments", "status", "message"),
    [
        ("[data\n", ["fit"], 2, "not valid TOML"),
        (SUPPLIED_PD_TOML.replace("segments", "segmnts"), ["refresh"], 2, "Did you mean 'segments'"),
        ("", ["fit"], 2, "Set `train`"),
        (FITTED_PD_TOML, ["refresh"], 2, "Run `creditsql fit` first"),
        (FITTED_PD_TOML, ["fit"], 1, "No file matches"),
        (SUPPLIED_PD_TOML.replace('"lent"', '"lend"'), ["refresh"], 1, "no column 'lend'. Did you mean 'lent'"),
        (SUPPLIED_PD_TOML.replace('id = "id"', ""), ["refresh"], 2, "`snapshot` needs `id`"),
        (SUPPLIED_PD_TOML, ["refresh", "--as-of", "31/01/2024"], 2, "not a date"),
        (SUPPLIED_PD_TOML, ["refresh", "--select", "summary"], 2, "no such step"),
        (SUPPLIED_PD_TOML, ["query", "FROM loan_scores"], 2, "no warehouse yet"),
        (SUPPLIED_PD_TOML, ["rollback"], 1, "no earlier published run"),
        (SUPPLIED_PD_TOML, ["compile", "--dialect", "postgre"], 2, "Did you mean 'postgres'"),
    ],
)
def test_user_error_prints_one_message_and_publishes_nothing(tmp_path, settings, arguments, status, message):
    workspace = ProjectFixture(tmp_path, settings)
    workspace.write_snapshot(JANUARY, generate_loans(5))
    result = workspace.run_command("--quiet", *arguments)
    assert (result.status, result.out, len(result.err.splitlines())) == (status, "", 1)
    assert message in result.err
    assert not {"model.json", "warehouse.duckdb", "target"} & {path.name for path in tmp_path.iterdir()}


def test_missing_project_exits_with_usage_status(tmp_path):
    assert run_command("-C", tmp_path / "nowhere", "fit").status == 2


def test_help_imports_no_heavy_library():
    libraries = {"duckdb", "numpy", "pandas", "pydantic", "rich", "sqlglot"}
    script = f"import sys, creditsql.cli; print({libraries} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).strip() == "set()"
