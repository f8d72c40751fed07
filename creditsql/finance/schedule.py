"""Discounted sums over a loan's remaining payment periods, for ECL and pricing: `sql/finance/schedule.sql`.

While the hazard is constant, each sum is a geometric series. A loan therefore needs one term for each interval of the
default curve, and no row for each month. A sum takes three CTEs: its window and rates, its terms, and their total.
"""

from dataclasses import dataclass
from typing import NamedTuple

from creditsql.finance.context import FinanceContext
from creditsql.models.default_curve import HazardInterval, build_hazard_intervals
from creditsql.sqlgen.cte_builder import ColumnValue, Cte, CteBuilder
from creditsql.sqlgen.nodes import Sql, to_identifier
from creditsql.sqlgen.templates import Formula, FormulaLibrary

_formulas = FormulaLibrary("finance/schedule.sql")
_values = FormulaLibrary("macros/values.sql")


@dataclass(frozen=True)
class MonthWindow:
    """The months from `first_month` to `last_month` (or to maturity), counted from today."""

    name: str
    first_month: int = 0
    last_month: int | None = None

    @property
    def curve(self) -> Sql:
        """The column that holds the default curve's cumulative hazard over the window."""
        return to_identifier(f"{self.name}_curve")


LIFE_WINDOW = MonthWindow("life")


class RateColumns(NamedTuple):
    """The columns that hold a loan's interest rate and a discount rate. Both are logarithmic rates per period."""

    growth: Sql
    discount: Sql
    half_discount: Sql
    discount_tanh: Sql
    payoff: Sql  # 1 - EXP(-growth x periods)

    @classmethod
    def from_prefix(cls, prefix: str) -> RateColumns:
        return cls(*(to_identifier(f"{prefix}_{name}") for name in cls._fields))


@dataclass(frozen=True)
class DiscountedSum:
    """A present value per unit of current exposure, given that the loan survives until `window` starts.

    Attributes:
        name: The prefix of its columns.
        window: The months that it covers.
        rates: The interest rate and the discount rate.
        scale: The column that scales the default curve to the loan's hazard.
        is_at_contract_rate: Whether the two rates are equal, which allows a shorter formula.
        sums_defaults: If true, it sums the balance that defaults in each period. If false, it sums the balance that
            is performing at the start of each period.
        allows_negative_discount: Whether the discount rate can be below 0, which needs a slower formula.
    """

    name: str
    window: MonthWindow
    rates: RateColumns
    scale: Sql
    is_at_contract_rate: bool = False
    sums_defaults: bool = True
    allows_negative_discount: bool = False

    @property
    def repaid(self) -> Sql:
        return to_identifier(f"{self.name}_repaid")


class _WindowInterval(NamedTuple):
    """The columns for the intersection of a window with one interval of the default curve."""

    interval: HazardInterval
    start: Sql  # in periods from today
    periods: Sql
    curve_before: Sql  # the curve's cumulative hazard from the start of the window to the start of the interval


class _SeriesTerm(NamedTuple):
    """One interval's term of a `DiscountedSum`."""

    span: _WindowInterval
    half_hazard: Formula  # half of the loan's hazard per period
    bullet: Sql  # the column that holds the term's value for a bullet loan


