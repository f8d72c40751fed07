"""The command `report`."""

from typing import Annotated

import typer

from creditsql.cli.app import app, load_project
from creditsql.cli.printing import print_line


@app.command("report")
def write_report(
    context: typer.Context,
    refits: Annotated[bool, typer.Option(help="Refit PD for cross-validation and the walk-forward test.")] = True,
) -> None:
    """Write target/report.html, and its tables as target/report.xlsx."""
    report_path = load_project(context).report(refits=refits)
    print_line(f"Wrote {report_path} and {report_path.with_suffix('.xlsx').name}")
