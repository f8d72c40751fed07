"""Finds the time zone in which a stored instant was written, which determines its date."""

import base64
import json
from pathlib import Path

from creditsql.backends.duckdb.engine import format_file_list
from creditsql.backends.engine import Engine
from creditsql.schema.names import normalize_name

DUCKDB_INSTANT_TYPES = ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS")
MISSING_ZONE_PROBLEM = (
    "whose date depends on a time zone that is not stored. "
    'Set time_zone in [data] to the zone in which it was written, such as "Europe/Berlin" or "UTC".'
)
_UTC_NAMES = ("UTC", "Etc/UTC", "+00:00")


def choose_time_zone(stored_zone: str | None, setting: str | None) -> str | None:
    """Return `stored_zone`, or the `time_zone` setting if it is absent or UTC, to which exports normalise instants."""
    if stored_zone is None or stored_zone in _UTC_NAMES:
        return setting or stored_zone
    return stored_zone


def read_parquet_time_zones(engine: Engine, path: Path) -> dict[str, str | None]:
    """Return the zone of each column of instants in a Parquet file, by normalised name. None if it was not stored."""
    files = format_file_list([path])
    # Spark stores instants as INT96.
    rows = engine.run_query(
        f"SELECT name FROM PARQUET_SCHEMA({files}) WHERE type = 'INT96' OR duckdb_type IN {DUCKDB_INSTANT_TYPES}"
    )
    if not rows:
        return {}
    zones: dict[str, str | None] = {name: None for (name,) in rows}
    metadata = dict(engine.run_query(f"SELECT key, value FROM PARQUET_KV_METADATA({files})"))
    if b"ARROW:schema" in metadata:
        import pyarrow as pa

        schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
        value_types = {field.name: getattr(field.type, "value_type", field.type) for field in schema}
        zones = {name: zone for name in zones if (zone := getattr(value_types.get(name), "tz", None))}
    elif b"pandas" in metadata:
        columns = {column["name"]: column["metadata"] or {} for column in json.loads(metadata[b"pandas"])["columns"]}
        zones = {name: zone for name in zones if (zone := columns.get(name, {}).get("timezone"))}
    return {normalize_name(name): zone for name, zone in zones.items()}
