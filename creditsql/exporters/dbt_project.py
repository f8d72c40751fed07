"""Exports a project to dbt: opens the sources to learn their columns, converts the plan, and writes the files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from creditsql.compiler.dag import Node
from creditsql.compiler.outputs import select_id, select_segments
from creditsql.compiler.plan import LOANS, build_plan
from creditsql.datasets.portfolio import describe_portfolio
from creditsql.datasets.project_sources import ProjectSources, load_user_nodes
from creditsql.diagnostics import log
from creditsql.errors import CreditSQLError, ProjectError
from creditsql.exporters.column_descriptions import describe_columns
from creditsql.exporters.dbt_directory import (
    DBT_PROJECT_FILE,
    MODELS_DIRECTORY,
    PROFILES_FILE,
    SOURCES_FILE,
    write_export,
)
from creditsql.exporters.dbt_models import PORTFOLIO_MODEL, DbtModel, DbtModelBuilder
from creditsql.exporters.dbt_profiles import build_profile
from creditsql.exporters.dbt_properties import (
    build_model_properties,
    build_project_file,
    build_source_properties,
    dump_yaml,
)
from creditsql.exporters.dbt_sources import SourceTable, locate_source
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.readers.source import ReadSchema, Source
from creditsql.scoring.read_schema import build_read_schema
from creditsql.sqlgen.dbt import escape_jinja
from creditsql.sqlgen.dialects import check_dialect
from creditsql.sqlgen.nodes import to_identifier


def export_dbt(sources: ProjectSources, spec: ScoringSpec, output_directory: Path, dialect: str) -> None:
    """Write the plan for `spec` as a dbt project.

    Args:
        sources: The project's data sources.
        spec: The model and settings to score with.
        output_directory: The absolute path of a new directory or of an existing dbt project.
        dialect: The SQL dialect of dbt's target.

    Raises:
        ProjectError: The dialect, the directory or an output column's name is invalid, or the user has edited an
            exported model.
        DataError: `dialect` is the project's own, and the portfolio cannot be opened.
    """
    check_dialect(dialect)
    _check_output_directory(output_directory, sources.directory)
    _check_column_names(spec)
    settings = sources.settings
    portfolio = _try_open_portfolio(sources, dialect)
    options = replace(describe_portfolio(settings, None), names=portfolio.names if portfolio else None)
    user_nodes = list(load_user_nodes(sources.directory, dialect))
    plan = build_plan(spec, settings, options, user_nodes, dialect, to_identifier(PORTFOLIO_MODEL))

    scoring_schema = build_read_schema(spec, plan.inputs)
    tables = _locate_sources(sources, user_nodes, scoring_schema, dialect, can_open=portfolio is not None)
    conversion = None
    if portfolio and dialect == sources.engine.dialect and not tables[LOANS].load_from:
        conversion = portfolio.build_conversion(scoring_schema, to_identifier(settings.data.prepare or LOANS))
    models = DbtModelBuilder(sources.directory, settings, spec, plan, dialect).build_models(tables, conversion)

    documents = {
        DBT_PROJECT_FILE: build_project_file(),
        PROFILES_FILE: build_profile(settings.data, sources.directory, output_directory, dialect),
        SOURCES_FILE: build_source_properties(tables.values()),
        f"{MODELS_DIRECTORY}/models.yml": build_model_properties(models, describe_columns(spec.settings), dialect),
    }
    files = {name: dump_yaml(document) for name, document in documents.items() if document}
    for model in models:
        files[f"{MODELS_DIRECTORY}/{model.directory}/{model.name}.sql"] = _format_model_file(model, spec.fingerprint)
    write_export(output_directory, files)

    for table in tables.values():
        if table.load_from:
            log.warning(
                f"dbt cannot read {table.load_from} in place. Load it into the table {'.'.join(table.qualified_name)}, "
                f"with numeric and date column types, or name your own table in {SOURCES_FILE}. "
                f"The columns read are: {', '.join(table.columns) or 'those that your SQL names'}."
            )


def _check_output_directory(output_directory: Path, project_directory: Path) -> None:
    models_directory = output_directory / MODELS_DIRECTORY
    if any(models_directory.is_relative_to(project_directory / name) for name in ("models", "audits")):
        raise ProjectError(
            f"In {output_directory}, the dbt models would be loaded as the project's own SQL. Choose another directory."
        )
    if output_directory.exists() and not output_directory.is_dir():
        raise ProjectError(f"{output_directory} is a file. Name a directory to export to.")


def _check_column_names(spec: ScoringSpec) -> None:
    for output in (select_id(spec.settings), *select_segments(spec.settings)):
        if '"' in output.name:
            raise ProjectError(f"dbt cannot store a column named {output.name!r}. Give it another name in [columns].")


def _try_open_portfolio(sources: ProjectSources, dialect: str) -> Source | None:
    """Open the portfolio. It may be unavailable if the export is for a different engine from the project's."""
    try:
        return sources.open_role("portfolio")
    except CreditSQLError:
        if dialect == sources.engine.dialect:
            raise
        return None


def _locate_sources(
    sources: ProjectSources, user_nodes: Sequence[Node], scoring_schema: ReadSchema, dialect: str, *, can_open: bool
) -> dict[str, SourceTable]:
    """Locate the loans, and each entry of [sources] that the user's SQL reads."""
    user_dependencies: list[str] = []
    for node in user_nodes:
        user_dependencies.extend(node.dependencies)
    source_names = [LOANS, *(name for name in user_dependencies if name in sources.settings.sources)]
    tables = {}
    for name in dict.fromkeys(source_names):
        source = sources.open_unprepared(name) if can_open else None
        schema: ReadSchema | None = scoring_schema
        if name in user_dependencies:  # the user's SQL may read any column
            schema = sources.build_full_schema(source) if source else None
        tables[name] = locate_source(sources, name, source, schema, dialect)
    return tables


def _format_model_file(model: DbtModel, fingerprint: str) -> str:
    description = escape_jinja(" ".join(model.description.split()))
    return f"-- {description}.\n-- Exported from model {fingerprint}.\n{model.body}\n"
