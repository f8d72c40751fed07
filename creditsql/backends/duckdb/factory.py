"""Opens DuckDB's engine and store."""

from pathlib import Path
from typing import TYPE_CHECKING

from creditsql.backends.duckdb.engine import DuckDBEngine
from creditsql.config.settings import ResourceSettings

if TYPE_CHECKING:
    from creditsql.backends.store import Store


def open_engine(address: None, directory: Path, resources: ResourceSettings) -> DuckDBEngine:
    return DuckDBEngine(resources)


def open_store(engine: DuckDBEngine, directory: Path, schema: str | None) -> Store:
    from creditsql.backends.duckdb.store import DirectoryStore  # fitting and scoring need no store

    return DirectoryStore(directory, engine)
