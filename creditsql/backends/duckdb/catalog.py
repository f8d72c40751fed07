"""`warehouse.duckdb`: the summaries as tables, and views of the stored partitions.

Any open connection blocks a writer, so the file is built under a temporary name and renamed atomically. A reader keeps
the version that it opened.
"""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.backends.run_log import RunLog
from creditsql.backends.run_log_tables import iter_run_log_tables
from creditsql.backends.store import Store, build_relation_query
from creditsql.diagnostics import log, log_step
from creditsql.errors import ProjectError
from creditsql.files import sync_file, write_text
from creditsql.schema.frozen_model import FrozenModel
from creditsql.sqlgen.nodes import quote_identifier, to_literal

_NEW_DATABASE = "creditsql_new_catalog"  # the name under which the temporary file is attached
_MOVED_MESSAGE = "This warehouse was moved or copied. Run `creditsql refresh` in its directory to restore it."


class _CatalogSignature(FrozenModel):
    """`catalog.json`. It is written just before the file is replaced, so it holds the hashes of both versions."""

    run: int = 0
    path: str = ""
    content: str | None = None
    earlier_content: str | None = None


class CatalogFile:
    """The database file at `path`, which is derived from the run log and the partitions of `store`."""

    def __init__(self, path: Path, store_directory: Path, store: Store, engine: DuckDBEngine) -> None:
        self._path = path
        self._store_directory = store_directory
        self._store = store
        self._engine = engine
        self._wal_path = _get_wal_path(path)
        self._signature_path = store_directory / "catalog.json"

    def repair_file(self, run_log: RunLog) -> None:
        """Rebuild the file if it is missing, moved, edited or older than the published run.

        Raises:
            ProjectError: If the file exists, but `run_log` has no published run.
        """
        run = run_log.get_state().run
        if run is None:
            if self._path.exists():
                raise ProjectError(
                    f"{self._path} has no ledger/ in {self._store_directory.name}/, and a refresh would replace it. "
                    "If it is a warehouse, restore that directory. Otherwise move the file, or delete it."
                )
            return
        signature = self._read_signature()
        if (signature.run, signature.path, signature.content) != (run.run, str(self._path), _hash_file(self._path)):
            with log_step(f"Restored {self._path.name}"), self.publish_on_exit(run_log):
                pass

    @contextmanager
    def publish_on_exit(self, run_log: RunLog) -> Iterator[None]:
        """Build a new file for `run_log`, and replace the current file with it unless the block raises."""
        temporary_path = self._store_directory / f".catalog.{uuid4().hex[:8]}.draft"
        try:
            self._build_file(temporary_path, run_log)
            yield
            self._preserve_user_edits()
            signature = _CatalogSignature(
                run=run_log.lineage[0].run,
                path=str(self._path),
                content=_hash_file(temporary_path),
                earlier_content=_hash_file(self._path),
            )
            write_text(self._signature_path, signature.model_dump_json())
            temporary_path.replace(self._path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def _build_file(self, path: Path, run_log: RunLog) -> None:
        # ATTACH interprets `?` and backslashes in a path, so it is never given one under the project directory.
        with TemporaryDirectory(prefix="creditsql-") as directory:
            database_path = Path(directory) / self._path.name
            self._create_database(database_path, run_log)
            shutil.copyfile(database_path, path)
        sync_file(path)

    def _create_database(self, path: Path, run_log: RunLog) -> None:
        # The oldest storage format, because analysts' tools may embed an older DuckDB.
        options = "STORAGE_VERSION 'v1.0.0', BLOCK_SIZE 16384"
        self._engine.run_query(f"ATTACH {to_literal(str(path)).to_text()} AS {_NEW_DATABASE} ({options})")
        try:
            statements = self._prepare_relations(run_log)
            for name, types, rows in iter_run_log_tables(run_log):
                source = self._engine.register_rows(types, rows).to_text()
                statements.append(f"CREATE TABLE {_NEW_DATABASE}.main.{name} AS FROM {source}")
            self._engine.run_transaction(statements)
            self._engine.run_query(f"CHECKPOINT {_NEW_DATABASE}")
        finally:
            self._engine.run_query(f"DETACH {_NEW_DATABASE}")

    def _prepare_relations(self, run_log: RunLog) -> list[str]:
        """Create each relation as a view of the session, and return the statements that add them to the new file."""
        relations = run_log.get_state().relations
        location_check = self._build_location_check()
        queries = {}
        statements = []
        for name, relation in relations.items():
            queries[name] = build_relation_query(self._store, run_log, name, relation)
            self._engine.create_view(queries[name], name)
            identifier = quote_identifier(name).to_text()
            target = f"{_NEW_DATABASE}.main.{identifier}"
            if relation.small:
                statements.append(f"CREATE TABLE {target} AS FROM memory.main.{identifier}")
            elif relation.public:
                ctes = [f"{other} AS ({queries[other]})" for other in relation.reads if not relations[other].public]
                with_clause = f"WITH {', '.join(ctes)}" if ctes else ""
                query = f"{with_clause} FROM ({queries[name]}) WHERE {location_check}"
                statements.append(f"CREATE VIEW {target} AS {query}")
        return statements

    def _build_location_check(self) -> str:
        """Return a condition that raises an error in a copy of the file, which would read the original's partitions."""
        is_original = f"EXISTS (SELECT 1 FROM duckdb_databases() WHERE path = {to_literal(str(self._path)).to_text()})"
        return f"(SELECT CASE WHEN {is_original} THEN TRUE ELSE ERROR({to_literal(_MOVED_MESSAGE).to_text()}) END)"

    def _read_signature(self) -> _CatalogSignature:
        with suppress(OSError, ValueError):
            return _CatalogSignature.model_validate_json(self._signature_path.read_bytes())
        return _CatalogSignature()

    def _preserve_user_edits(self) -> None:
        """Copy an edited file to `edited/`. Its write-ahead log is moved too, or the new file would not open."""
        signature = self._read_signature()
        expected_hashes = (None, signature.content, signature.earlier_content)
        if not self._wal_path.exists() and _hash_file(self._path) in expected_hashes:
            return
        backup_path = self._store_directory / "edited" / f"warehouse-{uuid4().hex[:8]}.duckdb"
        backup_path.parent.mkdir(exist_ok=True)
        if self._path.exists():
            shutil.copyfile(self._path, backup_path)
        if self._wal_path.exists():
            self._wal_path.replace(_get_wal_path(backup_path))
        log.warning(
            f"{self._path.name} was modified outside creditsql. That version is kept as {backup_path}. "
            "Define your own tables in models/."
        )


def _get_wal_path(database_path: Path) -> Path:
    return database_path.with_name(f"{database_path.name}.wal")


def _hash_file(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None
