"""Each connection or configuration failure gives one clear message, which never contains a password."""

import socket
import sys

import pytest
from engine_projects import JANUARY, PROJECT_FILE, EngineProject, build_portfolio
from model_fixtures import build_model, build_scorecard_feature
from project_fixtures import run_command
from servers import require_spark
from shared_files import require_module

from benchmarks.postgres import GUARDED_USER
from creditsql.backends.registry import open_engine
from creditsql.errors import DataError, ProjectError
from creditsql.features.binning import NumericBinning


def run_refresh(directory, data):
    """Return the exit status and the message of a refresh with the extra lines `data` in [data]."""
    (directory / "creditsql.toml").write_text(PROJECT_FILE.replace("[data]", f"[data]\n{data}").replace("$bank.", ""))
    outcome = run_command("-C", directory, "refresh")
    assert "Traceback" not in outcome.err
    return outcome.status, " ".join(outcome.err.split())


def test_unreachable_postgres_server_is_reported(tmp_path, postgres_url):
    status, message = run_refresh(tmp_path, f'engine = "{postgres_url.replace("5432", "5433")}"\nschema = "risk"')
    assert status == 1
    assert "Cannot connect to PostgreSQL" in message
    assert "server is running" in message


def test_unreachable_spark_connect_server_is_reported(tmp_path, monkeypatch):
    require_spark()
    require_module("grpc")
    # PySpark never unsets this, which would prevent later tests from using a local Spark.
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # without listening, so connections are rejected
        address = f"sc://127.0.0.1:{reserved_socket.getsockname()[1]}"
        status, message = run_refresh(tmp_path, f'engine = "{address}"\nschema = "risk"')
    assert status == 1
    assert f"Cannot connect to {address}" in message


def test_password_is_read_from_the_environment_and_never_stored(postgres_url, tmp_path, monkeypatch):
    deployment = EngineProject(postgres_url, tmp_path)
    deployment.load_table("loans", build_portfolio({JANUARY: [8]}))
    deployment.run_sql(f"CREATE ROLE {GUARDED_USER} LOGIN SUPERUSER PASSWORD 'right-horse'")
    deployment.address = postgres_url.replace("tester@", f"{GUARDED_USER}@")
    deployment.write_project(PROJECT_FILE)
    monkeypatch.setenv("PGPASSWORD", "wrong-horse")
    rejected = run_command("-C", tmp_path, "refresh")
    assert (rejected.status, "PGPASSWORD" in rejected.err) == (1, True)
    monkeypatch.setenv("PGPASSWORD", "right-horse")
    accepted = run_command("-C", tmp_path, "refresh", "--format", "json")
    assert accepted.status == 0
    files = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert "horse" not in str([rejected, accepted, files, deployment.run_sql("SELECT * FROM $risk.creditsql_ledger")])


@pytest.mark.parametrize(
    "address",
    ["postgresql://me:horse@db.invalid/x", "postgresql://db.invalid/x?password=horse", "sc://db.invalid/;token=horse"],
)
def test_password_in_the_project_file_is_rejected_and_not_echoed(tmp_path, address):
    status, message = run_refresh(tmp_path, f'engine = "{address}"')
    assert (status, "PGPASSWORD" in message, "horse" in message) == (2, True, False)


@pytest.mark.parametrize(
    ("data", "expected_text"),
    [
        ('engine = "oracle"', "postgresql://user@host/database"),
        ('engine = "spark"\ndatabase = "loans.duckdb"', "not both"),
        ('schema = "risk"', "needs `engine`"),
        ('engine = "spark"\nschema = "risk; --"', "cannot name a schema"),
    ],
)
def test_invalid_engine_settings_are_rejected(tmp_path, data, expected_text):
    status, message = run_refresh(tmp_path, data)
    assert (status, expected_text in message) == (2, True)


def test_refresh_on_a_server_requires_a_schema(tmp_path, postgres_url):
    status, message = run_refresh(tmp_path, f'engine = "{postgres_url}"')
    assert (status, "set `schema`" in message) == (2, True)


def test_missing_table_is_reported(engine_address, tmp_path):
    with pytest.raises(DataError, match=r"has no table 'bank_\w+\.loans'"):
        EngineProject(engine_address, tmp_path).write_project(PROJECT_FILE).refresh(dry_run=True)


@pytest.mark.parametrize(("package", "extra"), [("psycopg", "postgres"), ("pyspark", "spark")])
def test_missing_driver_names_the_extra_to_install(tmp_path, monkeypatch, package, extra):
    for name in [package, *(name for name in sys.modules if name.startswith(f"{package}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    for name in list(sys.modules):
        if name.startswith(f"creditsql.backends.{extra}."):
            monkeypatch.delitem(sys.modules, name)
    address = f"postgresql:///x?host={tmp_path}" if extra == "postgres" else "spark"
    status, message = run_refresh(tmp_path, f'engine = "{address}"\nschema = "risk"')
    assert (status, f'pip install "creditsql[{extra}]"' in message) == (2, True)


def test_model_too_wide_for_postgres_reports_the_column_limit(postgres_url, tmp_path):
    names = [f"x{index}" for index in range(600)]
    model = build_model([build_scorecard_feature(name, NumericBinning(cuts=(1.0,)), [1, 2, 3]) for name in names])
    with open_engine(postgres_url, tmp_path) as engine:
        engine.create_view("SELECT " + ", ".join(f"1 AS {name}" for name in names), "portfolio")
        with pytest.raises(ProjectError, match=r"too large for PostgreSQL.*1664"):
            engine.run_query(model.to_sql("portfolio", "postgres"))
