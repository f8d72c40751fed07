"""A project whose loans are tables on any of the engines."""

from datetime import date
from uuid import uuid4

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from project_fixtures import SUPPLIED_PD_TOML

import creditsql
from creditsql.backends.registry import open_engine

JANUARY, FEBRUARY, MARCH = date(2024, 1, 31), date(2024, 2, 29), date(2024, 3, 31)
PROJECT_FILE = SUPPLIED_PD_TOML.replace("book/*.parquet", "$bank.loans")


class EngineProject:
    """A project directory, a schema for the user's tables (`$bank`), and a schema for the results (`$risk`).

    If `address` is None, the user's tables are in a DuckDB database file.
    """

    def __init__(self, address, directory):
        self.address = address
        self.directory = directory
        self.source_schema = f"bank_{uuid4().hex[:8]}"
        self.output_schema = f"risk_{uuid4().hex[:8]}"
        self.run_sql("CREATE SCHEMA $bank", database_file="bank.duckdb")

    def load_table(self, name, loans):
        """Create or replace the table that a project file refers to as `$bank.name`."""
        target = f"{self.source_schema}.{name}"
        if self.address is None:
            with duckdb.connect(self.directory / "bank.duckdb") as connection:
                connection.register("new_rows", loans)
                connection.execute(f"CREATE OR REPLACE TABLE {target} AS FROM new_rows")
            return
        with open_engine(self.address, self.directory) as engine:
            engine.run_query(f"DROP TABLE IF EXISTS {target}")
            if engine.dialect == "spark":  # much faster than sending the rows
                path = self.directory / f"{uuid4().hex}.parquet"
                pq.write_table(loans, path)
                engine.run_query(f"CREATE TABLE {target} USING parquet LOCATION '{path}'")
            else:
                source = engine.register_table(loans).to_text(engine.dialect)
                engine.run_query(f"CREATE TABLE {target} AS SELECT * FROM {source}")

    def write_project(self, text):
        """Write `text` as the project file, with the connection settings added, and return the project."""
        if self.address is None:
            connection_settings = 'database = "bank.duckdb"'
        else:
            connection_settings = f'engine = "{self.address}"\nschema = "{self.output_schema}"'
        text = text.replace("[data]", f"[data]\n{connection_settings}", 1).replace("$bank", self.source_schema)
        self.write_file("creditsql.toml", text)
        return creditsql.Project(self.directory)

    def write_file(self, relative_path, text):
        path = self.directory / relative_path
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)

    def run_sql(self, text, database_file="warehouse.duckdb"):
        """Run `text` in a separate session, as an analyst would. `$risk.` qualifies a published name."""
        text = text.replace("$bank", self.source_schema)
        if self.address is None:
            read_only = database_file == "warehouse.duckdb"
            with duckdb.connect(self.directory / database_file, read_only=read_only) as connection:
                return connection.execute(text.replace("$risk.", "")).fetchall()
        with open_engine(self.address, self.directory) as engine:
            return engine.run_query(text.replace("$risk.", f"{self.output_schema}."))

    load, project, write = load_table, write_project, write_file


def build_portfolio(amounts_by_date, **other_columns):
    """Return loans numbered from 1 at each date. With `PROJECT_FILE`, each loan's EL is an eighth of its amount."""
    loans = []
    for as_of, amounts in amounts_by_date.items():
        for loan_id, amount in enumerate(amounts, start=1):
            region = "north" if loan_id % 2 else None
            loans.append(
                {"id": loan_id, "month": as_of, "lent": amount, "risk": 0.25, "region": region} | other_columns
            )
    return pa.Table.from_pylist(loans)
