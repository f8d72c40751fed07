"""A stress test: the portfolio scored as it is, and with some of its values changed. Nothing is published."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

import pandas as pd

from creditsql.backends.engine import Engine
from creditsql.compiler.outputs import (
    SelectedColumn,
    list_headline_amounts,
    list_output_names,
    select_id,
    select_violation_columns,
)
from creditsql.compiler.scoring_query import compile_scoring, get_fastest_style
from creditsql.compiler.staging import build_portfolio_catalog
from creditsql.config.audits import Severity
from creditsql.datasets.portfolio import build_empty_portfolio_error, describe_open_portfolio, stage_portfolio
from creditsql.datasets.project_sources import ProjectSources
from creditsql.diagnostics import log
from creditsql.errors import ProjectError, suggest_closest
from creditsql.features.catalog import ColumnCatalog
from creditsql.features.scope import ColumnScope
from creditsql.models.scoring_spec import ScoringConfig, ScoringSpec, resolve_scoring_spec
from creditsql.readers.source import TypedRelation
from creditsql.schema.data_type import DataType
from creditsql.schema.names import HIDDEN_PREFIX, find_name, normalize_name
from creditsql.scoring.error_context import annotate_setting_errors
from creditsql.scoring.scorer import check_ranges, to_data_frame
from creditsql.scoring.summary import list_figure_names
from creditsql.scoring.unique_ids import UNIQUE_IDS, check_unique_ids
from creditsql.scoring.unit_checks import check_units
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_identifier
from creditsql.sqlgen.templates import render_sql

_OVERRIDABLE_OUTPUTS = ("pd", "lgd")
_GROUP_COLUMN = f"{HIDDEN_PREFIX}group"


def run_stress_test(
    sources: ProjectSources, spec: ScoringSpec, changes: Mapping[str, str], by: str | None, as_of: date | None
) -> pd.DataFrame:
    """Return the base and the stressed value of each total.

    Args:
        sources: The project's portfolio.
        spec: The model.
        changes: New SQL for input columns, `pd` or `lgd`. Each expression reads the unchanged loan.
        by: A column by which to group the totals.
        as_of: The portfolio's date. Defaults to the latest.

    Raises:
        ProjectError: If `changes` is empty, or names a column on which no output depends.
        DataError: If the portfolio has no loans, a repeated id or a column in other units than in training, or if a
            value is out of range before or after the changes.
    """
    if not changes:
        raise ProjectError('Name at least one change, such as --set "annual_income = annual_income * 0.9".')
    source = sources.open_role("portfolio")
    options = describe_open_portfolio(sources.settings, source, as_of)
    overrides = {match: str(text) for name, text in changes.items() if (match := find_name(name, _OVERRIDABLE_OUTPUTS))}
    if "lgd" in overrides and not spec.settings.lgd:
        raise ProjectError("There is no LGD to change: the project has no [lgd].")
    if "pd" in overrides:  # a changed PD has no score on the scorecard, so a cut-off on the score cannot apply
        spec = resolve_scoring_spec(spec, ScoringConfig(strategy=spec.settings.strategy.replace(cutoff=None)))

    columns = build_portfolio_catalog(spec, options)
    scored_inputs = compile_scoring(spec, to_identifier("staged"), _select_outputs(spec), columns, "plain").inputs
    input_changes = {}
    for name, text in changes.items():
        if not find_name(name, overrides):
            input_changes[_resolve_input(name, scored_inputs, columns)] = str(text)
    inputs = _collect_inputs(columns, input_changes, overrides, by) | scored_inputs

    with annotate_setting_errors(spec, lambda: source, options.where):
        loans, as_of_date = stage_portfolio(source, spec, options, inputs, as_of)
        accepted = sources.settings.data.accept_changes
        check_units(sources.engine, spec, TypedRelation(loans, inputs), source.label, accepted=accepted)
        portfolio = _StagedPortfolio(sources.engine, spec, loans, columns, list(inputs), by)
        portfolio.check_ids(source.label, sources.settings.audits.get_severity(UNIQUE_IDS, "block"))
        base = portfolio.with_input_changes({}).compute_totals()
    if base.empty:
        raise build_empty_portfolio_error(source, as_of)
    log.info(f"Stressed {base['loans'].sum():,} loans as of {as_of_date}")
    stressed = portfolio.with_input_changes(input_changes).with_overrides(overrides).compute_totals()
    table = _compare_totals(base, stressed)
    return table if by else table.drop(columns="value")


@dataclass(frozen=True)
class _StagedPortfolio:
    engine: Engine
    spec: ScoringSpec
    loans: Sql
    columns: ColumnCatalog
    input_names: list[str]
    group_by: str | None

    def check_ids(self, label: str, severity: Severity) -> None:
        if self.spec.settings.data.id:
            id_output = select_id(self.spec.settings)
            check_unique_ids(self.engine, self._compile_scores([id_output]), [id_output.name], label, severity)

    def with_input_changes(self, changes: Mapping[str, str]) -> _StagedPortfolio:
        """Each loan stays in the group that it was in before the changes."""
        scope = ColumnScope(self.columns)
        values = {}
        for name in self.input_names:
            values[name] = scope.bind_expression(changes[name]).sql if name in changes else scope.bind_raw_input(name)
        if self.group_by:
            values[_GROUP_COLUMN] = scope.bind_raw(self.group_by)
        columns = [(value, quote_identifier(name)) for name, value in values.items()]
        query = render_sql("analysis/stressed_loans.sql", scope=scope, source=self.loans, columns=columns)
        return replace(self, loans=self.engine.create_view(query))

    def with_overrides(self, overrides: Mapping[str, str]) -> _StagedPortfolio:
        """Score PD and LGD, so that the overrides can read them. All other outputs then follow from the overrides."""
        if not overrides:
            return self
        outputs = [SelectedColumn(HIDDEN_PREFIX + name, "measure", name) for name in _OVERRIDABLE_OUTPUTS]
        check_ranges(self.engine, self.spec, self.loans, outputs, self.columns)
        outputs += [SelectedColumn(name, "input", name) for name in (*self.input_names, *self._group_columns)]
        scores = self.engine.stage_query(self._compile_scores(outputs))
        clamped = {name: _clamp_override(self.columns, text) for name, text in overrides.items()}
        config = ScoringConfig(pd_override=clamped.get("pd"), lgd_override=clamped.get("lgd"))
        return replace(self, loans=scores, spec=resolve_scoring_spec(self.spec, config))

    def compute_totals(self) -> pd.DataFrame:
        outputs = _select_outputs(self.spec)
        groups = [SelectedColumn(name, "column", name) for name in self._group_columns]
        # Staged, because DuckDB's optimizer can take minutes on an aggregate directly over the finance CTEs.
        scores = self.engine.stage_query(self._compile_scores([*outputs, *groups, *select_violation_columns()]))
        query = render_sql(
            "analysis/stress_totals.sql",
            scores=scores,
            settings=self.spec.settings,
            amounts=list_headline_amounts(self.spec.settings),
            figures=list_figure_names(self.spec.settings, outputs),
            is_grouped=bool(self.group_by),
        )
        totals = to_data_frame(self.engine.fetch_arrow(query))
        if totals.pop("invalid_loans").any():
            check_ranges(self.engine, self.spec, self.loans, outputs, self.columns)
        return totals

    @property
    def _group_columns(self) -> list[str]:
        return [_GROUP_COLUMN] if self.group_by else []

    def _compile_scores(self, outputs: list[SelectedColumn]) -> Sql:
        return compile_scoring(self.spec, self.loans, outputs, self.columns, get_fastest_style(self.engine.dialect)).sql


def _select_outputs(spec: ScoringSpec) -> list[SelectedColumn]:
    names = ("pd", "lgd", *list_headline_amounts(spec.settings), "stage", "decision", "closed", "in_default")
    output_names = list_output_names(spec.settings)
    return [SelectedColumn(name, "measure", name) for name in names if name in output_names]


def _resolve_input(name: str, scored_inputs: Mapping[str, DataType | None], columns: ColumnCatalog) -> str:
    """A change to a column that no output reads would look like a portfolio that is insensitive to it."""
    if match := find_name(name, scored_inputs):
        return match
    if derived := find_name(name, columns.settings.columns):
        references = ", ".join(columns.list_referenced([columns.settings.columns[derived]]))
        raise ProjectError(f"{name!r} is computed in [columns]. Change what it is computed from: {references}.")
    hint = suggest_closest(name, scored_inputs) or f" They read: {', '.join([*scored_inputs, *_OVERRIDABLE_OUTPUTS])}."
    raise ProjectError(f"No figure depends on {name!r}, so changing it would show nothing.{hint}")


def _collect_inputs(
    columns: ColumnCatalog, input_changes: Mapping[str, str], overrides: Mapping[str, str], by: str | None
) -> dict[str, DataType | None]:
    """Return the input columns that the changes, the grouping and the id read."""
    scope = ColumnScope(columns)
    for text in input_changes.values():
        scope.bind_expression(text)
    for text in overrides.values():
        scope.bind_expression(text, _OVERRIDABLE_OUTPUTS)
    for name in filter(None, [by, columns.settings.data.id]):
        scope.bind_raw(name)
    return scope.inputs


def _clamp_override(columns: ColumnCatalog, text: str) -> str:
    """Return `text` limited to [0, 1], reading the scored PD and LGD. NULL stays NULL."""
    scored_names = {name: HIDDEN_PREFIX + name for name in _OVERRIDABLE_OUTPUTS}

    def rename_column(name: str) -> Sql:
        return quote_identifier(scored_names.get(normalize_name(name), name))

    value = columns.parse_expression(text).substitute_columns(rename_column, {}).to_text()
    return f"CASE WHEN ({value}) > 1 THEN 1 WHEN ({value}) < 0 THEN 0 ELSE {value} END"


def _compare_totals(base: pd.DataFrame, stressed: pd.DataFrame) -> pd.DataFrame:
    def unpivot_totals(totals: pd.DataFrame, name: str) -> pd.DataFrame:
        return totals.sort_values("value").melt("value", var_name="measure", value_name=name).astype({name: float})

    zero_counts = [name for name in base.filter(regex="^missing_") if not (base[name].any() or stressed[name].any())]
    base, stressed = base.drop(columns=zero_counts), stressed.drop(columns=zero_counts)
    table = unpivot_totals(base, "base").assign(stressed=unpivot_totals(stressed, "stressed")["stressed"])
    table = table.sort_values("value", kind="stable", ignore_index=True)
    table["change"] = table["stressed"] - table["base"]
    table["relative_change"] = table["change"] / table["base"].where(table["base"] != 0)
    return table
