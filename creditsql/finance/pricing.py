"""The interest rates at which the present value of a loan's income equals its costs: `sql/finance/pricing.sql`."""

from creditsql.config.model_settings import ModelSettings
from creditsql.finance.context import FinanceContext
from creditsql.finance.schedule import LIFE_WINDOW, DiscountedSum, PaymentSchedule, RateColumns
from creditsql.finance.section import FinanceRelation, FinanceSection
from creditsql.schema.output_column import Dependencies, OutputColumn
from creditsql.sqlgen.cte_builder import CteBuilder
from creditsql.sqlgen.nodes import to_identifier
from creditsql.sqlgen.templates import Formula, FormulaLibrary

_formulas = FormulaLibrary("finance/pricing.sql")
_RATES = RateColumns.from_prefix("pricing")
_INPUT_KEYS = ("funding_rate", "operating_cost", "origination_cost", "interest_rate")


def _has_interest_rate(settings: ModelSettings) -> bool:
    return settings.loan_terms.interest_rate is not None


COLUMNS = (
    OutputColumn(
        "break_even_rate",
        "The interest rate that covers funding, costs and expected loss",
        dependencies=(*_INPUT_KEYS, "life_window", "valid_lgd", "current_exposure", "in_default", "earning_balance"),
        number_format="percent",
    ),
    OutputColumn(
        "target_rate",
        "The interest rate that also earns the return on capital",
        dependencies=("break_even_rate", "return_on_capital", "allocated_capital"),
        number_format="percent",
    ),
    OutputColumn(
        "rate_gap",
        "The target rate less the loan's interest rate",
        dependencies=("target_rate",),
        condition=_has_interest_rate,
    ),
    OutputColumn(
        "upfront_fee",
        "The fee that would close the gap to the target rate",
        dependencies=("target_rate",),
        number_format="money",
        aggregation="sum",
        condition=_has_interest_rate,
    ),
    OutputColumn(
        "earning_balance",
        "The drawn balance of a performing loan",
        dependencies=("current_exposure",),
        stored_as="creditsql_earning_balance",
    ),
)
MART_COLUMNS = (
    OutputColumn("interest_rate", "The rate charged, weighted by balance", number_format="percent"),
    OutputColumn(
        "below_break_even", "The number of loans charged less than their break-even rate", number_format="count"
    ),
    OutputColumn("below_target", "The number of loans charged less than their target rate", number_format="count"),
)
RELATIONS = (
    FinanceRelation("pricing_totals", "dated", "Sums of prices for each rating"),
    FinanceRelation("all_priced", "audit", "Loans have no price, because a value that it needs is missing"),
    FinanceRelation("pricing_summary", "summary", "Break-even, target and actual rates at each date"),
    FinanceRelation("pricing_by_rating", "summary", "Break-even, target and actual rates for each date and rating"),
)


def list_intermediates(settings: ModelSettings) -> Dependencies:
    assert settings.pricing is not None
    return {"allocated_capital": ("capital_share",) if settings.pricing.capital_share else ("rwa",)}


def add_ctes(query: CteBuilder, context: FinanceContext) -> None:
    terms = context.terms
    cte = query.add_cte("pricing_terms")
    drawn = to_identifier("drawn" if "credit_limit" in terms else "current_exposure")
    cte.add_if_required("earning_balance", _formulas.earning_balance(drawn, "closed" in terms, "in_default" in terms))
    if "break_even_rate" not in query.required:
        return

    schedule = PaymentSchedule.from_context(context)
    has_interest_rate = "interest_rate" in context.inputs
    funding_rate = schedule.build_monthly_rate(_formulas.discount_rate())
    growth_rate = schedule.build_monthly_rate(to_identifier("interest_rate")) if has_interest_rate else funding_rate
    schedule.add_rate_columns(cte, _RATES, growth_rate, funding_rate)

    scale = to_identifier("hazard_scale")
    defaulting = DiscountedSum("defaulting", LIFE_WINDOW, _RATES, scale, is_at_contract_rate=not has_interest_rate)
    funded = DiscountedSum("funded", LIFE_WINDOW, _RATES, scale, sums_defaults=False)
    cte = query.add_cte("pricing_sums")
    schedule.add_term_columns(cte, defaulting)
    schedule.add_term_columns(cte, funded)

    cte = query.add_cte("pricing_shares", "Present values, per unit of current exposure.")
    cte.add_column("defaulting_share", schedule.build_present_value(defaulting))
    cte.add_column("funded_years", _formulas.funded_years(schedule.build_present_value(funded)))

    cte = query.add_cte("loan_costs")
    cte.add_column("earning_years", _formulas.earning_years(context.curve))
    cte.add_column("lifetime_cost", _formulas.lifetime_cost("origination_cost" in context.inputs))
    if "target_rate" in query.required:
        cte.add_column("capital_cost", _formulas.capital_cost(_build_allocated_capital(context)))

    cte = query.add_cte("loan_rates")
    cte.add_column("break_even_rate", _formulas.break_even_rate())
    cte.add_if_required("target_rate", _formulas.target_rate())

    cte = query.add_cte("price_gaps")
    cte.add_if_required("rate_gap", _formulas.rate_gap())
    cte.add_if_required("upfront_fee", _formulas.upfront_fee())


def _build_allocated_capital(context: FinanceContext) -> Formula:
    if "capital_share" in context.inputs:
        return _formulas.capital_from_share()
    assert context.settings.capital is not None  # the settings require one of the two
    return _formulas.capital_from_rwa(context.settings.capital.ratio)


SECTION = FinanceSection(
    is_enabled=lambda settings: settings.pricing,
    add_ctes=add_ctes,
    columns=COLUMNS,
    list_intermediates=list_intermediates,
    relations=RELATIONS,
    mart_columns=MART_COLUMNS,
    run_summary={"pricing_summary": {"target_rate": "target_rate", "interest_rate": "interest_rate"}},
)
