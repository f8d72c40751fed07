"""Stages the portfolio at one as-of date, for the workflows that publish nothing."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import date

from creditsql.backends.engine import Engine
from creditsql.compiler.staging import AS_OF, PortfolioOptions, compile_staging, filter_dates
from creditsql.config.settings import Settings
from creditsql.errors import DataError, ProjectError
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.readers.source import Source
from creditsql.schema.data_type import DataType
from creditsql.scoring.read_schema import build_read_schema
from creditsql.sqlgen.nodes import Sql, to_identifier


def describe_portfolio(settings: Settings, as_of: date | None) -> PortfolioOptions:
    """Return the portfolio's filter and date. `as_of` applies only if it has no `snapshot` column.

    Raises:
        ProjectError: If the settings need an `id` and have none.
    """
    data = settings.data
    if data.snapshot and not data.id:
        raise ProjectError("`snapshot` needs `id` in [data], so that a loan can be followed from date to date.")
    if data.engine and not data.id:
        raise ProjectError("`engine` needs `id` in [data]: a table's rows have no order by which to number them.")
    return PortfolioOptions(None, data.portfolio_where, None if data.snapshot else as_of, data.portfolio is None)


def describe_open_portfolio(settings: Settings, source: Source, as_of: date | None) -> PortfolioOptions:
    """Return `describe_portfolio` with the columns of `source`. `as_of` defaults to today."""
    return replace(describe_portfolio(settings, as_of or date.today()), names=source.names)


def stage_portfolio(
    source: Source,
    spec: ScoringSpec,
    portfolio: PortfolioOptions,
    inputs: Mapping[str, DataType | None],
    as_of: date | None,
) -> tuple[Sql, date | None]:
    """Stage the loans of one date, exactly as a refresh does.

    Args:
        source: The portfolio.
        spec: Gives the types and the as-of column.
        portfolio: Its filter and default date.
        inputs: The columns to pass through.
        as_of: The date. Defaults to the latest.

    Returns:
        The loans, and their date, which is None if the portfolio is empty.
    """
    staging_inputs = compile_staging(spec, portfolio, to_identifier("loans"), inputs).inputs
    typed = source.read_typed(build_read_schema(spec, staging_inputs, where=portfolio.where))
    staged = source.engine.create_view(compile_staging(spec, portfolio, typed.relation, inputs).sql)
    return filter_one_date(source.engine, staged, as_of)


def filter_one_date(engine: Engine, loans: Sql, as_of: date | None = None) -> tuple[Sql, date | None]:
    """Return the rows of `loans` whose `AS_OF` column is `as_of`, by default the latest, and that date."""
    if as_of is None:
        ((as_of,),) = engine.run_query(f"SELECT MAX({AS_OF}) FROM {loans.to_text(engine.dialect)}")
    return filter_dates(loans, [as_of] if as_of else []), as_of


def build_empty_portfolio_error(source: Source, as_of: date | None) -> DataError:
    return DataError(f"{source.label} has no loans at {as_of}." if as_of else f"{source.label} has no loans.")
