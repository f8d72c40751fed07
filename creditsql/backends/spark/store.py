"""Spark's store, which publishes atomically without transactions.

Appending a row to the run log commits a run. Each changed view is then redefined to hold both runs, and to return the
one that the pointer view `creditsql_shown` names, so that changing that one view switches them all. `repair_views`
recovers from a crash at any point.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

from creditsql.backends.run_log import Partition, Run, RunLog
from creditsql.backends.run_log_tables import RUN_LOG_TABLES, iter_run_log_tables
from creditsql.backends.schema_store import RUN_LOG_TABLE, SchemaStore, format_partition_name
from creditsql.backends.spark.engine import SparkEngine
from creditsql.backends.spark.errors import SparkAnalysisError
from creditsql.backends.spark.lease import Lease
from creditsql.backends.store import build_relation_query
from creditsql.backends.union import UnionBranch, build_union_by_name
from creditsql.diagnostics import log_step
from creditsql.schema.names import HIDDEN_PREFIX
from creditsql.sqlgen.nodes import to_literal, to_table, to_table_function
from creditsql.sqlgen.templates import render_sql

_POINTER_VIEW = f"{HIDDEN_PREFIX}shown"


@dataclass(frozen=True)
class _RunPointer:
    """The one row of the pointer view. The field names are its stored column names."""

    run: int = 0  # the published run that readers see
    earlier: int = 0  # the run that they saw before it
    settled: int = 0  # the last run in the run log when a switch last completed; 0 during a switch


class SparkStore(SchemaStore):
    """Implements `Store` in `schema`, which may be qualified with a catalog."""

    engine: SparkEngine

    def __init__(self, engine: SparkEngine, schema: str, project_directory: Path) -> None:
        super().__init__(engine, schema)
        self._quoted_schema = engine.format_query(to_table(*schema.split(".")))
        self._existing_names: set[str] = set()
        self._lease = Lease(engine, schema, self._list_relation_names, project_directory)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        if RUN_LOG_TABLE not in self._list_relation_names():
            # IF NOT EXISTS alone would require the privilege to create schemas even if this one exists.
            if not self.engine.has_schema(self._quoted_schema):
                self.engine.run_query(f"CREATE SCHEMA IF NOT EXISTS {self._quoted_schema}")
            table = self._qualify_name(RUN_LOG_TABLE)
            self.engine.run_query(f"CREATE TABLE IF NOT EXISTS {table} (run INT, entry STRING)")
        with self._lease.acquire_lease():
            yield

    def write_partition(self, partition: Partition, query: str) -> int:
        return self.engine.create_table(self._to_table(format_partition_name(partition)), query)

    def drop_partitions(self, partitions: Iterable[Partition]) -> None:
        self._lease.check_is_held()
        for partition in partitions:
            self.engine.run_query(f"DROP TABLE {self._qualify_name(format_partition_name(partition))}")

    def commit_run(self, run_log: RunLog, run: Run) -> None:
        self._lease.check_is_held()
        new_run_log = run_log.with_run(run)
        new_names = _list_view_names(new_run_log) - _list_view_names(run_log)
        self._reject_name_conflicts(new_names.intersection(self._list_relation_names()))
        entry = self.engine.format_query(to_literal(run.model_dump_json(exclude_none=True)))
        self.engine.run_query(f"INSERT INTO {self._qualify_name(RUN_LOG_TABLE)} SELECT {run.run}, {entry}")
        self._publish_views(new_run_log, self._read_pointer())

    def repair_views(self, run_log: RunLog) -> None:
        if not run_log.runs:
            return
        pointer = self._read_pointer()
        missing_names = set(run_log.get_state().public_names) - set(self._list_relation_names())
        if missing_names or pointer.settled != max(run_log.runs):
            with log_step(f"Restored the views in {self._schema}"):
                self._publish_views(run_log, replace(pointer, settled=0))

    def _read_run_log_rows(self) -> list[tuple[int, str]]:
        self.engine.run_query(f"REFRESH TABLE {self._qualify_name(RUN_LOG_TABLE)}")  # Spark caches a table's file list
        return super()._read_run_log_rows()

    def _list_relation_names(self) -> list[str]:
        try:
            rows = self.engine.run_query(f"SHOW TABLES IN {self._quoted_schema}")
        except SparkAnalysisError as error:
            if error.condition != "SCHEMA_NOT_FOUND":
                raise
            return []
        return [name for _, name, is_temporary in rows if not is_temporary]

    def _read_pointer(self) -> _RunPointer:
        if _POINTER_VIEW not in self._list_relation_names():
            return _RunPointer()
        (row,) = self.engine.run_query(f"SELECT * FROM {self._qualify_name(_POINTER_VIEW)}")
        return _RunPointer(*row)

    def _write_pointer(self, pointer: _RunPointer) -> None:
        columns = [f"{value} AS {name}" for name, value in asdict(pointer).items()]
        self._set_view(_POINTER_VIEW, f"SELECT {', '.join(columns)}")

    def _publish_views(self, run_log: RunLog, pointer: _RunPointer) -> None:
        """Switch the views from the run that `pointer` names to the published run of `run_log`."""
        run_id = run_log.lineage[0].run if run_log.lineage else 0
        queries = self._build_view_queries(run_log)
        self._existing_names = set(self._list_relation_names())
        if run_id != pointer.run:
            for name, old_query in self._build_view_queries(run_log.truncate_after(pointer.run)).items():
                if name in queries and queries[name] != old_query:
                    self._set_view(name, self._build_switch_query({run_id: queries[name], pointer.run: old_query}))
            pointer = _RunPointer(run=run_id, earlier=pointer.run)
            self._write_pointer(pointer)
        self._write_run_log_views(run_log)
        if not pointer.settled:
            for name, query in queries.items():
                self._set_view(name, query)
            previous_names = run_log.truncate_after(pointer.earlier).get_state().public_names
            for name in set(previous_names) - queries.keys():
                self.engine.run_query(f"DROP VIEW IF EXISTS {self._qualify_name(name)}")
        self._write_pointer(_RunPointer(run=run_id, earlier=run_id, settled=max(run_log.runs)))

    def _write_run_log_views(self, run_log: RunLog) -> None:
        for name, types, rows in iter_run_log_tables(run_log):
            query = render_sql(
                "backends/run_log_table.sql",
                types=types,
                rows=[_format_timestamps(row) for row in rows],
                null_row=[None] * len(types),
            )
            self._set_view(name, self.engine.format_query(query))

    def _build_view_queries(self, run_log: RunLog) -> dict[str, str]:
        state = run_log.get_state()
        relations = state.relations
        queries = {name: build_relation_query(self, run_log, name, relation) for name, relation in relations.items()}
        return {name: self._build_standalone_query(name, relations, queries) for name in state.public_names}

    def _build_switch_query(self, queries_by_run_id: Mapping[int, str]) -> str:
        """Return a query for the rows of whichever run the pointer view names."""
        branches = []
        for run_id, query in queries_by_run_id.items():
            condition = f"(SELECT run FROM {self._qualify_name(_POINTER_VIEW)}) = {run_id}"
            subquery = to_table_function(f"(SELECT * FROM ({query}) WHERE {condition})")
            branches.append(UnionBranch(subquery, tuple(self.engine.describe_columns(query).items())))
        return self.engine.format_query(build_union_by_name(branches))

    def _set_view(self, name: str, query: str) -> None:
        command = "ALTER" if name in self._existing_names else "CREATE"  # CREATE OR REPLACE briefly drops the view
        self.engine.run_query(f"{command} VIEW {self._qualify_name(name)} AS {query}")
        self._existing_names.add(name)


def _list_view_names(run_log: RunLog) -> set[str]:
    """Return the names of the views that publishing `run_log` creates for users."""
    if not run_log.runs:
        return set()
    return {*run_log.get_state().public_names, *RUN_LOG_TABLES}


def _format_timestamps(row: Sequence[object]) -> list[object]:
    return [str(value) if isinstance(value, datetime) else value for value in row]
