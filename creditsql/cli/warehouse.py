"""The commands that publish, query and maintain the warehouse."""

from enum import StrEnum
from typing import Annotated

import typer

from creditsql.cli.app import AsOfOption, app, load_project
from creditsql.cli.printing import FormatOption, OutputFormat, print_json, print_line, print_table
from creditsql.cli.summary import print_summary, serialize_run
from creditsql.errors import AuditError, CreditSQLError, ProjectError


class SummaryFormat(StrEnum):
    """The formats of a result that is not a single table, and so has no CSV form."""

    table = "table"
    json = "json"


SummaryFormatOption = Annotated[SummaryFormat, typer.Option("--format", help="The output format.")]


@app.command("refresh")
def refresh_warehouse(
    context: typer.Context,
    as_of: AsOfOption = None,
    select: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Run this step and its dependents. +NAME adds its dependencies."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan, and change nothing.")] = False,
    output_format: SummaryFormatOption = SummaryFormat.table,
) -> None:
    """Score the portfolio, audit the result, and publish it to the warehouse."""
    selectors = " ".join(select or ()).replace(",", " ").split()
    try:
        run = load_project(context).refresh(as_of, select=selectors, dry_run=dry_run)
    except CreditSQLError as error:
        if output_format is SummaryFormat.json:
            blocked_run = error.run if isinstance(error, AuditError) else None
            record = serialize_run(blocked_run) if blocked_run else {"status": "failed"}
            print_json(record | {"error": str(error)})
        raise
    if output_format is SummaryFormat.json:
        print_json(serialize_run(run))
    else:
        print_summary(run)


@app.command("query", context_settings={"ignore_unknown_options": True})  # SQL may start with a -- comment
def query_warehouse(
    context: typer.Context,
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One SELECT, or - to read it from standard input.")],
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """Query the warehouse."""
    query = typer.get_text_stream("stdin").read() if sql == "-" else sql
    with load_project(context).open_warehouse() as engine:
        engine.check_is_query(query)
        print_table(engine.stream_query(query), output_format)


@app.command("runs")
def list_runs(
    context: typer.Context,
    run_id: Annotated[int | None, typer.Argument(metavar="[RUN]", help="Show the full record of one run.")] = None,
    output_format: FormatOption = OutputFormat.table,
) -> None:
    """List each refresh with its model, inputs, rows, audits and timings."""
    runs_by_id = {run.run: run for run in load_project(context).runs()}
    if run_id is not None:
        if run_id not in runs_by_id:
            raise ProjectError(f"There is no run {run_id}. `creditsql runs` lists them.")
        print_json(serialize_run(runs_by_id[run_id]))
    elif output_format is OutputFormat.json:
        print_json([serialize_run(run) for run in runs_by_id.values()])
    else:
        query_warehouse(context, "SELECT * FROM runs ORDER BY run", output_format)


@app.command("rollback")
def rollback_run(context: typer.Context) -> None:
    """Republish the run before the current one."""
    print_summary(load_project(context).rollback())


@app.command("prune")
def prune_runs(
    context: typer.Context,
    keep: Annotated[int, typer.Option(help="The number of published runs to keep, including the current one.")] = 3,
) -> None:
    """Delete the superseded results of old runs. Every as-of date is kept."""
    print_line(f"Deleted {load_project(context).prune(keep):,} stored results of old runs.")


@app.command("diff")
def diff_models(
    context: typer.Context,
    old: Annotated[str, typer.Argument(metavar="OLD", help="A model file, or a fingerprint from `runs`.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="A model file, or a fingerprint from `runs`.")],
    as_of: AsOfOption = None,
    output_format: SummaryFormatOption = SummaryFormat.table,
) -> None:
    """Show changed bins and points, and their effect on the portfolio."""
    import pyarrow as pa

    frames = load_project(context).diff(old, new, as_of).tables()
    tables = {name: pa.Table.from_pandas(frame, preserve_index=False) for name, frame in frames.items()}
    if output_format is SummaryFormat.json:
        print_json({name: table.to_pylist() for name, table in tables.items()})
        return
    for name, table in tables.items():
        print_line(f"\n{name.capitalize()}")
        if table.num_rows:
            print_table(table, OutputFormat.table)
        elif name == "swaps":
            print_line("No cut-off is set in [strategy], so nothing is approved or declined.")
        else:
            print_line("No change.")
