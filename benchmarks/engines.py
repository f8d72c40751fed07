"""Throughput on each engine against textbook SQL in the same session: score, PD, LGD, EAD and EL, into a table.

DuckDB and Spark read and write Parquet, and PostgreSQL its own tables. Start-up and loading are excluded. On Spark each
query first runs on a small dataset, to warm up the JVM's just-in-time compiler. `--skip` also matches engine names.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.harness import create_temporary_directory, is_skipped, options, print_table
from benchmarks.models import TRAINING_LOAN_COUNT, build_textbook_sql, fit_models
from benchmarks.postgres import find_postgres, start_temporary_postgres
from benchmarks.synthetic import FEATURES, get_history_file

DEFAULT_LOAN_COUNT = 2_000_000
_EXPECTED_LOSS_COLUMNS = ["loan_id", "score", "pd", "lgd", "ead", "el"]
_COLUMNS_WITH_REASONS = [*_EXPECTED_LOSS_COLUMNS, "reason_1", "reason_2", "reason_3", "reason_4"]

LoadFile = Callable[[Path], object]  # loads a file as the table `loans`
StoreQuery = Callable[[str], str]  # stores a query's rows, and returns the name of that relation


def run_benchmark(loan_count: int) -> None:
    import creditsql

    engines = {
        "duckdb": _start_duckdb,
        "postgres": _start_postgres if find_postgres() else None,
        "spark": _start_spark if find_spec("pyspark") else None,
    }
    rows = []
    with create_temporary_directory() as directory:
        path = fit_models(directory)[1]
        model = creditsql.load(path)
        for dialect, start_engine in engines.items():
            queries = {
                "Textbook SQL": build_textbook_sql(json.loads(path.read_text())),
                "creditsql": model.to_sql("loans", dialect, _EXPECTED_LOSS_COLUMNS),
                "creditsql, with four reasons": model.to_sql("loans", dialect, _COLUMNS_WITH_REASONS),
            }
            selected_queries = {name: sql for name, sql in queries.items() if not is_skipped(dialect + name)}
            if not (start_engine and selected_queries):
                print(f"skipping {dialect}", file=sys.stderr)
                continue
            with start_engine(directory) as (engine, load_file, store_query):
                load_file(get_history_file(min(loan_count, TRAINING_LOAN_COUNT), seed=1))
                if dialect == "spark":
                    for sql in selected_queries.values():
                        store_query(sql)
                load_file(get_history_file(loan_count))
                timings = {name: _time_query(engine, store_query, sql) for name, sql in selected_queries.items()}
            baseline_seconds = next(iter(timings.values()))[0]
            rows += [
                [
                    dialect,
                    name,
                    seconds,
                    f"{loan_count / seconds:,.0f}",
                    f"{baseline_seconds / seconds:.1f}",
                    f"{total_el:,.0f}",
                ]
                for name, (seconds, total_el) in timings.items()
            ]
    print_table(
        f"The EL chain on each engine, all four models on all 16 features: {loan_count:,} loans",
        ["Engine", "Query", "Work (s)", "Loans a second", "Times the first", "Total EL"],
        rows,
    )


def _time_query(engine: Any, store_query: StoreQuery, sql: str) -> tuple[float, float]:
    """Return the best time in seconds, and the total EL."""
    durations = []
    for _ in range(options.repeat):
        start = time.perf_counter()
        relation = store_query(sql)
        durations.append(time.perf_counter() - start)
    return min(durations), float(engine.run_query(f"SELECT SUM(el) FROM {relation}")[0][0])


@contextmanager
def _start_duckdb(directory: Path) -> Iterator[tuple[Any, LoadFile, StoreQuery]]:
    from creditsql.backends.duckdb.engine import DuckDBEngine

    def store_query(sql: str) -> str:
        engine.write_file(sql, directory / "scores.parquet", "parquet")
        return f"'{directory}/scores.parquet'"

    with DuckDBEngine() as engine:
        yield engine, lambda file: engine.create_view(f"FROM '{file}'", "loans"), store_query


@contextmanager
def _start_postgres(_: Path) -> Iterator[tuple[Any, LoadFile, StoreQuery]]:
    import pyarrow.parquet as pq

    from creditsql.backends.postgres.engine import PostgresEngine

    def load_file(file: Path) -> None:
        staging_table = engine.format_query(
            engine.register_table(pq.read_table(file, columns=list({"loan_id", "amount", *FEATURES})))
        )
        # PostgreSQL does not scan a temporary table in parallel.
        engine.run_query(
            f"DROP TABLE IF EXISTS loans; CREATE TABLE loans AS TABLE {staging_table}; DROP TABLE {staging_table}"
        )
        engine.run_query("VACUUM ANALYZE loans")

    def store_query(sql: str) -> str:
        engine.run_query(f"DROP TABLE IF EXISTS scores; CREATE TABLE scores AS {sql}")
        return "scores"

    with start_temporary_postgres() as url, PostgresEngine(url) as engine:
        yield engine, load_file, store_query


@contextmanager
def _start_spark(directory: Path) -> Iterator[tuple[Any, LoadFile, StoreQuery]]:
    from creditsql.backends.spark.engine import SparkEngine

    def store_query(sql: str) -> str:
        engine.session.sql(sql).write.parquet(str(directory / "scores"), mode="overwrite")
        return f"parquet.`{directory}/scores`"

    with SparkEngine("spark", directory) as engine:
        yield engine, lambda file: engine.session.read.parquet(str(file)).createOrReplaceTempView("loans"), store_query
        engine.session.stop()
