"""Functions shared by the format 1 tests and by the script that recorded their fixtures."""

import html
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

FIXTURE_DIRECTORY = Path(__file__).parent / "format_1"
MODEL_NAMES = sorted(path.name for path in (FIXTURE_DIRECTORY / "models").iterdir())
REPORT_MODEL_NAMES = ["scorecard", "leak", "imported"]
WAREHOUSE_SCHEMA = "format_1"
SOURCE_SCHEMA = "format_1_source"
RECORDED_DATES = ["2024-01-31", "2024-02-29", "2024-03-31", "2024-04-30"]
NEW_DATE = "2024-05-31"
LEDGER_RELATIONS = ["runs", "audits", "fallbacks", "scored_dates"]
# Timestamps, durations and messages are not part of the expected results.
EXCLUDED_COLUMNS = ["started_at", "seconds", "note", "detail"]


def copy_model_project(model_name, directory):
    """Copy the project file, the model file and the input data of `model_name` into `directory`."""
    shutil.copytree(FIXTURE_DIRECTORY / "data", directory, dirs_exist_ok=True)
    shutil.copytree(FIXTURE_DIRECTORY / "models" / model_name, directory, dirs_exist_ok=True)


def write_project_file(directory, postgres_url=None):
    """Write the warehouse's project file, for PostgreSQL if `postgres_url` is given and otherwise for DuckDB."""
    text = (FIXTURE_DIRECTORY / "warehouse_project" / "creditsql.toml").read_text()
    if postgres_url:
        server_settings = (
            f'portfolio = "{SOURCE_SCHEMA}.loans"\nengine = "{postgres_url}"\nschema = "{WAREHOUSE_SCHEMA}"'
        )
        text = text.replace('portfolio = "portfolio/*.csv"', server_settings)
    (directory / "creditsql.toml").write_text(text)


def read_snapshot(as_of):
    """Return the portfolio's rows at the date `as_of`."""
    return pd.read_csv(FIXTURE_DIRECTORY / "data" / "portfolio.csv").query("month_end == @as_of")


def write_snapshot(loans, directory, postgres_url=None):
    """Replace the source rows at the date of `loans`: in PostgreSQL if `postgres_url` is given, else in a CSV file."""
    as_of = loans["month_end"].iloc[0]
    if postgres_url:
        with connect_postgres(postgres_url) as connection:
            connection.execute(f"DELETE FROM {SOURCE_SCHEMA}.loans WHERE month_end = %s", [as_of])
            with connection.cursor().copy(f"COPY {SOURCE_SCHEMA}.loans FROM STDIN (FORMAT csv)") as stream:
                stream.write(loans.to_csv(index=False, header=False))
    else:
        loans.to_csv(directory / "portfolio" / f"{as_of}.csv", index=False)


def connect_postgres(postgres_url):
    import psycopg  # an optional dependency

    return psycopg.connect(postgres_url, autocommit=True)


def convert_frame(frame):
    """Return `frame` as a dictionary of JSON-compatible column values, with None for NULL."""
    columns = {}
    for name in frame.columns.drop(EXCLUDED_COLUMNS, errors="ignore"):
        columns[name] = [None if pd.isna(value) else value for value in frame[name].tolist()]
    return json.loads(json.dumps(columns, default=str))


def add_tolerance(value):
    """Return `value` for comparison: a float with a tolerance for rounding errors, any other type unchanged."""
    return pytest.approx(value, rel=1e-10) if isinstance(value, float) else value


def read_relations(query, relation_names):
    """Return the columns of each relation, read by calling `query` with a SELECT statement."""
    return {name: convert_frame(query(f"SELECT * FROM {name}")) for name in relation_names}


def count_notices_in_report(report_path, model_path):
    """Return how often the report shows each notice of the model file. A warning is also shown as a finding."""
    report_text = html.unescape(report_path.read_text())
    notices = json.loads(model_path.read_text())["development"]["notices"]
    return [report_text.count(notice.removeprefix("Warning: ")) for notice in notices]
