"""The `creditsql` Typer application, and the options that all commands share."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from creditsql.cli.progress import ProgressHandler
from creditsql.diagnostics import log

if TYPE_CHECKING:
    from creditsql.project import Project

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

AsOfOption = Annotated[str | None, typer.Option(metavar="DATE", help="The as-of date, such as 2024-01-31.")]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"creditsql {version('creditsql')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def apply_global_options(
    context: typer.Context,
    project_directory: Annotated[Path, typer.Option("-C", metavar="DIR", help="The project directory.")] = Path(),
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Show warnings, but no progress.")] = False,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Fit PD, LGD and EAD in Python, and score the loan portfolio in SQL."""
    context.obj = project_directory
    handler = ProgressHandler()
    log.addHandler(handler)
    log.setLevel(logging.WARNING if quiet else logging.DEBUG)
    context.call_on_close(handler.detach)


def get_project_directory(context: typer.Context) -> Path:
    """Return the value of `-C`."""
    return Path(context.obj)


def load_project(context: typer.Context) -> Project:
    """Load the project in the directory that `-C` names."""
    from creditsql.project import Project

    return Project(get_project_directory(context))
