"""Each loan's remaining life, and its PD over any part of it: `sql/finance/term_structure.sql`.

A loan's hazard in each month on book is that of the default curve, times the `hazard_scale` that reproduces its PD.
"""

from creditsql.config.model_settings import ModelSettings
from creditsql.finance.context import FinanceContext
from creditsql.finance.schedule import LIFE_WINDOW, PaymentSchedule
from creditsql.finance.section import FinanceSection
from creditsql.schema.output_column import Dependencies, OutputColumn
from creditsql.sqlgen.cte_builder import ColumnValue, CteBuilder
from creditsql.sqlgen.nodes import to_identifier
from creditsql.sqlgen.templates import Formula, FormulaLibrary

_formulas = FormulaLibrary("finance/term_structure.sql")
_hazards = FormulaLibrary("finance/hazards.sql")
_values = FormulaLibrary("macros/values.sql")
_MONTHS_LEFT = to_identifier("months_left")

COLUMNS = (
    OutputColumn(
        "seasoned_pd",
        "PD given that the loan has survived its months on book",
        dependencies=("hazard_scale", "months_left"),
        condition=lambda settings: settings.loan.is_seasoned,
    ),
    OutputColumn(
        "pd_12m",
        "Probability of default within 12 months",
        dependencies=("year_pd", "in_default", "impaired"),
        condition=lambda settings: settings.provision or settings.capital,
    ),
)


def list_intermediates(settings: ModelSettings) -> Dependencies:
    scale_inputs = ["valid_pd"]
    if not settings.default_curve.behavioural:
        scale_inputs.append("term")
    elif settings.pd.horizon == "lifetime":
        scale_inputs.append("months_left")
    if not settings.default_curve.is_constant:
        scale_inputs.append("months_on_book")
    has_remaining_term = settings.loan_terms.remaining_term
    return {
        "months_left": ("remaining_term",) if has_remaining_term else ("term", "months_on_book", "repayment"),
        "hazard_scale": tuple(scale_inputs),
        "year_pd": ("hazard_scale",),
        "schedule": ("hazard_scale", "months_left", "repayment"),
        "life_window": ("schedule",),
    }


def add_ctes(query: CteBuilder, context: FinanceContext) -> None:
    required, curve = query.required, context.curve
    has_maturity = "remaining_term" in context.inputs or "term" in context.inputs
    age = _formulas.loan_age() if "months_on_book" in context.inputs else 0.0

    cte = query.add_cte("loan_life", "In integer months. A loan past its maturity has one month left.")
    if "hazard_scale" in required and len(curve) > 1:
        cte.add_column("loan_age", age)
        cte.add_column("curve_to_date", _hazards.curve_from_origination(curve, age))
    if has_maturity:
        cte.add_if_required("months_left", _formulas.months_left(_build_months_to_maturity(context, age)))

    _add_window_cte(query, context)

    cte = query.add_cte("scaled")
    cte.add_if_required("hazard_scale", _formulas.hazard_scale())
    if "seasoned_pd" in required:
        months = _build_horizon_months(context)
        if has_maturity and context.settings.pd.horizon != "lifetime":
            months = _values.at_most(_MONTHS_LEFT, months)
        cte.add_column("curve_in_horizon", _hazards.curve_from_today(curve, months))
    if "life_window" in required:
        PaymentSchedule.from_context(context).add_window_columns(cte, LIFE_WINDOW)

    cte = query.add_cte("seasoned", "PDs from today, given that the loan has survived until today.")
    year_pd = _formulas.pd_over(to_identifier("curve_in_year"))
    cte.add_if_required("seasoned_pd", _formulas.pd_over(to_identifier("curve_in_horizon")))
    cte.add_if_required("year_pd", year_pd)
    if not context.settings.provision:  # with [provision], `staging.py` adds it
        cte.add_if_required("pd_12m", _formulas.one_in_default(year_pd) if "in_default" in context.terms else year_pd)


def _add_window_cte(query: CteBuilder, context: FinanceContext) -> None:
    cte = query.add_cte(
        "pd_window", "The default curve's hazard over the months that the PD covers, and the next year."
    )
    if "hazard_scale" in query.required:
        at_origination = _hazards.curve_from_origination(context.curve, _build_origination_months(context))
        in_window = at_origination
        if context.settings.default_curve.behavioural:
            in_window = _hazards.curve_from_today(context.curve, _build_horizon_months(context))
        cte.add_column("curve_in_window", _formulas.divisor(in_window))
        if "origination_pd" in context.inputs:
            cte.add_column("curve_at_origination", _formulas.divisor(at_origination))
        if "year_pd" in query.required:
            cte.add_column("curve_in_year", _hazards.curve_from_today(context.curve, 12))
    if "schedule" in query.required:
        cte.add_column("periods", _formulas.periods(context.loan.payment_months))
        cte.add_column("period_months", _formulas.period_months(context.loan.payment_months))


def _build_months_to_maturity(context: FinanceContext, age: ColumnValue) -> Formula:
    if "remaining_term" in context.inputs:
        return _formulas.stated_remaining_term()
    if context.repayment is None:
        return _formulas.remaining_term_by_repayment(age)
    return _formulas.full_term() if context.repayment == "revolving" else _formulas.term_less_age(age)


def _build_horizon_months(context: FinanceContext) -> ColumnValue:
    """The months that the PD's horizon covers, counted from today."""
    horizon = context.settings.pd.horizon
    return _MONTHS_LEFT if horizon == "lifetime" else horizon


def _build_origination_months(context: FinanceContext) -> ColumnValue:
    """The months that the PD's horizon covers, counted from origination."""
    horizon = context.settings.pd.horizon
    if horizon == "lifetime":
        return _formulas.full_term()
    return _formulas.horizon_until_maturity(horizon) if context.pd_ends_at_maturity else horizon


SECTION = FinanceSection(
    is_enabled=lambda settings: True, add_ctes=add_ctes, columns=COLUMNS, list_intermediates=list_intermediates
)
