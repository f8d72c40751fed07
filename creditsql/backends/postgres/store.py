"""PostgreSQL's store, which publishes in one transaction.

Changing a view waits for every open transaction that has read it, so the views seldom change. Each reads an empty
parent table that the partitions inherit from, and returns only the partitions and dates listed in the manifest table,
`creditsql_shown`.

A query fixes its list of child tables when it is planned, which is before it takes its snapshot. So each run's
manifest is a child table too: it is attached with the partitions while empty, and filled by the commit. A plan that is
too old to include a run's partitions does not include its manifest either, and returns the previous run.
"""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date

from creditsql.backends.fingerprint import compute_fingerprint
from creditsql.backends.postgres.engine import PostgresEngine, format_identifier, format_literal, is_in_use_error
from creditsql.backends.postgres.views import OWNER_COMMENT, PublishedViews
from creditsql.backends.run_log import Partition, Run, RunLog, WarehouseState
from creditsql.backends.run_log_tables import iter_run_log_tables
from creditsql.backends.schema_store import RUN_LOG_TABLE, SchemaStore, create_lock_error, format_partition_name
from creditsql.backends.store import group_dates_by_partition
from creditsql.backends.union import TypedColumns, UnionBranch, build_union_by_name, exclude_hidden_columns
from creditsql.diagnostics import log, log_step
from creditsql.errors import CreditSQLError, DataError, ProjectError
from creditsql.schema.names import HIDDEN_PREFIX
from creditsql.sqlgen.nodes import to_table_function

_MANIFEST_TABLE = f"{HIDDEN_PREFIX}shown"
_PARENT_PREFIX = f"{HIDDEN_PREFIX}all_"
_LATEST_SCORES = "loan_scores"
_SCORE_HISTORY = "loan_scores_history"

_WRITER_LOCK_TIMEOUT_SECONDS = 3  # the server takes a moment to release the lock of a killed client
_PUBLISH_LOCK_TIMEOUT_SECONDS = 10
_CLEANUP_LOCK_TIMEOUT_SECONDS = 0.05
_PLANNING_TIMEOUT_SECONDS = 3  # the longest wait for queries that may still be in planning
_POLL_INTERVAL_SECONDS = 0.05

_PartitionDates = Mapping[Partition, Sequence[date | None]]  # [None] for a partition that is not incremental
_Manifest = dict[str, _PartitionDates]  # by relation name


