"""`asset_volatility()`, which a user's SQL model calls to reduce daily share prices to one row for each company."""

from collections.abc import Sequence

from creditsql.errors import ProjectError
from creditsql.sqlgen.expressions import parse_expression
from creditsql.sqlgen.nodes import Sql, quote_identifier, to_identifier, to_table_function
from creditsql.sqlgen.templates import Formula, FormulaLibrary, render_sql

_ITERATIONS = 12

_queries = FormulaLibrary("models/price_history_iteration.sql")


def render_asset_volatility(
    prices: str,
    *,
    dialect: str,
    company: str | Sequence[str],
    day: str,
    equity: str,
    debt: str,
    rate: str | float,
    horizon: int = 12,
    days_a_year: int = 250,
) -> str:
    """Return a query that estimates each company's asset volatility from its daily equity values.

    Args:
        prices: The relation that holds the prices, as `ref()` returns it.
        dialect: The SQL dialect of the result.
        company: The column or columns that identify a company.
        day: The column that holds the trading day.
        equity: SQL for the market value of the equity.
        debt: SQL for the default point.
        rate: SQL for the annual risk-free rate.
        horizon: The months until the debt is due.
        days_a_year: The number of trading days in a year.

    Raises:
        ProjectError: If `horizon` or `days_a_year` is not positive, or an expression is invalid.
    """
    if not (horizon > 0 and days_a_year > 0):
        raise ProjectError("`horizon` and `days_a_year` must be above 0")
    company_columns = [company] if isinstance(company, str) else list(company)
    keys = [to_identifier(f"company_{number}") for number in range(1, len(company_columns) + 1)]
    years = horizon / 12
    query = render_sql(
        "models/price_history.sql",
        source=to_table_function(prices),
        companies=[quote_identifier(name) for name in company_columns],
        keys=keys,
        day=quote_identifier(day),
        equity=_parse_input(equity),
        debt=_parse_input(debt),
        rate=_parse_input(rate),
        years=years,
        iterations=_build_iterations(keys, days_a_year * years),
    )
    return query.to_text(dialect, pretty=True)


def _build_iterations(keys: list[Sql], days_in_horizon: float) -> list[tuple[Sql, Formula]]:
    """Return the name and the query of each CTE. A query lacks its FROM: it reads the previous CTE."""
    ctes = [("iteration_0", _queries.initial_estimates(keys, days_in_horizon))]
    for index in range(1, _ITERATIONS + 1):
        ctes += [
            (f"distances_{index}", _queries.distances(keys)),
            (f"probabilities_{index}", _queries.probabilities()),
            (f"assets_{index}", _queries.assets()),
            (f"returns_{index}", _queries.returns(keys)),
            (f"measured_{index}", _queries.measured_risk(keys, days_in_horizon)),
            (f"iteration_{index}", _queries.next_estimates(keys, is_last=index == _ITERATIONS)),
        ]
    return [(to_identifier(name), query) for name, query in ctes]


def _parse_input(text: str | float) -> Sql:
    return parse_expression(str(text), []).substitute_columns(quote_identifier, {})
