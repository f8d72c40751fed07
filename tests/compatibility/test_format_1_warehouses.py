"""Warehouses written by release 0.1.0 can be queried, refreshed, rolled back and pruned. README.md lists their runs."""

import json
import lzma
import shutil
import tarfile
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from format_1_support import (
    FIXTURE_DIRECTORY,
    LEDGER_RELATIONS,
    NEW_DATE,
    RECORDED_DATES,
    SOURCE_SCHEMA,
    WAREHOUSE_SCHEMA,
    add_tolerance,
    connect_postgres,
    read_relations,
    read_snapshot,
    write_project_file,
    write_snapshot,
)

import creditsql


@dataclass
class Warehouse:
    directory: Path
    postgres_url: str | None
    project: creditsql.Project
    expected_states: dict

    def add_snapshot(self, loans):
        write_snapshot(loans, self.directory, self.postgres_url)

    def query_directly(self, sql):
        """Run `sql` on the published relations as an external client does, without creditsql."""
        if self.postgres_url:
            connection = connect_postgres(self.postgres_url)
            connection.execute(f"SET search_path = {WAREHOUSE_SCHEMA}; SET jit = off")
        else:
            connection = duckdb.connect(self.directory / "warehouse.duckdb", read_only=True)
        with connection:
            cursor = connection.execute(sql)
            rows = [[convert_value(value) for value in row] for row in cursor.fetchall()]
            return pd.DataFrame(rows, columns=[column[0] for column in cursor.description], dtype=object)

    def assert_state(self, state_name, query=None, *, include_ledger=False):
        """Assert that every recorded relation has the rows of `state_name`. Additional columns are allowed."""
        expected = self.expected_states[state_name]
        relation_names = [name for name in expected if include_ledger or name not in LEDGER_RELATIONS]
        for name, actual_columns in read_relations(query or self.query_directly, relation_names).items():
            column_names = list(expected[name])
            actual_rows = sort_rows(actual_columns, column_names)
            expected_rows = sort_rows(expected[name], column_names)
            assert len(actual_rows) == len(expected_rows), name
            for actual_row, expected_row in zip(actual_rows, expected_rows, strict=True):
                if "model_file" in expected_row:  # a new release may format the JSON differently
                    assert load_fingerprint(actual_row.pop("model_file"), self.directory) == expected_row["model"]
                    del expected_row["model_file"]
                assert actual_row == {column: add_tolerance(value) for column, value in expected_row.items()}, name


def convert_value(value):
    """Convert a database driver's `value` to the type that `Project.query` returns."""
    if isinstance(value, date):
        return pd.Timestamp(value)
    return float(value) if isinstance(value, Decimal) else value


def load_fingerprint(model_json, directory):
    path = directory / "stored_model.json"
    path.write_text(model_json)
    return creditsql.load(path).fingerprint


def sort_rows(columns, column_names):
    """Return the rows as dictionaries, in an order that rounding errors do not affect."""

    def get_sort_key(row):
        return [f"{value + 0.0:.6g}" if isinstance(value, float) else str(value) for value in row.values()]

    rows = zip(*(columns[name] for name in column_names), strict=True)
    return sorted((dict(zip(column_names, row, strict=True)) for row in rows), key=get_sort_key)


def read_compressed(file_name):
    return lzma.decompress((FIXTURE_DIRECTORY / file_name).read_bytes()).decode()


def get_due_dates(run):
    return [str(as_of) for as_of in run.due]


@pytest.fixture(params=["duckdb", "postgres"])
def warehouse(request, tmp_path):
    """The recorded warehouse, restored at another path or on another server than the one that wrote it."""
    postgres_url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    shutil.copytree(FIXTURE_DIRECTORY / "warehouse_project", tmp_path, dirs_exist_ok=True)
    shutil.copy(FIXTURE_DIRECTORY / "models" / "finance" / "model.json", tmp_path)
    write_project_file(tmp_path, postgres_url)
    if postgres_url:
        with connect_postgres(postgres_url) as connection:
            connection.execute(read_compressed("postgres_warehouse.sql.xz"))
    else:
        with tarfile.open(FIXTURE_DIRECTORY / "duckdb_warehouse.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
    expected_states = json.loads(read_compressed(f"{request.param}_expected.json.xz"))
    try:
        yield Warehouse(tmp_path, postgres_url, creditsql.Project(tmp_path), expected_states)
    finally:
        if postgres_url:
            with connect_postgres(postgres_url) as connection:
                connection.execute(f"DROP SCHEMA {WAREHOUSE_SCHEMA}, {SOURCE_SCHEMA} CASCADE")


def test_query_returns_the_recorded_rows_and_ledger(warehouse):
    warehouse.assert_state("recorded", warehouse.project.query, include_ledger=True)

    statuses = [run.status for run in warehouse.project.runs()]
    assert statuses == ["published", "published", "blocked", "published", "published", "rollback", "published"]


def test_refresh_with_unchanged_sources_changes_no_row(warehouse):
    run = warehouse.project.refresh()

    # A release whose compiled SQL differs rescores the latest date once, but never an earlier one.
    assert get_due_dates(run) in ([], RECORDED_DATES[-1:])
    warehouse.assert_state("recorded")
    assert warehouse.project.refresh().status == "unchanged"


def test_refresh_adds_a_new_date_and_keeps_the_history(warehouse):
    warehouse.add_snapshot(read_snapshot(NEW_DATE))

    run = warehouse.project.refresh()

    assert (run.status, get_due_dates(run)) == ("published", [NEW_DATE])
    warehouse.assert_state("new_date")

    warehouse.project.rollback()
    warehouse.assert_state("recorded")


def test_refresh_detects_a_corrected_loan_at_an_earlier_date(warehouse):
    loans = read_snapshot(RECORDED_DATES[0])
    loans.loc[loans.index[0], "bureau"] += 1
    warehouse.add_snapshot(loans)

    due_dates = get_due_dates(warehouse.project.refresh(dry_run=True))

    assert set(due_dates) - {RECORDED_DATES[-1]} == {RECORDED_DATES[0]}


def test_rollback_restores_each_earlier_run(warehouse):
    warehouse.project.rollback()
    warehouse.assert_state("run_4")

    warehouse.project.rollback()
    warehouse.assert_state("run_2")


def test_prune_keeps_every_date_and_removes_earlier_runs(warehouse):
    assert warehouse.project.prune(keep=1) > 0

    warehouse.assert_state("recorded", include_ledger=True)
    with pytest.raises(creditsql.DataError):
        warehouse.project.rollback()


def test_diff_loads_stored_models_by_fingerprint(warehouse):
    fingerprints = [run.model for run in warehouse.project.runs()]

    assert fingerprints[0] != fingerprints[-1]
    assert not warehouse.project.diff(fingerprints[0], fingerprints[-1]).totals.empty
