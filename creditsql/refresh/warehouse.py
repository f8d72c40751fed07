"""Operations on the published warehouse: locking, reading, rollback and pruning."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from creditsql.backends.run_log import Partition, Run, RunLog
from creditsql.backends.run_log_tables import iter_run_log_tables
from creditsql.backends.store import Store, build_relation_query, iter_audit_queries
from creditsql.diagnostics import log
from creditsql.errors import DataError, ProjectError
from creditsql.schema.names import AUDIT_PREFIX


def get_utc_now() -> datetime:
    """Return the current time in UTC, truncated to seconds."""
    return datetime.now(UTC).replace(microsecond=0)


@contextmanager
def lock_warehouse(store: Store) -> Iterator[RunLog]:
    """Acquire the writers' lock, clean up after an interrupted run, and yield the run log.

    Raises:
        ProjectError: The store has partitions of an earlier run that is missing from the run log.
    """
    with store.acquire_lock():
        run_log = store.read_run_log()
        orphans = {partition for partition in store.list_partitions() if partition.run_id not in run_log.runs}
        lost_run_ids = {partition.run_id for partition in orphans} - {run_log.next_run_id}
        if lost_run_ids:
            raise ProjectError(
                f"The run log has lost run {min(lost_run_ids)}. Restore the warehouse's store from a backup."
            )
        if orphans:
            log.info(f"Run {run_log.next_run_id} was interrupted. Deleting its partitions.")
            store.drop_partitions(orphans)
            store.commit_run(run_log, Run(run=run_log.next_run_id, status="interrupted", started_at=get_utc_now()))
            run_log = store.read_run_log()
        store.repair_views(run_log)
        yield run_log


def bind_warehouse(store: Store) -> None:
    """Create a view on the store's engine for each relation of the published run.

    The views are built from the run log, so they work even if the project directory has moved.

    Raises:
        ProjectError: No refresh has run.
    """
    run_log, engine = store.read_run_log(), store.engine
    if not run_log.runs:
        raise ProjectError("There is no warehouse yet. Run `creditsql refresh` or `creditsql build` first.")
    for name, relation in run_log.get_state().relations.items():
        engine.create_view(build_relation_query(store, run_log, name, relation), name)
    for name, query in iter_audit_queries(store, run_log):
        engine.create_view(query, name)
    for name, column_types, rows in iter_run_log_tables(run_log):
        table = engine.register_rows(column_types, rows)
        engine.create_view(f"SELECT * FROM {table.to_text(engine.dialect)}", name)


def rollback_run(store: Store) -> Run:
    """Republish the parent of the published run, and return the rollback's entry in the run log.

    Raises:
        DataError: There is no earlier published run, or it has been pruned.
    """
    with lock_warehouse(store) as run_log:
        previous = run_log.get_state(runs_back=1)
        if previous.run is None:
            raise DataError("There is no earlier published run to roll back to.")
        if not run_log.list_partitions(previous) <= store.list_partitions():
            raise DataError(f"Run {previous.run.run} has been pruned, so it cannot be restored.")
        run = Run(
            run=run_log.next_run_id,
            status="rollback",
            started_at=get_utc_now(),
            parent=previous.run.run,
            model=previous.run.model,
            summary=previous.run.summary,
        )
        store.commit_run(run_log, run)
        return run


def prune_runs(store: Store, keep: int) -> int:
    """Delete the partitions that the last `keep` published runs do not read.

    The audit rows of the oldest kept run and of all later runs are kept too.

    Returns:
        The number of partitions deleted.

    Raises:
        ProjectError: `keep` is less than 1.
    """
    if keep < 1:
        raise ProjectError(f"`keep` must be at least 1, for the published run, got {keep}.")
    with lock_warehouse(store) as run_log:
        kept_runs = run_log.lineage[:keep]
        oldest_kept_run_id = kept_runs[-1].run if kept_runs else 0
        referenced: set[Partition] = set()
        for runs_back in range(len(kept_runs)):
            referenced |= run_log.list_partitions(run_log.get_state(runs_back))
        obsolete = set()
        for partition in store.list_partitions() - referenced:
            is_recent_audit = partition.name.startswith(AUDIT_PREFIX) and partition.run_id >= oldest_kept_run_id
            if not is_recent_audit:
                obsolete.add(partition)
        store.drop_partitions(obsolete)
        return len(obsolete)
