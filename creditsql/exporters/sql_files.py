"""Writes the scoring query and the plan as SQL files, for people to read and to run."""

from pathlib import Path

from creditsql.compiler.bit_packing import SqlStyle
from creditsql.compiler.dag import Node
from creditsql.compiler.outputs import select_outputs
from creditsql.compiler.plan import LOANS, build_plan
from creditsql.compiler.scoring_query import build_column_catalog, compile_scoring, get_fastest_style
from creditsql.config.settings import Settings
from creditsql.datasets.portfolio import describe_portfolio
from creditsql.datasets.project_sources import load_user_nodes
from creditsql.files import write_text
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.sqlgen.dialects import check_dialect
from creditsql.sqlgen.nodes import Sql, to_identifier


def write_sql(
    project_directory: Path, settings: Settings, spec: ScoringSpec, dialect: str, output_directory: Path
) -> Path:
    """Write `loan_scores.sql`, `loan_scores_plain.sql`, and a numbered file in `plan/` for each node of the plan.

    Args:
        project_directory: The directory with the user's models and audits.
        settings: The project's settings.
        spec: The model and settings to score with.
        dialect: The SQL dialect to write.
        output_directory: The destination. The files of an earlier plan are deleted from it.

    Returns:
        `output_directory`.

    Raises:
        ProjectError: `dialect` is unknown, or an expression cannot be transpiled to it.
    """
    check_dialect(dialect)
    heading = f"Scores a table named {LOANS}."
    plain_heading = f"{heading} It has one CASE for each feature and model, and gives the same results."
    files = {
        "loan_scores.sql": _format_file(heading, _compile_query(spec, get_fastest_style(dialect)), spec, dialect),
        "loan_scores_plain.sql": _format_file(plain_heading, _compile_query(spec, "plain"), spec, dialect),
    }
    user_nodes = load_user_nodes(project_directory, dialect)
    plan = build_plan(spec, settings, describe_portfolio(settings, None), user_nodes, dialect)
    for position, node in enumerate(plan.nodes.values(), start=1):
        files[f"plan/{position:02}_{node.name}.sql"] = _format_node_file(node, spec, dialect)

    for name, text in files.items():
        write_text(output_directory / name, text)
    for path in output_directory.glob("plan/[0-9]*_*.sql"):
        if path.relative_to(output_directory).as_posix() not in files:
            path.unlink()
    return output_directory


def _compile_query(spec: ScoringSpec, style: SqlStyle) -> Sql:
    outputs = select_outputs(spec.settings, None, None)
    return compile_scoring(spec, to_identifier(LOANS), outputs, build_column_catalog(spec), style).sql


def _format_node_file(node: Node, spec: ScoringSpec, dialect: str) -> str:
    if node.node_type == "history":
        heading = f"{node.description}: each run adds its dates."
        return _format_file(heading, f"SELECT * FROM {node.dependencies[0]}", spec, dialect)
    heading = f"{node.description}."
    if node.node_type == "audit":
        heading = f"An audit, which returns the offending rows. {heading}"
    return _format_file(heading, node.query or "", spec, dialect)


def _format_file(heading: str, query: Sql | str, spec: ScoringSpec, dialect: str) -> str:
    text = query if isinstance(query, str) else query.to_text(dialect, pretty=True)
    return f"-- {heading}\n-- Compiled by creditsql from model {spec.fingerprint}.\n{text}\n"
