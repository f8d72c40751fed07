"""A constant hazard rate, from the spread of a credit default swap (CDS) or a bond price: `sql/models/cds.sql`."""

from typing import NamedTuple

from creditsql.config.model_settings import ModelSettings
from creditsql.sqlgen.cte_builder import CteBuilder
from creditsql.sqlgen.nodes import Sql, to_identifier
from creditsql.sqlgen.templates import FormulaLibrary

_SECANT_ITERATIONS = 16
_INITIAL_HAZARDS = (0.0, 1e-4)

_formulas = FormulaLibrary("models/cds.sql")


class _SecantColumns(NamedTuple):
    """The column names of one iteration."""

    hazard: Sql
    rate: Sql  # the risk-free rate plus the hazard
    residual: Sql  # the bond's value at that hazard, less its price


def add_cds_ctes(query: CteBuilder, settings: ModelSettings) -> None:
    cds, horizon = settings.pd.cds, settings.pd.horizon
    assert cds is not None  # `PdSettings` validates both
    assert isinstance(horizon, int)
    if cds.spread:
        query.add_cte("swap_hazard").add_column("hazard", _formulas.swap_hazard())
        query.add_cte("swap_checked").add_column("converged", _formulas.swap_converged())
    else:
        _solve_bond_hazard(query, float(cds.coupons_a_year))
    query.add_cte("survival").add_column("model_pd", _formulas.model_pd(horizon / 12))


def _solve_bond_hazard(query: CteBuilder, coupons_per_year: float) -> None:
    """A bond's value falls as the hazard rises. The secant method ascends from 0 to the first hazard that fits."""
    query.add_cte("bond_coupons").add_column("bond_span", _formulas.coupon_span(coupons_per_year))
    cte = query.add_cte("bond_start", "The price with accrued interest, and the initial hazard.")
    cte.add_column("bond_price", _formulas.dirty_price())
    cte.add_column("bond_years", _formulas.years_to_maturity())
    cte.add_column(_name_columns(0).hazard, _INITIAL_HAZARDS[0])

    for index in range(_SECANT_ITERATIONS + 1):
        columns = _name_columns(index)
        query.add_cte(f"bond_discount_{index}").add_column(columns.rate, _formulas.risky_rate(columns))
        query.add_cte(f"bond_value_{index}").add_column(columns.residual, _formulas.residual(columns, coupons_per_year))

        cte = query.add_cte(f"bond_iteration_{index}")
        next_hazard = _name_columns(index + 1).hazard
        if index == 0:
            cte.add_column(next_hazard, _INITIAL_HAZARDS[1])
        elif index < _SECANT_ITERATIONS:
            cte.add_column(next_hazard, _formulas.next_hazard(columns, _name_columns(index - 1)))
        else:
            cte.add_column("converged", _formulas.bond_converged(columns))
    query.add_cte("bond_hazard").add_column("hazard", _formulas.bond_hazard(_name_columns(_SECANT_ITERATIONS)))


def _name_columns(index: int) -> _SecantColumns:
    return _SecantColumns(*(to_identifier(f"bond_{name}_{index}") for name in _SecantColumns._fields))
