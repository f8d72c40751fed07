"""The profiles.yml of a dbt project: how dbt connects to each engine."""

from collections.abc import Callable
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from creditsql.config.backends import get_address_backend
from creditsql.config.data import DataSettings
from creditsql.exporters.dbt_properties import DBT_PROJECT_NAME, YamlDocument
from creditsql.exporters.dbt_sources import ATTACHED_DATABASE_ALIAS
from creditsql.sqlgen.dbt import escape_jinja

_POSTGRES_DEFAULTS = {
    "host": "{{ env_var('PGHOST', 'localhost') }}",
    "port": "{{ env_var('PGPORT', '5432') | as_number }}",
    "user": "{{ env_var('PGUSER') }}",
    "dbname": "{{ env_var('PGDATABASE') }}",
}
_POSTGRES_TEXT_PARAMETERS = ("host", "user", "dbname", "sslmode", "sslcert", "sslkey", "sslrootcert")
_POSTGRES_MAX_NAME_LENGTH = 63
_SCHEMA_SUFFIX = "_dbt"


def build_profile(
    data: DataSettings, project_directory: Path, output_directory: Path, dialect: str
) -> YamlDocument | None:
    """Return the contents of profiles.yml, or None if the project file lacks the settings for `dialect`'s adapter."""
    build_target = _TARGET_BUILDERS.get(dialect)
    if build_target is None:
        return None
    target = {"type": dialect, "threads": 1, **build_target(data, project_directory, output_directory)}
    return {DBT_PROJECT_NAME: {"target": dialect, "outputs": {dialect: target}}}


def _build_duckdb_target(data: DataSettings, project_directory: Path, output_directory: Path) -> YamlDocument:
    # The path is absolute: dbt resolves a relative one against the working directory, and starts a new history there.
    database_path = output_directory / "dbt.duckdb"
    target: YamlDocument = {"path": escape_jinja(str(database_path)), "settings": {"TimeZone": "UTC"}}
    if data.database:
        source_path = escape_jinja(str(project_directory / Path(data.database).expanduser()))
        target["attach"] = [{"path": source_path, "alias": ATTACHED_DATABASE_ALIAS, "read_only": True}]
    return target


def _build_postgres_target(data: DataSettings, _project_directory: Path, _output_directory: Path) -> YamlDocument:
    parameters = {}
    if data.engine and get_address_backend(data.engine).name == "postgres":
        parameters = _parse_postgres_url(data.engine)
    target: YamlDocument = dict(_POSTGRES_DEFAULTS)
    for key in _POSTGRES_TEXT_PARAMETERS:
        if key in parameters:
            target[key] = escape_jinja(parameters[key])
    if parameters.get("port", "").isdigit():
        target["port"] = int(parameters["port"])
    target["password"] = "{{ env_var('PGPASSWORD', '') }}"
    # The schema differs from that of `creditsql refresh`, whose views dbt would replace.
    schema = data.schema_name or DBT_PROJECT_NAME
    target["schema"] = schema[: _POSTGRES_MAX_NAME_LENGTH - len(_SCHEMA_SUFFIX)] + _SCHEMA_SUFFIX
    return target


def _parse_postgres_url(address: str) -> dict[str, str]:
    url = urlsplit(address)
    components = {"host": url.hostname, "port": url.port, "user": url.username, "dbname": url.path[1:]}
    parameters = {key: unquote(str(value)) for key, value in components.items() if value}
    return parameters | dict(parse_qsl(url.query))


# A dialect without an entry gets no profile, and the user supplies one.
_TARGET_BUILDERS: dict[str, Callable[[DataSettings, Path, Path], YamlDocument]] = {
    "duckdb": _build_duckdb_target,
    "postgres": _build_postgres_target,
}