class PostgresStore(SchemaStore):
    """Implements `Store` in `schema`, which must not be qualified with a database."""

    engine: PostgresEngine
    _INLINE_CTE_HINT = "NOT MATERIALIZED"

    def __init__(self, engine: PostgresEngine, schema: str) -> None:
        if "." in schema:
            raise ProjectError(f"`schema` is {schema!r}, but on PostgreSQL the database is named in `engine`.")
        super().__init__(engine, schema)
        self._views = PublishedViews(engine, schema)
        self._manifest_table = self._qualify_name(_MANIFEST_TABLE)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold an advisory lock, which the server releases when the session ends."""
        key = f"{zlib.crc32(b'creditsql') >> 1}, {zlib.crc32(self._schema.encode()) >> 1}"
        try:
            with self.engine.start_transaction(_WRITER_LOCK_TIMEOUT_SECONDS):
                self.engine.run_query(f"SELECT pg_advisory_lock({key})")
        except DataError as error:
            if not is_in_use_error(error):
                raise
            raise create_lock_error(self._schema) from None
        try:
            if RUN_LOG_TABLE not in self._list_relation_names():
                self._initialize_schema()
            yield
        finally:
            with suppress(DataError):  # the connection is lost, and the lock with it
                self.engine.run_query(f"SELECT pg_advisory_unlock({key})")

    def write_partition(self, partition: Partition, query: str) -> int:
        return self.engine.create_table(self._to_table(format_partition_name(partition)), query)

    def drop_partitions(self, partitions: Iterable[Partition]) -> None:
        self.engine.drop_temporary_relations()
        for partition in partitions:
            name = format_partition_name(partition)
            if not self._run_unless_in_use(f"DROP TABLE {self._qualify_name(name)}"):
                log.warning(f"{self._schema}.{name} is in use, so it stays until the next `creditsql prune`.")

    def commit_run(self, run_log: RunLog, run: Run) -> None:
        new_run_log = run_log.with_run(run)
        view_queries = {}
        if run.changes_published_state:
            with self.engine.start_transaction(_PUBLISH_LOCK_TIMEOUT_SECONDS):
                run_manifest = self._qualify_name(_format_manifest_name(run))
                self.engine.run_query(f"CREATE TABLE IF NOT EXISTS {run_manifest} () INHERITS ({self._manifest_table})")
                view_queries = self._prepare_views(new_run_log)
            self._wait_for_planning()
        entry = format_literal(run.model_dump_json(exclude_none=True))
        with self.engine.start_transaction(_PUBLISH_LOCK_TIMEOUT_SECONDS):
            self.engine.run_query(f"INSERT INTO {self._qualify_name(RUN_LOG_TABLE)} VALUES ({run.run}, {entry})")
            self._write_run_log_tables(new_run_log)
            if run.changes_published_state:
                self._write_manifest(new_run_log, run)
                self._views.replace_all(view_queries)
        self._drop_old_manifests(new_run_log)
        self._detach_unused_partitions(new_run_log, run_log)

    def repair_views(self, run_log: RunLog) -> None:
        """A crash leaves no partial state on PostgreSQL, but a user may have dropped a view."""
        if set(run_log.get_state().public_names) - set(self._list_relation_names()):
            with (
                log_step(f"Restored the views in {self._schema}"),
                self.engine.start_transaction(_PUBLISH_LOCK_TIMEOUT_SECONDS),
            ):
                self._views.replace_all(self._prepare_views(run_log))

    def _list_relation_names(self) -> list[str]:
        return list(self._views.read_comments())

    def _initialize_schema(self) -> None:
        with self.engine.start_transaction():
            # IF NOT EXISTS would require the privilege to create schemas even if this one exists.
            if not self.engine.run_query(f"SELECT 1 FROM pg_namespace WHERE nspname = {format_literal(self._schema)}"):
                self.engine.run_query(f'CREATE SCHEMA "{self._schema}"')
            self.engine.run_query(
                f"CREATE TABLE {self._qualify_name(RUN_LOG_TABLE)} (run INT PRIMARY KEY, entry TEXT NOT NULL)"
            )
            self.engine.run_query(
                f"CREATE TABLE {self._manifest_table} (run INT, relation TEXT, part REGCLASS, as_of DATE)"
            )

    def _write_run_log_tables(self, run_log: RunLog) -> None:
        comments = self._views.read_comments()
        for name, types, rows in iter_run_log_tables(run_log):
            self._reject_name_conflicts(_list_user_relations([name], comments))
            table = self._qualify_name(name)
            query = f"SELECT * FROM {self.engine.format_query(self.engine.register_rows(types, rows))}"
            if name in comments:
                self.engine.run_query(f"DELETE FROM {table}; INSERT INTO {table} {query}")
            else:
                self.engine.run_query(f"CREATE TABLE {table} AS {query}; COMMENT ON TABLE {table} IS '{OWNER_COMMENT}'")

    def _write_manifest(self, run_log: RunLog, run: Run) -> None:
        rows = [f"({run.run}, NULL, NULL, NULL)"]  # makes this the latest run even if it lists no partition
        for name, partition_dates in _build_manifest(run_log, run_log.get_state()).items():
            for partition, dates in partition_dates.items():
                table = format_literal(self._qualify_name(format_partition_name(partition)))
                rows += [f"({run.run}, {format_literal(name)}, {table}, {format_literal(as_of)})" for as_of in dates]
        self.engine.run_query(f"INSERT INTO {self._qualify_name(_format_manifest_name(run))} VALUES {', '.join(rows)}")

    def _wait_for_planning(self) -> None:
        """Wait, up to a timeout, for the transactions that are reading the manifest to end."""
        query = (
            "SELECT virtualtransaction FROM pg_locks "
            f"WHERE relation = to_regclass({format_literal(self._manifest_table)}) AND pid <> pg_backend_pid()"
        )
        readers = set(self.engine.run_query(query))
        deadline = time.monotonic() + _PLANNING_TIMEOUT_SECONDS
        while readers and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL_SECONDS)
            readers.intersection_update(self.engine.run_query(query))

    def _prepare_views(self, run_log: RunLog) -> dict[str, str]:
        """Attach the published partitions to their parent tables, and return the query of each published view."""
        state = run_log.get_state()
        manifest = _build_manifest(run_log, state)
        self._reject_name_conflicts(_list_user_relations(state.public_names, self._views.read_comments()))
        queries = {}
        for name, relation in state.relations.items():
            queries[name] = relation.view or self._attach_partitions(run_log, name, manifest[name], manifest[name])
        view_queries = {
            name: self._build_standalone_query(name, state.relations, queries) for name in state.public_names
        }
        # The latest date has its own parent tables, so that reading it does not scan the whole history.
        view_queries[_LATEST_SCORES] = self._attach_partitions(
            run_log, _LATEST_SCORES, manifest[_SCORE_HISTORY], manifest[_LATEST_SCORES]
        )
        return view_queries

    def _attach_partitions(
        self, run_log: RunLog, name: str, all_partitions: _PartitionDates, published: _PartitionDates
    ) -> str:
        """Attach the `published` partitions of the relation `name`, and return the query that reads them.

        There is one parent table for each distinct list of columns among `all_partitions`.
        """
        is_incremental = all(None not in dates for dates in all_partitions.values())
        partitions_by_columns: defaultdict[TypedColumns, list[Partition]] = defaultdict(list)
        for partition in all_partitions:
            types = self._views.read_column_types(format_partition_name(partition))
            columns = exclude_hidden_columns(types) if is_incremental else tuple(types.items())
            partitions_by_columns[columns].append(partition)

        attachments = self._list_attachments()
        branches = []
        for columns, partitions in partitions_by_columns.items():
            parent = f"{_PARENT_PREFIX}{compute_fingerprint(name, columns)}"
            definitions = ", ".join(f"{format_identifier(column)} {sql_type}" for column, sql_type in columns)
            self.engine.run_query(f"CREATE TABLE IF NOT EXISTS {self._qualify_name(parent)} ({definitions})")
            for partition in partitions:
                child = format_partition_name(partition)
                if partition in published and (child, parent) not in attachments:
                    self.engine.run_query(
                        f"ALTER TABLE {self._qualify_name(child)} INHERIT {self._qualify_name(parent)}"
                    )
            duckdb_types = run_log.runs[partitions[0].run_id].parts[partitions[0].name]
            subquery = to_table_function(self._build_parent_subquery(name, parent, is_incremental))
            branches.append(UnionBranch(subquery, tuple((column, duckdb_types[column]) for column, _ in columns)))
        return self.engine.format_query(build_union_by_name(branches))

    def _build_parent_subquery(self, name: str, parent: str, is_incremental: bool) -> str:
        """Select the rows of `parent` that the latest visible manifest lists for the relation `name`."""
        date_column = ", as_of" if is_incremental else ""
        manifest_query = (
            f"SELECT CAST(part AS OID){date_column} FROM {self._manifest_table} WHERE relation = {format_literal(name)}"
            f" AND run = (SELECT MAX(run) FROM {self._manifest_table})"
        )
        # IS TRUE forces a hashed test of each row, whatever the planner estimates.
        condition = f"((tableoid{date_column}) IN ({manifest_query})) IS TRUE"
        return f"(SELECT * FROM {self._qualify_name(parent)} WHERE {condition}) AS shown"

    def _list_attachments(self) -> set[tuple[str, str]]:
        """Return the names of each attached partition and its parent table."""
        rows = self.engine.run_query(
            "SELECT child.relname, parent.relname FROM pg_inherits "
            "JOIN pg_class AS child ON child.oid = inhrelid JOIN pg_class AS parent ON parent.oid = inhparent "
            f"WHERE parent.relnamespace = to_regnamespace({format_literal(self._schema)}) "
            f"AND STARTS_WITH(parent.relname, '{_PARENT_PREFIX}')"
        )
        return set(rows)

    def _drop_old_manifests(self, run_log: RunLog) -> None:
        """The previous manifest stays, for older snapshots."""
        manifest_names = [_format_manifest_name(run) for run in run_log.runs.values() if run.changes_published_state]
        for name in self._list_relation_names():
            if name.startswith(f"{_MANIFEST_TABLE}_") and name not in manifest_names[-2:]:
                self._run_unless_in_use(f"DROP TABLE {self._qualify_name(name)}")

    def _detach_unused_partitions(self, run_log: RunLog, previous_run_log: RunLog) -> None:
        """Spare readers from scanning unpublished partitions. Those of the previous run stay, for older snapshots."""
        recent_states = [run_log.get_state(), run_log.get_state(runs_back=1), previous_run_log.get_state()]
        # A partition's name, and whether the latest scores or another relation require it.
        required: set[tuple[str, bool]] = set()
        for state in recent_states:
            for name, partitions in _build_manifest(run_log, state).items():
                required.update((format_partition_name(partition), name == _LATEST_SCORES) for partition in partitions)
        latest_score_parents = self._views.list_dependencies(_LATEST_SCORES)
        for child, parent in self._list_attachments():
            if (child, parent in latest_score_parents) not in required:
                self._run_unless_in_use(
                    f"ALTER TABLE {self._qualify_name(child)} NO INHERIT {self._qualify_name(parent)}"
                )

    def _run_unless_in_use(self, statement: str) -> bool:
        """Return whether `statement` ran."""
        try:
            with self.engine.start_transaction(_CLEANUP_LOCK_TIMEOUT_SECONDS):
                self.engine.run_query(statement)
        except CreditSQLError as error:
            if not is_in_use_error(error):
                raise
            return False
        return True


def _format_manifest_name(run: Run) -> str:
    return f"{_MANIFEST_TABLE}_{run.run}"


def _list_user_relations(names: Iterable[str], comments: Mapping[str, str]) -> list[str]:
    """Return those of `names` that exist and that creditsql did not create."""
    return [name for name in names if name in comments and not comments[name].startswith(OWNER_COMMENT)]


def _build_manifest(run_log: RunLog, state: WarehouseState) -> _Manifest:
    """Return the partitions of each stored relation, each with its dates in `state`."""
    manifest: _Manifest = {}
    for name, relation in state.relations.items():
        if relation.dates_of:
            manifest[name] = group_dates_by_partition(run_log, state, relation.dates_of)
        elif relation.table_from_run:
            manifest[name] = {Partition(relation.table_from_run, name): [None]}
    latest_date = max(state.dates, default=None)
    history = manifest.get(_SCORE_HISTORY, {})
    manifest[_LATEST_SCORES] = {
        partition: [latest_date] for partition, dates in history.items() if latest_date in dates
    }
    return manifest
