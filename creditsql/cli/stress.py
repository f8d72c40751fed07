"""The command `stress`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from creditsql.cli.app import AsOfOption, app, load_project
from creditsql.cli.printing import FormatOption, OutputFormat, print_data_frame
from creditsql.errors import ProjectError

_SET_HELP = 'Override an input column, pd or lgd: "annual_income = annual_income * 0.9". Repeatable.'


@app.command("stress")
def run_stress_test(
    context: typer.Context,
    assignments: Annotated[list[str], typer.Option("--set", metavar="COLUMN=SQL", help=_SET_HELP)],
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Group the totals by this column.")] = None,
    as_of: AsOfOption = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Compare the portfolio's totals with and without overrides. Nothing is published."""
    overrides = _parse_assignments(assignments)
    print_data_frame(load_project(context).stress(overrides, by=by, as_of=as_of), output_format)


def _parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Parse the values of `--set` into SQL expressions by column name."""
    from creditsql.schema.names import find_name

    overrides: dict[str, str] = {}
    for assignment in assignments:
        target, _, expression = map(str.strip, assignment.partition("="))
        if not (target and expression):
            raise ProjectError(f'--set takes a column, "=" and SQL, as in "pd = pd * 1.5", not {assignment!r}.')
        column = target.strip('"')
        if find_name(column, overrides):
            raise ProjectError(f"--set changes {target} twice. Combine the two changes into one expression.")
        overrides[column] = expression
    return overrides
