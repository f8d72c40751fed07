"""The interface that stores and publishes results, and the queries that assemble relations from its partitions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import date
from typing import Protocol

from creditsql.backends.engine import Engine
from creditsql.backends.run_log import Partition, PublishedRelation, Run, RunLog, WarehouseState
from creditsql.backends.union import TypedColumns, UnionBranch, build_union_by_name, exclude_hidden_columns
from creditsql.schema.names import AUDIT_PREFIX
from creditsql.sqlgen.nodes import Sql


class Store(Protocol):
    """Immutable partitions and an append-only run log. Appending a run is the one atomic step that publishes it."""

    @property
    def engine(self) -> Engine: ...

    def acquire_lock(self) -> AbstractContextManager[object]:
        """Hold the writers' lock for a `with` block. Raise DataError if another process holds it."""

    def read_run_log(self) -> RunLog: ...

    def list_partitions(self) -> set[Partition]:
        """Return every stored partition, including those of a run that was never committed."""

    def write_partition(self, partition: Partition, query: str) -> int:
        """Store the result of `query`, and return its row count."""

    def read_partitions(self, partitions: Sequence[Partition]) -> Sql:
        """Return a relation with the rows of `partitions`, which must have the same columns."""

    def drop_partitions(self, partitions: Iterable[Partition]) -> None: ...

    def commit_run(self, run_log: RunLog, run: Run) -> None:
        """Append `run` to the stored `run_log`. If it is published or a rollback, switch all relations atomically."""

    def repair_views(self, run_log: RunLog) -> None:
        """Make the published relations match `run_log`, after a crash, a move or a copy."""


def build_relation_query(store: Store, run_log: RunLog, name: str, relation: PublishedRelation) -> str:
    """Return the query that defines the published relation `name`."""
    if relation.dates_of:
        return _build_history_query(store, run_log, relation.dates_of).to_text(store.engine.dialect)
    if relation.table_from_run:
        return select_all(store, Partition(relation.table_from_run, name))
    return relation.view or ""


def select_all(store: Store, partition: Partition) -> str:
    """Return a query for all rows and columns of `partition`."""
    return f"SELECT * FROM {store.read_partitions([partition]).to_text(store.engine.dialect)}"


def iter_audit_queries(store: Store, run_log: RunLog) -> Iterator[tuple[str, str]]:
    """Yield the name of each audit and a query for its rows from the last run that stored it, published or not."""
    latest_partitions = {}
    for run in run_log.runs.values():
        for name in run.parts:
            if name.startswith(AUDIT_PREFIX):
                latest_partitions[name] = Partition(run.run, name)
    stored_partitions = store.list_partitions()
    for name, partition in latest_partitions.items():
        if partition in stored_partitions:
            yield name, select_all(store, partition)


def group_dates_by_partition(run_log: RunLog, state: WarehouseState, name: str) -> dict[Partition, list[date]]:
    """Return the partitions of the incremental result `name`, latest first, each with its dates in `state`."""
    dates_by_partition: defaultdict[Partition, list[date]] = defaultdict(list)
    for as_of, scored_date in reversed(state.dates.items()):
        if name in run_log.runs[scored_date.run].parts:
            dates_by_partition[Partition(scored_date.run, name)].append(as_of)
    if dates_by_partition:
        return dates_by_partition
    return {Partition(state.run.run if state.run else 0, name): []}


def _build_history_query(store: Store, run_log: RunLog, name: str) -> Sql:
    # Unfiltered partitions with equal columns share a branch, so that the query does not grow with the history.
    groups: defaultdict[tuple[TypedColumns, tuple[date, ...]], list[Partition]] = defaultdict(list)
    for partition, dates in group_dates_by_partition(run_log, run_log.get_state(), name).items():
        run = run_log.runs[partition.run_id]
        date_filter = () if set(dates) == set(run.due) else tuple(dates)
        groups[exclude_hidden_columns(run.parts[name]), date_filter].append(partition)
    branches = []
    for (columns, date_filter), partitions in groups.items():
        branches.append(UnionBranch(store.read_partitions(partitions[::-1]), columns, date_filter))
    return build_union_by_name(branches)
