"""The commands `init` and `buckets`, which analyse a file before there is a model."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from creditsql.cli.app import app, get_project_directory
from creditsql.cli.printing import FormatOption, OutputFormat, print_line, print_table
from creditsql.errors import ProjectError

_DEFAULT_HELP = "A column, or SQL that is true for a defaulted loan."
DataArgument = Annotated[str, typer.Argument(metavar="DATA", help="A file or a glob of historical loans.")]


@app.command("init")
def initialize_project(
    context: typer.Context,
    data: DataArgument,
    default: Annotated[str, typer.Option(metavar="SQL", help=_DEFAULT_HELP)],
    id_column: Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="The loan id.")] = None,
    date_column: Annotated[str | None, typer.Option("--date", metavar="COLUMN", help="The origination date.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite an existing project file.")] = False,
) -> None:
    """Profile a file, and write a commented creditsql.toml."""
    from creditsql.files import write_text
    from creditsql.project import PROJECT_FILE
    from creditsql.training.init_project import generate_project_file

    project_file = get_project_directory(context).expanduser() / PROJECT_FILE
    if project_file.exists() and not force:
        raise ProjectError(f"{project_file} exists. Name another directory with -C, or replace it with --force.")
    data_path = _resolve_data_path(context, data).resolve()
    project_directory = project_file.parent.resolve()
    train_path = data_path
    if data_path.is_relative_to(project_directory.parent):  # nearby data is likely to move with the project
        train_path = Path(os.path.relpath(data_path, project_directory))
    generated = generate_project_file(data_path, train_path.as_posix(), default, id_column, date_column)
    write_text(project_file, generated.text)
    print_line(
        f"Wrote {project_file}: {generated.candidate_count} candidates, {generated.excluded_count} columns left out. "
        "Review it, then build."
    )


@app.command("buckets")
def fit_buckets(
    context: typer.Context,
    data: DataArgument,
    column: Annotated[str, typer.Argument(help="The score column.")],
    bucket_count: Annotated[int, typer.Option("-n", help="The number of buckets.")] = 10,
    by: Annotated[str | None, typer.Option(help="The objective: likelihood (used with --default) or mse.")] = None,
    default: Annotated[str | None, typer.Option(metavar="SQL", help=_DEFAULT_HELP)] = None,
    min_share: Annotated[float, typer.Option(help="The minimum share of loans in a bucket, such as 0.05.")] = 0,
    trend: Annotated[
        str, typer.Option(help="The trend of the default rate: monotone, rising, falling or one_turn.")
    ] = "free",
    fixed: Annotated[str, typer.Option(help="Scores at which a bucket must start, separated by commas.")] = "",
    weight: Annotated[str | None, typer.Option(metavar="SQL", help="The sample weight of each row.")] = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Find the optimal rating map for a score."""
    from creditsql.config.pd import BucketRules
    from creditsql.training.buckets import fit_rating_map

    fixed_starts = [start.strip() for start in fixed.split(",") if start.strip()]
    rules = BucketRules.parse_document(
        {"n": bucket_count, "by": by, "min_share": min_share, "trend": trend, "fixed": fixed_starts}, "Invalid option"
    )
    rating_map = fit_rating_map(_resolve_data_path(context, data), column, default, rules, {"weight": weight})
    print_table(rating_map.table, output_format)
    if rating_map.auc is not None:
        stream = sys.stdout if output_format is OutputFormat.table else sys.stderr  # keep CSV and JSON parseable
        print_line(
            f"AUC {rating_map.auc:.4f} in {bucket_count} buckets, against {rating_map.raw_auc:.4f} for the raw score",
            file=stream,
        )


def _resolve_data_path(context: typer.Context, data: str) -> Path:
    """Resolve `data` against the working directory, or if it is not there against the project directory."""
    path = Path(data).expanduser()
    path_in_project = get_project_directory(context).expanduser() / path
    return path_in_project if path_in_project.exists() and not path.exists() else path
