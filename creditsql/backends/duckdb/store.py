"""DuckDB's store: Parquet partitions and a JSON run log, in the project's `warehouse.store/` directory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from creditsql.backends.duckdb.catalog import CatalogFile
from creditsql.backends.duckdb.engine import DuckDBEngine, format_file_list
from creditsql.backends.project_lock import STORE_DIRECTORY, lock_project_directory
from creditsql.backends.run_log import Partition, Run, RunLog
from creditsql.files import sync_file, write_text
from creditsql.sqlgen.nodes import Sql, to_table_function

_TEMPORARY_FILE_PATTERNS = (".*.draft*", "ledger/.*.draft")  # of files that a killed process may have left


class DirectoryStore:
    """Implements `Store`, and publishes to `warehouse.duckdb` in `project_directory`."""

    def __init__(self, project_directory: Path, engine: DuckDBEngine) -> None:
        self.engine = engine
        self._project_directory = project_directory
        self._directory = project_directory / STORE_DIRECTORY
        self._catalog = CatalogFile(project_directory / "warehouse.duckdb", self._directory, self, engine)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        with lock_project_directory(self._project_directory):
            for pattern in _TEMPORARY_FILE_PATTERNS:
                for path in list(self._directory.glob(pattern)):
                    path.unlink()
            yield

    def read_run_log(self) -> RunLog:
        paths = self._directory.glob("ledger/[0-9]*.json")
        return RunLog(Run.from_json(path.read_bytes(), str(path)) for path in paths)

    def list_partitions(self) -> set[Partition]:
        paths = self._directory.glob("parts/[0-9]*/*.parquet")
        return {Partition(int(path.parent.name), path.stem) for path in paths}

    def write_partition(self, partition: Partition, query: str) -> int:
        path = self._get_partition_path(partition)
        path.parent.mkdir(parents=True, exist_ok=True)
        row_count = self.engine.write_file(query, path, "parquet")
        sync_file(path)
        return row_count

    def read_partitions(self, partitions: Sequence[Partition]) -> Sql:
        # A list of files, because a glob would also match the files of a killed run.
        paths = [self._get_partition_path(partition) for partition in partitions]
        return to_table_function(f"READ_PARQUET({format_file_list(paths)}, hive_partitioning = false)")

    def drop_partitions(self, partitions: Iterable[Partition]) -> None:
        for partition in partitions:
            path = self._get_partition_path(partition)
            path.unlink()
            with suppress(OSError):  # the run has other partitions
                path.parent.rmdir()

    def commit_run(self, run_log: RunLog, run: Run) -> None:
        path = self._directory / "ledger" / f"{run.run:06}.json"
        content = run.model_dump_json(indent=1, exclude_none=True)
        if run.changes_published_state:
            with self._catalog.publish_on_exit(run_log.with_run(run)):
                write_text(path, content)
        else:
            write_text(path, content)

    def repair_views(self, run_log: RunLog) -> None:
        self._catalog.repair_file(run_log)

    def _get_partition_path(self, partition: Partition) -> Path:
        return self._directory / "parts" / f"{partition.run_id:06}" / f"{partition.name}.parquet"
