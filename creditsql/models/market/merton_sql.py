"""Merton's model, solved by a fixed number of Newton iterations: `sql/models/merton.sql`."""

from typing import NamedTuple

from creditsql.config.model_settings import ModelSettings
from creditsql.sqlgen.cte_builder import CteBuilder
from creditsql.sqlgen.nodes import Sql, to_identifier
from creditsql.sqlgen.templates import FormulaLibrary

# Seven iterations converge for equity from 0.00001 to 10,000 times the debt, and a risk from 0.01 to 15.
_EQUITY_VOLATILITY_ITERATIONS = 7
_ASSET_VOLATILITY_ITERATIONS = 8

_formulas = FormulaLibrary("models/merton.sql")
_normal = FormulaLibrary("macros/normal.sql")


class _NewtonColumns(NamedTuple):
    """The column names of one iteration."""

    d1: Sql
    d2: Sql
    n1: Sql  # N(d1)
    n2: Sql  # N(d2)
    risk: Sql  # of the assets
    density_ratio: Sql
    assets: Sql  # ln(assets / the present value of the debt)


def add_merton_ctes(query: CteBuilder, settings: ModelSettings) -> None:
    merton, horizon = settings.pd.merton, settings.pd.horizon
    assert merton is not None  # `PdSettings` validates both
    assert isinstance(horizon, int)
    years = horizon / 12
    volatility = to_identifier("market_equity_volatility" if merton.equity_volatility else "market_asset_volatility")
    drift = to_identifier("market_drift" if merton.drift else "market_rate")

    cte = query.add_cte(
        "merton_inputs",
        "Equity over the debt's present value, and volatility over the horizon. NULL if an input is invalid.",
    )
    cte.add_column("merton_equity", _formulas.equity_ratio(volatility, drift, years))
    cte.add_column("merton_risk", _formulas.horizon_risk(volatility, years))

    if merton.equity_volatility:
        _solve_from_equity_volatility(query)
    else:
        _solve_from_asset_volatility(query)

    query.add_cte("merton_checked").add_column("converged", _formulas.converged())
    cte = query.add_cte("merton_solved")
    cte.add_column("asset_value", _formulas.asset_value())
    cte.add_column("asset_volatility", _formulas.asset_volatility(years))
    cte.add_column("distance_to_default", _formulas.distance_to_default(drift, years))
    query.add_cte("merton_pd").add_column("model_pd", _formulas.model_pd())


def _solve_from_equity_volatility(query: CteBuilder) -> None:
    """Given d2, Merton's two equations yield the assets' risk and value, which leaves one equation in d2."""
    query.add_cte("merton_start").add_column(_name_columns(0).d2, _formulas.initial_d2())
    for index in range(_EQUITY_VOLATILITY_ITERATIONS + 1):
        columns = _name_columns(index)
        query.add_cte(f"merton_debt_{index}").add_column(columns.n2, _normal.normal_cdf(columns.d2))
        cte = query.add_cte(f"merton_risks_{index}")
        cte.add_column(columns.risk, _formulas.implied_risk(columns))
        cte.add_column(columns.d1, _formulas.implied_d1(columns))
        cte.add_column(columns.density_ratio, _formulas.density_ratio(columns))
        query.add_cte(f"merton_delta_{index}").add_column(columns.n1, _normal.normal_cdf(columns.d1))

        cte = query.add_cte(f"merton_iteration_{index}")
        if index < _EQUITY_VOLATILITY_ITERATIONS:
            cte.add_column(_name_columns(index + 1).d2, _formulas.next_d2(columns))
        else:
            cte.add_column("merton_log_assets", _formulas.implied_log_assets(columns))
            cte.add_column("merton_asset_risk", columns.risk)
            cte.add_column("merton_error", _formulas.d2_error(columns, _name_columns(index - 1)))


def _solve_from_asset_volatility(query: CteBuilder) -> None:
    """Only the value of the assets is unknown. It is approached from above, and never overshot by much."""
    query.add_cte("merton_start").add_column(_name_columns(0).assets, _formulas.initial_log_assets())
    for index in range(_ASSET_VOLATILITY_ITERATIONS):
        columns = _name_columns(index)
        cte = query.add_cte(f"merton_distances_{index}")
        cte.add_column(columns.d1, _formulas.d1(columns))
        cte.add_column(columns.d2, _formulas.d2(columns))
        cte = query.add_cte(f"merton_probabilities_{index}")
        cte.add_column(columns.n1, _normal.normal_cdf(columns.d1))
        cte.add_column(columns.n2, _normal.normal_cdf(columns.d2))

        cte = query.add_cte(f"merton_iteration_{index}")
        if index < _ASSET_VOLATILITY_ITERATIONS - 1:
            cte.add_column(_name_columns(index + 1).assets, _formulas.next_log_assets(columns))
        else:
            cte.add_column("merton_log_assets", _formulas.next_log_assets(columns))
            cte.add_column("merton_asset_risk", to_identifier("merton_risk"))
            cte.add_column("merton_error", _formulas.log_assets_error(columns))


def _name_columns(index: int) -> _NewtonColumns:
    return _NewtonColumns(*(to_identifier(f"merton_{name}_{index}") for name in _NewtonColumns._fields))
