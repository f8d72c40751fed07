"""Stages the portfolio for scoring, with each loan's as-of date and outcome: `sql/staging/`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from creditsql.compiler.scoring_query import build_column_catalog
from creditsql.features.catalog import ColumnCatalog
from creditsql.features.scope import ColumnScope
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.schema.data_type import DataType
from creditsql.schema.names import HIDDEN_PREFIX, find_name
from creditsql.sqlgen.nodes import Sql, quote_identifier
from creditsql.sqlgen.templates import render_sql

AS_OF = f"{HIDDEN_PREFIX}as_of"
OUTCOME = f"{HIDDEN_PREFIX}outcome"


@dataclass(frozen=True)
class PortfolioOptions:
    """What the project file and the command specify about the portfolio, beyond what the model records.

    Attributes:
        names: Its columns, if they are known.
        where: A SQL filter on its rows.
        as_of: Its as-of date. Without this or a snapshot column, the date on which the SQL runs.
        is_training_data: Whether the portfolio is the training data.
    """

    names: Sequence[str] | None
    where: str | None = None
    as_of: date | None = None
    is_training_data: bool = False


@dataclass(frozen=True)
class StagingQuery:
    sql: Sql
    inputs: dict[str, DataType | None]  # the columns that it reads from the portfolio


def build_portfolio_catalog(spec: ScoringSpec, portfolio: PortfolioOptions) -> ColumnCatalog:
    """Return the columns of the model and of the portfolio, with the snapshot column typed as a date."""
    catalog = build_column_catalog(spec, portfolio.names or ())
    snapshot = spec.settings.data.snapshot
    if snapshot is None or find_name(snapshot, spec.settings.columns):
        return catalog
    return replace(catalog, types={**catalog.types, find_name(snapshot, catalog.types) or snapshot: "date"})


def has_outcomes(spec: ScoringSpec, portfolio: PortfolioOptions) -> bool:
    """Return whether each row holds the loan's outcome. In a live portfolio, an open loan has none yet."""
    pd_settings = spec.settings.pd
    if pd_settings.default is None or spec.settings.is_live_portfolio:
        return False
    if portfolio.names is None:
        return portfolio.is_training_data
    expressions = [text for text in (pd_settings.default, pd_settings.observed) if text]
    required_columns = build_portfolio_catalog(spec, portfolio).list_referenced(expressions)
    available_columns = [*portfolio.names, *spec.settings.columns]
    return all(find_name(name, available_columns) for name in required_columns)


def compile_staging(
    spec: ScoringSpec, portfolio: PortfolioOptions, source: Sql, passthrough_columns: Mapping[str, DataType | None]
) -> StagingQuery:
    """Compile the query that filters `source` and adds the columns `AS_OF` and `OUTCOME`.

    Args:
        spec: The model and its settings.
        portfolio: The filter and the as-of date.
        source: The table or query that holds the portfolio.
        passthrough_columns: The inputs that scoring reads, with their types. They are selected unchanged.
    """
    settings = spec.settings
    scope = ColumnScope(build_portfolio_catalog(spec, portfolio))
    with_outcomes = has_outcomes(spec, portfolio)
    query = render_sql(
        "staging/staged_loans.sql",
        scope=scope,
        source=source,
        passthrough_columns=[(scope.bind_raw_input(name), quote_identifier(name)) for name in passthrough_columns],
        snapshot=scope.bind_value(settings.data.snapshot) if settings.data.snapshot else None,
        as_of=portfolio.as_of,
        where=scope.bind_optional(portfolio.where),
        default=scope.bind_optional(settings.pd.default if with_outcomes else None),
        observed=scope.bind_optional(settings.pd.observed if with_outcomes else None),
    )
    inputs = {name: data_type or passthrough_columns.get(name) for name, data_type in scope.inputs.items()}
    return StagingQuery(query, inputs)


def filter_dates(staged: Sql, dates: Iterable[date]) -> Sql:
    """Return the rows of a staging query whose as-of date is one of `dates`."""
    return render_sql("staging/filter_dates.sql", source=staged, dates=sorted(dates))
