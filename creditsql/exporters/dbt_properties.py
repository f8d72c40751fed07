"""The project and property files of a dbt project. dbt renders YAML through Jinja, so users' text is escaped."""

from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from creditsql.exporters.dbt_models import PASSED_COLUMN, DbtModel
from creditsql.exporters.dbt_sources import SourceTable
from creditsql.schema.names import HIDDEN_PREFIX
from creditsql.sqlgen.dbt import escape_jinja
from creditsql.sqlgen.dialects import get_dialect

YamlDocument = dict[str, Any]

DBT_PROJECT_NAME = "creditsql"  # also the name of the profile, and the tag of every model
_TEST_SEVERITIES = {"block": "error", "warn": "warn"}


def dump_yaml(document: YamlDocument) -> str:
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120)


def build_project_file() -> YamlDocument:
    """Return the contents of dbt_project.yml."""
    return {
        "name": DBT_PROJECT_NAME,
        "profile": DBT_PROJECT_NAME,
        "require-dbt-version": ">=1.8.0",
        "model-paths": ["models"],
        "flags": {"send_anonymous_usage_stats": False},
    }


def build_model_properties(
    models: Iterable[DbtModel], column_descriptions: Mapping[str, str], dialect: str
) -> YamlDocument:
    """Return the contents of models.yml: each model's configuration, column descriptions and tests."""
    entries = [
        {
            "name": model.name,
            "description": escape_jinja(model.description),
            "config": _build_model_config(model, dialect),
            "columns": _build_column_entries(model, column_descriptions),
        }
        for model in models
    ]
    return {"version": 2, "models": entries}


def build_source_properties(sources: Iterable[SourceTable]) -> YamlDocument:
    """Return the contents of sources.yml."""
    return {"version": 2, "sources": [_build_source_entry(source) for source in sources]}


def _build_model_config(model: DbtModel, dialect_name: str) -> YamlDocument:
    dialect = get_dialect(dialect_name)
    config: YamlDocument = {"materialized": model.materialized, "tags": [DBT_PROJECT_NAME]}
    if model.materialized == "incremental":
        # A booked date cannot be rebuilt, so --full-refresh must not drop it.
        config |= {"full_refresh": False, "on_schema_change": "append_new_columns"}
        if dialect.dbt_file_format:
            config["file_format"] = dialect.dbt_file_format
    if model.materialized == "table" and dialect.dbt_table_pre_hook:
        config["pre_hook"] = dialect.dbt_table_pre_hook
    return config


def _build_column_entries(model: DbtModel, column_descriptions: Mapping[str, str]) -> list[YamlDocument]:
    entries = []
    for name in model.columns:
        entry: YamlDocument = {"name": escape_jinja(name)}
        if name in column_descriptions:
            entry["description"] = escape_jinja(column_descriptions[name])
        entries.append(entry)
    if model.severity:
        # The built-in test `not_null` needs no macro, so the models directory can be copied into any dbt project.
        test_name = f"{HIDDEN_PREFIX}test_{model.name.removeprefix(HIDDEN_PREFIX)}"
        test = {"name": test_name, "config": {"severity": _TEST_SEVERITIES[model.severity]}}
        description = "NULL in every row, so that the test counts each row as a failure"
        entries.append({"name": PASSED_COLUMN, "description": description, "data_tests": [{"not_null": test}]})
    return entries


def _build_source_entry(source: SourceTable) -> YamlDocument:
    *qualifiers, identifier = map(escape_jinja, source.qualified_name)
    table: YamlDocument = {"name": source.name, "identifier": identifier}
    if source.load_from:
        description = f"Load {source.load_from} into this table, with numeric and date column types."
        table["description"] = escape_jinja(description)
        table["columns"] = [{"name": escape_jinja(name)} for name in source.columns]
    if source.external_location:
        # dbt-duckdb's default formatter interprets braces. The "oldstyle" formatter interprets only %.
        location = escape_jinja(source.external_location.replace("%", "%%"))
        table["config"] = {"meta": {"external_location": location, "formatter": "oldstyle"}}
    namespace = dict(zip(("schema", "database"), reversed(qualifiers), strict=False))
    return {"name": HIDDEN_PREFIX + source.name, **namespace, "tables": [table]}
