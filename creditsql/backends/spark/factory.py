"""Opens Spark's engine and store."""

from pathlib import Path

from creditsql.backends.schema_store import require_schema
from creditsql.backends.spark.engine import SparkEngine
from creditsql.backends.spark.store import SparkStore
from creditsql.config.settings import ResourceSettings


def open_engine(address: str, directory: Path, resources: ResourceSettings) -> SparkEngine:
    return SparkEngine(address, directory, resources.spill_folder)


def open_store(engine: SparkEngine, directory: Path, schema: str | None) -> SparkStore:
    return SparkStore(engine, require_schema(schema), directory)
