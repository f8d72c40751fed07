"""Opens PostgreSQL's engine and store."""

from pathlib import Path

from creditsql.backends.postgres.engine import PostgresEngine
from creditsql.backends.postgres.store import PostgresStore
from creditsql.backends.schema_store import require_schema
from creditsql.config.settings import ResourceSettings


def open_engine(address: str, directory: Path, resources: ResourceSettings) -> PostgresEngine:
    return PostgresEngine(address, resources.spill_folder)


def open_store(engine: PostgresEngine, directory: Path, schema: str | None) -> PostgresStore:
    return PostgresStore(engine, require_schema(schema))