class PaymentSchedule:
    """Builds the columns of discounted sums for one query.

    Args:
        curve: The default curve.
        payment_months: The months between payments.
        repayment: The repayment type, or None if the column `repayment` holds it.
    """

    def __init__(self, curve: list[HazardInterval], payment_months: int, repayment: str | None) -> None:
        self._curve = curve
        self._payment_months = payment_months
        self._repayment = repayment
        self._may_amortise = repayment not in ("bullet", "revolving")

    @classmethod
    def from_context(cls, context: FinanceContext) -> PaymentSchedule:
        return cls(context.curve, context.loan.payment_months, context.repayment)

    def build_monthly_rate(self, annual_rate: ColumnValue) -> Formula:
        return _formulas.monthly_rate(annual_rate, self._payment_months)

    def add_rate_columns(
        self, cte: Cte, rates: RateColumns, monthly_growth: Formula, monthly_discount: Formula
    ) -> None:
        cte.add_column(rates.growth, _formulas.rate_per_period(monthly_growth))
        cte.add_column(rates.discount, _formulas.rate_per_period(monthly_discount))
        cte.add_column(rates.half_discount, _formulas.half_discount(monthly_discount))
        cte.add_column(rates.discount_tanh, _formulas.discount_tanh(monthly_discount))
        cte.add_column(rates.payoff, _formulas.payoff(monthly_growth))

    def add_window_columns(self, cte: Cte, window: MonthWindow) -> None:
        """Add the columns that split `window` at the months where the hazard changes."""
        first_month = window.first_month
        window_end = _formulas.window_end(window.last_month) if window.last_month else to_identifier("months_left")
        cte.add_column(window.curve, _formulas.window_curve(self._curve, first_month, window_end))
        for span in self._split_window(window):
            interval = span.interval
            start = _formulas.interval_start(interval, first_month) if interval.start else first_month
            end = _formulas.interval_end(interval, window_end) if interval.end else window_end
            cte.add_column(span.start, self._convert_to_periods(start))
            cte.add_column(span.periods, self._convert_to_periods(_formulas.interval_months(start, end)))
            if interval.start:
                cte.add_column(span.curve_before, _formulas.curve_before(self._curve, first_month, interval))

    def add_term_columns(self, cte: Cte, series: DiscountedSum) -> None:
        """Add the terms of `series`. An earlier CTE must hold the columns of its window and rates."""
        terms = self._list_terms(series)
        for term in terms:
            formula = _formulas.defaulting_bullet_term if series.sums_defaults else _formulas.performing_bullet_term
            cte.add_column(term.bullet, formula(series, term))
        if not self._may_amortise:
            return
        if series.is_at_contract_rate:
            cte.add_column(series.repaid, _formulas.repaid_at_contract_rate(series))
        else:
            formula = _formulas.defaulting_repayment_term if series.sums_defaults else _formulas.repayment_term
            cte.add_column(series.repaid, _values.join_with_plus([formula(series, term) for term in terms]))

    def build_present_value(self, series: DiscountedSum) -> Formula:
        """Return the total of `series`. An earlier CTE must hold its terms."""
        terms = self._list_terms(series)
        is_repayment_per_loan = self._repayment is None
        inputs = [series.scale, series.rates.payoff, series.rates.half_discount]
        if len(self._curve) > 1:
            inputs.append(to_identifier("loan_age"))
        guards = _formulas.guard_clauses(series, inputs, is_repayment_per_loan)
        if self._may_amortise:
            return _formulas.amortising_present_value(series, terms, guards, is_repayment_per_loan)
        return _formulas.bullet_present_value(terms, guards)

    def _split_window(self, window: MonthWindow) -> list[_WindowInterval]:
        spans = []
        for number, interval in enumerate(self._curve, start=1):
            names = [f"{window.name}_{suffix}_{number}" for suffix in ("start", "periods", "curve_before")]
            spans.append(_WindowInterval(interval, *map(to_identifier, names)))
        return spans

    def _list_terms(self, series: DiscountedSum) -> list[_SeriesTerm]:
        terms = []
        for number, span in enumerate(self._split_window(series.window), start=1):
            half_hazard = _formulas.half_monthly_hazard(series.scale, span.interval)
            if self._payment_months > 1:
                half_hazard = _formulas.rate_per_period(half_hazard)
            terms.append(_SeriesTerm(span, half_hazard, to_identifier(f"{series.name}_bullet_{number}")))
        return terms

    def _convert_to_periods(self, months: ColumnValue) -> ColumnValue:
        return _formulas.months_in_periods(months) if self._payment_months > 1 else months


def add_balance_months(query: CteBuilder, annual_rate: Sql, term: Sql, horizon: int | None) -> None:
    """Add the column `balance_months`: the sum of a new amortising loan's monthly opening balances, per unit lent.

    Args:
        query: Receives the CTEs.
        annual_rate: The column with the interest rate.
        term: The column with the term in months.
        horizon: The last month to include. None includes the whole term.
    """
    schedule = PaymentSchedule(build_hazard_intervals(None), payment_months=1, repayment="amortising")
    window, rates = MonthWindow("interest", last_month=horizon), RateColumns.from_prefix("interest")
    series = DiscountedSum("opening", window, rates, to_identifier("zero_hazard"), sums_defaults=False)
    periods = query.add_cte("payment_periods")
    periods.add_column("months_left", term)
    periods.add_column("periods", term)
    periods.add_column("period_months", 1.0)
    periods.add_column(series.scale, 0.0)
    inputs = query.add_cte("schedule_inputs")
    schedule.add_rate_columns(inputs, rates, schedule.build_monthly_rate(annual_rate), schedule.build_monthly_rate(0.0))
    schedule.add_window_columns(inputs, window)
    schedule.add_term_columns(query.add_cte("schedule_terms"), series)
    query.add_cte("opening_balances").add_column("balance_months", schedule.build_present_value(series))
