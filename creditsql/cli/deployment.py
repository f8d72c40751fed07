"""The commands `export` and `verify`, which deploy the model and check the deployed SQL."""

from pathlib import Path
from typing import Annotated

import typer

from creditsql.cli.app import app, load_project
from creditsql.cli.printing import print_line

DialectOption = Annotated[str | None, typer.Option(metavar="NAME", help="The SQL dialect. By default, the engine's.")]

export_app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Write the plan as a project for another tool."
)
app.add_typer(export_app, name="export")


@export_app.command("dbt")
def export_dbt_project(
    context: typer.Context,
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A new directory, or a dbt project. By default, dbt/.")
    ] = None,
    dialect: DialectOption = None,
) -> None:
    """Write a dbt project: sources, models, an incremental history and tests."""
    output_directory = load_project(context).export_dbt(directory, dialect=dialect)
    print_line(f"Wrote {output_directory}. Run `dbt build` there.")


@app.command("verify")
def verify_sql(
    context: typer.Context,
    sql: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The deployed SQL. By default, the output of `compile`.")
    ] = None,
    dialect: DialectOption = None,
) -> None:
    """Verify that the SQL matches the model on generated test loans."""
    project = load_project(context)
    result = project.verify(sql, dialect=dialect)
    script_path = project.directory / result.script
    if result.status == "not run":
        print_line(f"Nothing is proven yet. Run {script_path} on {result.dialect}: it passes if it returns no rows.")
        return
    print_line(f"Model {result.model} is verified on {result.dialect}: no mismatch.")
    lines_by_heading = {
        "Checked": [query.sql for query in result.checked],
        "Proven": result.proven,
        "Not proven": result.not_proven,
        "Evidence": [project.target / "verify.json"],
        "Script": [script_path],
    }
    for heading, lines in lines_by_heading.items():
        for index, line in enumerate(lines):
            label = heading if index == 0 else ""
            print_line(f"  {label:<12}{line}")
