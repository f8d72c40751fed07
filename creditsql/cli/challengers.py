"""The commands `import` and `compare`, for models other than the project's fit."""

from pathlib import Path
from typing import Annotated

import typer

from creditsql.cli.app import app, load_project
from creditsql.cli.printing import FormatOption, OutputFormat, print_data_frame, print_line

# With these columns, the table would not fit a terminal.
_COLUMNS_OMITTED_FROM_TABLE = ["auc_low", "auc_high", "log_loss", "description"]


@app.command("import")
def import_scorecard(
    context: typer.Context,
    table: Annotated[Path, typer.Argument(metavar="FILE", help="A points table in CSV or Excel.")],
    sheet: Annotated[str | None, typer.Option(help="The sheet of the workbook.")] = None,
    calibrate: Annotated[bool, typer.Option("--calibrate", help="Calibrate the PD on the training data.")] = False,
) -> None:
    """Import an existing scorecard as the project's model."""
    model = load_project(context).import_card(table, sheet=sheet, calibrate=calibrate)
    print_line(f"Wrote model.json: model {model.fingerprint}, {model.spec.pd_description}")


@app.command("compare")
def compare_models(
    context: typer.Context,
    methods: Annotated[
        list[str] | None,
        typer.Argument(help="Methods or model files. By default: scorecard, logistic, forest and boosting."),
    ] = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Compare challengers with the project's model on one holdout."""
    metrics = load_project(context).compare(methods or ())
    if output_format is OutputFormat.table:
        metrics = metrics.drop(columns=_COLUMNS_OMITTED_FROM_TABLE).dropna(axis="columns", how="all").round(4)
    print_data_frame(metrics, output_format)
