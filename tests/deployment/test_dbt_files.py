"""The files that the dbt export writes, and the user's files that it preserves."""

import re

import duckdb
import jinja2
import pandas as pd
import pytest
import sqlglot
import yaml
from edge_case_portfolio import FINANCE
from hypothesis import example, given
from hypothesis import strategies as st
from project_fixtures import run_command

import creditsql
from creditsql import DataError, ProjectError
from creditsql.sqlgen.dbt import escape_jinja, format_jinja_string

MODELS_DIRECTORY = "models/creditsql"
LOANS_CSV = "Loan Id,quoted,owed,watch,late,month\n1,0.02,100,yes,0,2024-01-31\n2,0.3,250.5,quiet,40,2024-01-31\n"


def create_project(directory, portfolio="loans.csv", data="", extra_toml=""):
    if not (directory / "loans.csv").exists():
        (directory / "loans.csv").write_text(LOANS_CSV)
    model_toml = '[pd]\ngiven = "quoted"\nhorizon = 12\n[lgd]\ngiven = 0.4\n[ead]\nbalance = "owed"\n'
    data_toml = f'[data]\nportfolio = "{portfolio}"\nid = "Loan Id"\n{data}\n'
    (directory / "creditsql.toml").write_text(data_toml + model_toml + extra_toml)
    return creditsql.Project(directory)


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def read_source(directory):
    return yaml.safe_load((directory / MODELS_DIRECTORY / "sources.yml").read_text())["sources"][0]


@given(st.text("{}%#-\\'\"\r\n é"))
@example("{% endraw %}{{{x}}}{#")
@example("{\r")
def test_escaped_text_survives_jinja_rendering(text):
    environment = jinja2.Environment()
    assert environment.from_string(f"<{escape_jinja(text)}>").render() == f"<{text}>"
    assert environment.from_string(f"{{{{ {format_jinja_string(text)} }}}}").render() == text


def test_published_columns_are_described_and_audits_are_tests(tmp_path):
    project = create_project(tmp_path, extra_toml=FINANCE + '[audits]\nblock = ["psi"]\nskip = ["reconciled"]')
    directory = project.export_dbt()
    models = {
        model["name"]: model
        for model in yaml.safe_load((directory / MODELS_DIRECTORY / "models.yml").read_text())["models"]
    }
    project.refresh()
    for name in ("loan_scores_history", *(path.stem for path in (directory / MODELS_DIRECTORY / "marts").iterdir())):
        described = [column["name"] for column in models[name]["columns"] if column.get("description")]
        assert described == list(project.query(f"SELECT * FROM {name}").columns), name
    tests = {name: model["columns"][-1]["data_tests"][0] for name, model in models.items() if name.startswith("audit_")}
    severities = {name.removeprefix("audit_"): test["not_null"]["config"]["severity"] for name, test in tests.items()}
    native = project.query("SELECT audit, severity FROM audits").replace({"block": "error"})
    assert severities == dict(native.to_numpy())
    assert severities["psi"] == "error"


def test_reexport_updates_exported_files_and_keeps_user_files(tmp_path):
    extra_toml = '[audits]\nblock = ["psi"]'
    directory = create_project(tmp_path, extra_toml=extra_toml).export_dbt()
    first = read_files(directory)
    assert read_files(create_project(tmp_path, extra_toml=extra_toml).export_dbt()) == first
    user_files = {
        "profiles.yml": b"# mine",
        f"{MODELS_DIRECTORY}/sources.yml": b"# mine",
        f"{MODELS_DIRECTORY}/marts/mine.sql": b"SELECT 1",
    }
    for name, text in user_files.items():
        (directory / name).write_bytes(text)
    second = read_files(create_project(tmp_path, extra_toml=extra_toml.replace("block", "skip")).export_dbt())
    assert user_files.items() <= second.items()
    assert f"{MODELS_DIRECTORY}/audits/audit_psi.sql" in first.keys() - second.keys()

    (directory / MODELS_DIRECTORY / "scoring/scored_loans.sql").write_text("SELECT 2")
    edited = read_files(directory)
    with pytest.raises(ProjectError, match=r"scored_loans\.sql differs from what creditsql exported"):
        create_project(tmp_path, extra_toml=extra_toml).export_dbt()
    assert read_files(directory) == edited


def test_existing_dbt_project_receives_only_models(tmp_path):
    dbt_directory = tmp_path / "analytics"
    dbt_directory.mkdir()
    (dbt_directory / "dbt_project.yml").write_text("name: analytics")
    create_project(tmp_path)
    for _ in range(2):
        assert run_command("-C", tmp_path, "export", "dbt", dbt_directory).status == 0
    assert {
        name: text for name, text in read_files(dbt_directory).items() if not name.startswith(MODELS_DIRECTORY)
    } == {"dbt_project.yml": b"name: analytics"}


