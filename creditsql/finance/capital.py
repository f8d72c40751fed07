"""The Basel internal ratings-based (IRB) risk weight and risk-weighted assets (RWA): `sql/finance/capital.sql`."""

from creditsql.config.finance import CapitalSettings
from creditsql.finance.context import FinanceContext
from creditsql.finance.section import FinanceRelation, FinanceSection
from creditsql.schema.output_column import OutputColumn
from creditsql.sqlgen.cte_builder import ColumnValue, CteBuilder
from creditsql.sqlgen.nodes import to_identifier
from creditsql.sqlgen.templates import FormulaLibrary

_formulas = FormulaLibrary("finance/capital.sql")
_normal = FormulaLibrary("macros/normal.sql")
_values = FormulaLibrary("macros/values.sql")
_INPUT_KEYS = ("asset_class", "sales", "maturity", "downturn_lgd", "lgd_floor", "transactor")

COLUMNS = (
    OutputColumn(
        "risk_weight",
        "The Basel IRB risk weight. 1.0 is 100%.",
        dependencies=(*_INPUT_KEYS, "year_pd", "valid_lgd", "in_default"),
        number_format="share",
    ),
    OutputColumn(
        "rwa",
        "Risk-weighted assets",
        dependencies=("risk_weight", "current_exposure"),
        number_format="money",
        aggregation="sum",
        is_headline=True,
    ),
    OutputColumn("rwa_basis", "Whether RWA is based on a downturn LGD, or is indicative", data_type="text"),
    OutputColumn("asset_class", "The Basel asset class", data_type="text", stored_as="creditsql_asset_class"),
)
MART_COLUMNS = (OutputColumn("capital", "RWA times the capital ratio", number_format="money"),)
RELATIONS = (
    FinanceRelation("capital_totals", "dated", "Sums of RWA for each asset class"),
    FinanceRelation("all_weighted", "audit", "Loans have no RWA, because a value that it needs is missing"),
    FinanceRelation("capital_summary", "summary", "Risk-weighted assets at each date"),
    FinanceRelation("capital_by_class", "summary", "Risk-weighted assets for each date and asset class"),
)


def add_ctes(query: CteBuilder, context: FinanceContext) -> None:
    capital = context.settings.capital
    assert capital is not None
    if "risk_weight" in query.required:
        _add_capital_requirement(query, context, capital)
    cte = query.add_cte("risk_weights")
    cte.add_if_required("risk_weight", _formulas.risk_weight())
    cte.add_if_required("rwa", _formulas.rwa())
    cte.add_if_required("rwa_basis", capital.basis)


def _add_capital_requirement(query: CteBuilder, context: FinanceContext, capital: CapitalSettings) -> None:
    inputs = context.inputs
    pd: ColumnValue = to_identifier("year_pd")
    lgd: ColumnValue = to_identifier("downturn_lgd" if "downturn_lgd" in inputs else "valid_lgd")
    if capital.floors:
        pd = _values.at_least(pd, _formulas.pd_floor("transactor" in inputs))
        lgd = _values.at_least(lgd, _formulas.user_lgd_floor() if "lgd_floor" in inputs else _formulas.lgd_floor())
    cte = query.add_cte("capital_inputs")
    cte.add_column("capital_pd", pd)
    cte.add_column("capital_lgd", lgd)

    cte = query.add_cte("asset_correlation")
    cte.add_column("capital_root", _normal.normal_root(to_identifier("capital_pd")))
    cte.add_column("capital_correlation", _formulas.asset_correlation("sales" in inputs))
    cte.add_column("maturity_slope", _formulas.maturity_slope())

    cte = query.add_cte("capital_threshold", "At the 99.9th percentile of the systematic factor.")
    cte.add_column("stressed_default_threshold", _formulas.stressed_default_threshold())
    cte.add_column("maturity_adjustment", _formulas.maturity_adjustment())

    requirement = _formulas.performing_requirement()
    if "in_default" in context.terms:
        requirement = _formulas.requirement_by_status()
    query.add_cte("unexpected_loss").add_column("capital_requirement", requirement)


SECTION = FinanceSection(
    is_enabled=lambda settings: settings.capital,
    add_ctes=add_ctes,
    columns=COLUMNS,
    relations=RELATIONS,
    mart_columns=MART_COLUMNS,
    run_summary={"capital_summary": {"rwa": "rwa", "rwa_basis": "rwa_basis", "unscored_loans": "unweighted_loans"}},
)
