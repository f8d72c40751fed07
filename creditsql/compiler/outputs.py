"""Selects the columns of a scoring query's result, and resolves what they depend on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from creditsql.compiler.loan_columns import collect_dependencies, list_loan_columns
from creditsql.compiler.range_checks import VIOLATION_COLUMNS, RangeCheck, list_range_checks
from creditsql.config.model_settings import ModelSettings
from creditsql.errors import ProjectError, suggest_closest
from creditsql.schema.names import find_name
from creditsql.schema.output_column import find_transitive_dependencies


@dataclass(frozen=True)
class SelectedColumn:
    """One column of the result.

    Attributes:
        name: Its name in the result.
        origin: "measure" if the scoring query computes it; "column" if it is an input or an entry of `[columns]`;
            "input" if it is an input, even where `[columns]` has the same name; or "row_number".
        source_name: Its name at that origin.
    """

    name: str
    origin: Literal["measure", "column", "input", "row_number"]
    source_name: str


def list_output_names(settings: ModelSettings) -> list[str]:
    """Return the names of the computed columns that scoring publishes, in order."""
    return [column.name for column in list_loan_columns(settings) if column.is_published]


def list_headline_amounts(settings: ModelSettings) -> list[str]:
    """Return the names of the additive amounts that summarise a portfolio, without those that are always NULL."""
    null_columns = set()
    if not settings.ead:
        null_columns.add("ead")
    if not (settings.lgd and settings.ead):
        null_columns.add("el")
    names = [column.name for column in list_loan_columns(settings) if column.is_headline]
    return [name for name in names if name not in null_columns]


def select_id(settings: ModelSettings) -> SelectedColumn:
    """Return the loan id, or the row number if the project names no id."""
    if settings.data.id:
        return _select_passthrough_columns([settings.data.id], settings)[0]
    return SelectedColumn("loan_id", "row_number", "loan_id")


def select_segments(settings: ModelSettings) -> list[SelectedColumn]:
    names = [name for name in settings.data.segments if not find_name(name, [settings.data.id or ""])]
    return _select_passthrough_columns(names, settings)


def select_outputs(
    settings: ModelSettings, requested: Sequence[str] | None, inputs: Sequence[str] | None
) -> list[SelectedColumn]:
    """Return the columns of the result.

    Args:
        settings: The model's settings.
        requested: The names that the user asked for, or None for the standard columns.
        inputs: The columns of the source. If None, any requested name that is not an output is taken to be an input.

    Raises:
        ProjectError: If `requested` is empty or a string, or names an unknown column.
    """
    standard = [select_id(settings), *select_segments(settings)]
    if inputs is not None and requested is None:  # an applicant may have no id or segment
        available = [*inputs, *settings.columns]
        standard = [
            column for column in standard if column.origin != "column" or find_name(column.source_name, available)
        ]
    standard += [SelectedColumn(name, "measure", name) for name in list_output_names(settings)]
    if requested is None:
        return standard
    if isinstance(requested, str) or not requested:
        raise ProjectError("`columns` must be a list of one or more names.")

    if inputs is None:
        inputs = [*(name.removeprefix("input_") for name in requested), *requested]
    passthrough_columns = _select_passthrough_columns([*settings.columns, *inputs], settings)
    candidates = {column.name: column for column in (*passthrough_columns, *standard)}
    selected = {}
    for name in requested:
        match = find_name(name, reversed(candidates))
        if match is None:
            standard_names = ", ".join(column.name for column in standard)
            hint = suggest_closest(name, candidates) or f" The outputs are: {standard_names}."
            raise ProjectError(f"{name!r} is neither an output nor a column of the input.{hint}")
        selected[match] = candidates[match]
    return list(selected.values())


def resolve_dependencies(outputs: Iterable[SelectedColumn], settings: ModelSettings) -> set[str]:
    """Return the names of the columns, intermediate results and finance inputs that `outputs` require."""
    names = [output.source_name for output in outputs if output.origin == "measure"]
    return find_transitive_dependencies(names, collect_dependencies(settings))


def list_output_checks(settings: ModelSettings, outputs: Iterable[SelectedColumn]) -> list[RangeCheck]:
    """Return the range checks on the user-supplied values that `outputs` depend on."""
    return list_range_checks(settings, resolve_dependencies(outputs, settings))


def select_violation_columns(prefix: str = "") -> list[SelectedColumn]:
    """Return the index and the value of the first failed range check, with `prefix` before their names."""
    return [SelectedColumn(prefix + column.name, "measure", column.name) for column in VIOLATION_COLUMNS]


def _select_passthrough_columns(names: Sequence[str], settings: ModelSettings) -> list[SelectedColumn]:
    """A column of the user's gets the prefix `input_` if an output has its name."""
    if not names:
        return []
    reserved_names = [*list_output_names(settings), "as_of"]
    if not settings.data.id:
        reserved_names.append("loan_id")
    selected = []
    for name in names:
        output_name = f"input_{name}" if find_name(name, reserved_names) else name
        selected.append(SelectedColumn(output_name, "column", name))
    return selected
