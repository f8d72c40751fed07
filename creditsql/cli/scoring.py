"""The commands `demo`, `fit`, `build`, `compile` and `score`."""

from pathlib import Path
from typing import Annotated

import typer

from creditsql.cli.app import AsOfOption, app, get_project_directory, load_project
from creditsql.cli.printing import print_line
from creditsql.cli.summary import print_summary, print_summary_line


@app.command("demo")
def build_demo(
    context: typer.Context,
    destination: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty directory.")],
    loan_count: Annotated[int, typer.Option("--loans", min=1_000, help="The size of the portfolio.")] = 50_000,
) -> None:
    """Write an example project with a synthetic portfolio, and build it."""
    from creditsql.demo.example import write_demo

    context.obj = get_project_directory(context) / destination
    write_demo(get_project_directory(context), loan_count)
    build_project(context)


@app.command("fit")
def fit_models(
    context: typer.Context,
    replace: Annotated[bool, typer.Option("--replace", help="Archive an imported PD, and fit a new one.")] = False,
) -> None:
    """Fit the models, and write model.json."""
    model = load_project(context).fit(replace=replace)
    auc_suffix = f", holdout AUC {model.holdout_auc:.4f}" if model.holdout_auc else ""
    print_line(f"Wrote model.json: model {model.fingerprint}{auc_suffix}")


@app.command("build")
def build_project(context: typer.Context, as_of: AsOfOption = None) -> None:
    """Run fit, refresh and report."""
    project = load_project(context)
    run = project.build(as_of)
    print_summary(run, project.model().holdout_auc)
    print_summary_line("Report", str(project.target / "report.html"))


@app.command("compile")
def compile_sql(
    context: typer.Context, dialect: Annotated[str, typer.Option(help="The SQL dialect.")] = "duckdb"
) -> None:
    """Write the SQL to target/."""
    print_line(f"Wrote {load_project(context).compile(dialect)}")


@app.command("score")
def score_file(
    context: typer.Context,
    loans: Annotated[str, typer.Argument(metavar="INPUT", help="A file or a glob.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv, .csv.gz or .parquet file.")],
    columns: Annotated[str | None, typer.Option(help="Output and input columns, separated by commas.")] = None,
) -> None:
    """Score a file, keeping its row order."""
    column_names = None if columns is None else [name.strip() for name in columns.split(",")]
    summary = load_project(context).write_scores(loans, output, column_names)
    breakdown = f", of which {summary.describe_missing()}" if summary.missing_counts else ""
    print_line(f"Wrote {summary.row_count:,} loans to {output}{breakdown}")