@pytest.mark.parametrize(
    ("options", "directory", "error", "message"),
    [
        ({}, ".", ProjectError, "loaded as the project's own SQL"),
        ({}, "loans.csv", ProjectError, "is a file"),
        ({"portfolio": "gone.csv"}, "dbt", DataError, "No file matches"),
        ({"data": """segments = ['a"b']"""}, "dbt", ProjectError, "cannot store a column"),
    ],
)
def test_failed_export_writes_nothing(tmp_path, options, directory, error, message):
    project = create_project(tmp_path, **options)
    before = read_files(tmp_path)
    with pytest.raises(error, match=message):
        project.export_dbt(tmp_path / directory)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("name", ["loans.csv.gz", "months/*.csv", "months/*.parquet", "parts"])
def test_plain_files_are_read_in_place(tmp_path, name):
    (tmp_path / "loans.csv").write_text(LOANS_CSV)
    path = tmp_path / {"parts": "parts/a/b.parquet"}.get(name, name.replace("*", "january"))
    path.parent.mkdir(parents=True, exist_ok=True)
    loans = pd.read_csv(tmp_path / "loans.csv")
    if path.suffix == ".parquet":
        loans.to_parquet(path)
    else:
        loans.to_csv(path, sep=";", index=False)
    location = read_source(create_project(tmp_path, name).export_dbt())["tables"][0]["config"]["meta"][
        "external_location"
    ]
    assert duckdb.connect().sql(f"SELECT SUM(CAST(owed AS DOUBLE)) FROM {location}").fetchall() == [(350.5,)]


@pytest.mark.parametrize(
    "later_csv",
    [LOANS_CSV + "3,0.1,5,yes,0,2024-01-31,extra\n", "Loans at month end\n" + LOANS_CSV, LOANS_CSV + "3,0.1\n"],
)
def test_malformed_later_file_fails_instead_of_losing_rows(tmp_path, later_csv):
    location = read_source(create_project(tmp_path).export_dbt())["tables"][0]["config"]["meta"]["external_location"]
    (tmp_path / "loans.csv").write_text(later_csv)
    with pytest.raises(duckdb.Error):
        duckdb.connect().sql(f"SELECT owed FROM {location}").fetchall()


@pytest.mark.parametrize("name", ["titled.csv", "totalled.csv", "loans.xlsx"])
def test_unreadable_file_is_declared_as_table_to_load(tmp_path, name, caplog):
    (tmp_path / "titled.csv").write_text("Loans at month end,,,,,\n" + LOANS_CSV)
    (tmp_path / "totalled.csv").write_text(LOANS_CSV + "Total,,350.5,,,\n")
    pd.read_csv(tmp_path / "titled.csv", header=1).to_excel(tmp_path / "loans.xlsx", index=False)
    source = read_source(create_project(tmp_path, name).export_dbt())
    assert (source["schema"], "config" in source["tables"][0]) == ("raw", False)
    assert re.search(rf"cannot read {name} .* table raw\.loans.*Loan Id, quoted, owed", caplog.text)


def test_password_is_never_written(tmp_path, monkeypatch, postgres_url):
    monkeypatch.setenv("PGPASSWORD", "s3cret-words")
    project = create_project(tmp_path, "exported_loans", f'engine = "{postgres_url}"')
    with project.open_engine() as engine:
        engine.run_query('CREATE TABLE IF NOT EXISTS public.exported_loans ("Loan Id" INT, quoted REAL, owed NUMERIC)')
    directory = project.export_dbt()
    assert not any(b"s3cret" in text for text in read_files(directory).values())
    output = yaml.safe_load((directory / "profiles.yml").read_text())["creditsql"]["outputs"]["postgres"]
    assert (output["user"], output["schema"]) == ("tester", "creditsql_dbt")
    assert (read_source(directory)["schema"], read_source(directory)["tables"][0]["identifier"]) == (
        "public",
        "exported_loans",
    )


@pytest.mark.parametrize("dialect", ["spark", "databricks", "snowflake", "bigquery"])
def test_other_dialects_parse_without_portfolio_data(tmp_path, dialect):
    directory = create_project(tmp_path, "elsewhere.csv", 'snapshot = "month"').export_dbt(dialect=dialect)
    assert not (directory / "profiles.yml").exists()
    static_models = [path for path in directory.rglob("*.sql") if "{%" not in path.read_text()]
    assert len(static_models) > 25
    for path in static_models:
        text = jinja2.Template(path.read_text()).render(ref=str, source=lambda _, name: name, var=lambda *_: None)
        assert isinstance(sqlglot.parse_one(text, dialect=dialect), sqlglot.exp.Query), path.name
